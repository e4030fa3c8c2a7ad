"""A trained model: loading, using, exporting and serving it, and what it was trained on.

Start at `TrainedModel` in trained_model.py. A model that needs no training is one too, a `ModelWithoutRun`.
"""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
