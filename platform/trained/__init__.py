"""A trained model: loading, using, exporting and serving it, and what it was trained on.

Start at `TrainedModel` in trained_model.py.
"""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
