"""Vectors for words and for sentences."""
