"""What the commands that train have in common: their set-up, their dry run, and their final model."""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
