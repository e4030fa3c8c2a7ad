"""Metrics, and the per-document results that they are computed from."""
