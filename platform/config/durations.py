"""Durations, as `time=` and `trial_timeout=` take them."""

import re

from cohlab.models.errors import UserError

UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_duration(key: str, text: str | None) -> float | None:
    """Return the seconds in the value of `key`, or None if there is none."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in UNITS or not float(match[1]):
        raise UserError(f"{key} must be a duration such as 90s, 10m or 2h; got '{text}'.")
    return float(match[1]) * UNITS[match[2]]
