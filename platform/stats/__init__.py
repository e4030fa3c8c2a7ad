"""Confidence intervals, paired tests, verdicts and power: one rule for every command.

An `Estimate` (intervals.py) is a mean over seeds and documents, on a `Scale` (scales.py). verdicts.py reads a verdict
off its interval, and power.py says what would settle one that is open. looks.py keeps the error rate when seeds are
added until the verdicts are settled. correlation.py compares a model's scores with people's ratings.
"""
