"""Ray: sessions, placing, and the one way to run jobs."""

import cohlab.platform.store  # noqa: F401
