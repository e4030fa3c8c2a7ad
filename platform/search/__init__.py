"""Search spaces, and Ray Tune with Optuna."""

import cohlab.platform.runtime  # noqa: F401
