"""What a paper calls each metric."""

from typing import NamedTuple


class _Words(NamedTuple):
    heading: str  # of a narrow column
    name: str
    unit: str


_WORDS = {
    "tau": _Words("τ", "Kendall's tau", "-1 to 1"),
    "pmr": _Words("PMR", "perfect match ratio", "share of documents"),
    "position_accuracy": _Words("Pos. acc.", "position accuracy", "share of sentences"),
    "discrimination": _Words("Discr.", "discrimination accuracy", "share of pairs"),
    "spearman": _Words("\N{GREEK SMALL LETTER RHO}", "Spearman's rho", "-1 to 1"),
    "preference": _Words("Pref.", "preference accuracy", "share of pairs"),
}


def heading(metric: str) -> str:
    """Return the short name of a metric, for the head of a column."""
    return _WORDS[metric].heading if metric in _WORDS else metric


def in_words(metric: str) -> str:
    """Return the full name of a metric."""
    return _WORDS[metric].name if metric in _WORDS else metric


def axis_label(metric: str) -> str:
    """Return the full name of a metric, with its unit."""
    return f"{_WORDS[metric].name} ({_WORDS[metric].unit})" if metric in _WORDS else metric
