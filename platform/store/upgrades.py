"""The home's format version. Every command first refuses a newer home, and updates an older or a moved one."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cohlab.models.errors import UserError
from cohlab.platform.store.claims import refuse_if_claimed_elsewhere
from cohlab.platform.store.damage import Damaged, Flaw
from cohlab.platform.store.databases import MLFLOW, copy_database, opened, revision_of
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.relocation import MARKER, places, recorded_places, relocate
from cohlab.platform.store.storage import atomically, home, naming_a_full_disk, read_json, write_json

MLFLOW_DATABASE = "mlflow.db"
FIRST_FORMAT = 1  # of a home that has no marker
_CONTENT = (MLFLOW_DATABASE, "artifacts", "corpora", "runs", "studies", "tokenized")

logger = logging.getLogger("cohlab")


@dataclass(frozen=True)
class Migration:
    """A step to the next format. It deletes nothing, and if it is cut short anywhere it can be applied again."""

    changes: tuple[str, ...]  # patterns of the files that it may change, which are backed up first
    apply: Callable[[], None]


def _follow_move() -> None:
    """A damaged database is left to the commands that need it."""
    _write_marker(_format(), _places_known())  # first, since the database is about to forget them
    with suppress(Damaged), opened(home() / MLFLOW_DATABASE, "") as database:
        relocate(database)


# In order, from FIRST_FORMAT. Format 2 records where the home has been, and keeps every path of MLflow's within it.
MIGRATIONS = [Migration((MLFLOW_DATABASE,), _follow_move)]


def current_format() -> int:
    return FIRST_FORMAT + len(MIGRATIONS)


def create_home() -> None:
    """Before anything is stored, so that a new home is never taken for one of the first format."""
    home().mkdir(parents=True, exist_ok=True)
    if not any((home() / name).exists() for name in (MARKER, *_CONTENT)):
        with suppress(StorageFailed):  # a full disk is for the write that follows to report
            _write_marker(current_format(), [])


def open_home(best_effort: bool = False) -> None:
    """It creates no home, and leaves a read-only one as it is. With `best_effort`, so it does one on a full disk."""
    refuse_if_claimed_elsewhere()
    if not any((home() / name).exists() for name in (MARKER, *_CONTENT)):
        return
    found = _format()
    with suppress(Damaged, StorageFailed), opened(home() / MLFLOW_DATABASE, "") as database:
        if revision := revision_of(database):
            MLFLOW.refuse_newer(home() / MLFLOW_DATABASE, revision)
    if (found, recorded_places()[-1:]) == (current_format(), [home()]):
        return
    if any(path.exists() and not os.access(path, os.W_OK) for path in (home(), home() / MLFLOW_DATABASE)):
        return
    try:
        with naming_a_full_disk(home()), FileLock(home() / "home.lock"):
            _update()
    except StorageFailed as error:
        if not best_effort:
            raise
        logger.warning(f"The home is not brought up to date yet. {error}")


def _format() -> int:
    try:
        found = int(read_json(home() / MARKER)["format"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return FIRST_FORMAT  # if only the marker was lost, the migrations find their work done
    if found > current_format():
        raise UserError(
            f"The home at {home()} has format version {found}; this cohlab reads up to {current_format()}, and leaves "
            "it as it is. Upgrade cohlab, or set COHLAB_HOME to another folder."
        )
    return max(found, FIRST_FORMAT)


def _update() -> None:
    if (home() / MARKER).exists() and not recorded_places():
        logger.warning(f"{Flaw(home() / MARKER, missing=False)}, so it is written again.")
    while (found := _format()) < current_format():
        migration, backup = MIGRATIONS[found - FIRST_FORMAT], home() / "backups" / f"format-{found}"
        files = [path for pattern in migration.changes for path in home().glob(pattern)]
        if files and not backup.exists():  # one that is there is from before an attempt that was cut short
            _back_up(files, backup)
        migration.apply()
        _write_marker(found + 1, recorded_places())
        kept = f" What it changed is backed up in {backup}." if files else ""
        logger.info(f"The home at {home()} is upgraded to format {found + 1}.{kept}")
    _follow_move()
    _write_marker(current_format(), recorded_places(), arrived=True)


def _back_up(files: list[Path], backup: Path) -> None:
    for left_by_a_kill in backup.parent.glob(f".draft-*-{backup.name}"):
        shutil.rmtree(left_by_a_kill)
    with atomically(backup) as draft:
        for path in files:
            (copy := draft / path.relative_to(home())).parent.mkdir(parents=True, exist_ok=True)
            try:
                with opened(path, "") as database:  # a plain copy could catch another command's write halfway
                    copy_database(database, copy)
            except Damaged:  # or no database at all
                shutil.copyfile(path, copy)


def _places_known() -> list[Path]:
    with suppress(Damaged), opened(home() / MLFLOW_DATABASE, "") as database:
        return places(database)
    return recorded_places()


def _write_marker(format: int, former: list[Path], arrived: bool = False) -> None:
    """The present place comes last once all is in order there."""
    others = [each for each in former if each != home()]
    listed = [*others, home()] if arrived or not others else [home(), *others]
    write_json(home() / MARKER, {"format": format, "places": [str(each) for each in listed]})
