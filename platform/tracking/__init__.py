"""The only code that imports MLflow. It records, and starts no work."""

import cohlab.platform.store  # noqa: F401
