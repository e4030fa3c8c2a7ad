"""What a model relies on, found by changing its input. Start with `explain`, in model_explanation.py."""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
