"""One function for each command: a typed request in, a typed result out."""

import cohlab.platform.store  # noqa: F401
