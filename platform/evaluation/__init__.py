"""Metrics, permutations and statistics."""
