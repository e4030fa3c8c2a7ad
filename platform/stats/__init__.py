"""Confidence intervals, paired tests, verdicts and power: one rule for every command."""
