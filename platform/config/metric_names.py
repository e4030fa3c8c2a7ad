"""The names that `metric=` takes. evaluation/metrics.py defines them, and is too slow to import for `--help`."""

from typing import Literal

Metric = Literal["tau", "pmr", "position_accuracy", "discrimination", "spearman", "preference"]
