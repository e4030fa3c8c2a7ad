"""The steps that upgrade a home on disk, from each format to the next. `store/upgrades.py` applies them."""

from collections.abc import Callable
from dataclasses import dataclass

from cohlab.platform.store.databases import MLFLOW_DATABASE
from cohlab.platform.store.relocation import follow_move

FIRST_FORMAT = 1  # of a home that has no marker


@dataclass(frozen=True)
class Migration:
    """A step to the next format. It deletes nothing, and if it is cut short anywhere it can be applied again."""

    changes: tuple[str, ...]  # patterns of the files that it may change, which are backed up first
    apply: Callable[[], None]


def _to_format_2() -> None:
    """Record where the home has been, and bring every path in MLflow's database within the home."""
    follow_move(FIRST_FORMAT)


# In order, from FIRST_FORMAT.
MIGRATIONS = [Migration((MLFLOW_DATABASE,), _to_format_2)]
