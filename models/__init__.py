"""Coherence models. Nothing here imports Ray, MLflow or `cohlab.platform`."""
