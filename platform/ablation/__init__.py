"""Compare variants of a model on the same seeds and documents. Start with `Ablation`, in ablation.py."""

import cohlab.platform.store  # noqa: F401  (sets the variables that keep Ray and MLflow on loopback)
