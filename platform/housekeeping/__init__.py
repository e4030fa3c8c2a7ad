"""What a home has stored, what still needs each item, and how to remove it."""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
