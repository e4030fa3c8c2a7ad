"""Load word vectors, and compute sentence vectors."""
