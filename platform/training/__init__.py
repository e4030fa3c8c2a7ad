"""The loop, from a job to its outcome."""

import cohlab.platform.store  # noqa: F401
