"""Hyperparameter search and ablation for text coherence models."""
