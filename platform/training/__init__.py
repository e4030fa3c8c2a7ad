"""The training loop, and the ways of running it."""

import cohlab.platform.runtime  # noqa: F401
