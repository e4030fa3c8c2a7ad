"""The error that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Something the user can put right. Commands print the message alone and exit 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Return the error for a name that is not among `known`, which suggests the nearest one."""
    names = sorted(known)
    last_part = name.rpartition(".")[2]  # so that `filters` is offered as `model.filters`
    same_ending = [known_name for known_name in names if known_name.endswith(f".{last_part}")]
    nearest = same_ending or get_close_matches(name, names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return UserError(f"Unknown {kind} '{name}'. {hint}")
