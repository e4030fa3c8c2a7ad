"""Search spaces, and Ray Tune with Optuna."""

import cohlab.platform.store  # noqa: F401
