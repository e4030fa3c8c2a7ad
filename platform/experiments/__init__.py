"""Systems by corpora by metrics, from one file. Start at experiment.py. The two papers in `papers/` are such files."""
