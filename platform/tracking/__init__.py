"""The only code that imports MLflow; plots and reports."""

import cohlab.platform.runtime  # noqa: F401
