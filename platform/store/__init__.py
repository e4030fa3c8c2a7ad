"""The home, the shared storage, locks, keys, format versions and migrations."""

import cohlab.platform.store.environment  # noqa: F401
