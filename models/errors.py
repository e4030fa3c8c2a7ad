"""The error that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Something the user can put right. Commands print the message alone and exit 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`; it offers the nearest one."""
    names = sorted(known)
    same_ending = [each for each in names if each.endswith(f".{name.rpartition('.')[2]}")]
    nearest = same_ending or get_close_matches(name, names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return UserError(f"Unknown {kind} '{name}'. {hint}")
