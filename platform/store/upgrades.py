"""Open the home, as every command does first: refuse a newer one, and bring an older or a moved one up to date."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from cohlab.models.errors import UserError
from cohlab.platform.store.claims import refuse_if_claimed_elsewhere
from cohlab.platform.store.damage import Damaged, Flaw
from cohlab.platform.store.databases import MLFLOW, MLFLOW_DATABASE, copy_database, opened, revision_of
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.home_marker import MARKER, recorded_format, recorded_places, write_marker
from cohlab.platform.store.migrations.home_formats import FIRST_FORMAT, MIGRATIONS
from cohlab.platform.store.relocation import follow_move
from cohlab.platform.store.storage import atomically, home, naming_a_full_disk, sweep_drafts

# A folder with any of these is a home.
_CONTENT = (MARKER, MLFLOW_DATABASE, "artifacts", "corpora", "runs", "studies", "tokenized")

logger = logging.getLogger("cohlab")


def current_format() -> int:
    """Return the format version of the homes that this cohlab writes."""
    return FIRST_FORMAT + len(MIGRATIONS)


def create_home() -> None:
    """Create the home with its marker. Call it before storing anything, or the home is taken for an old one."""
    home().mkdir(parents=True, exist_ok=True)
    if _is_empty():
        with suppress(StorageFailed):  # a full disk is for the write that follows to report
            write_marker(current_format(), [], arrived=True)


def open_home(best_effort: bool = False) -> None:
    """Check the home, and bring it up to date. This creates no home, and leaves a read-only one as it is.

    With `best_effort`, a full disk gives a warning in place of an error.
    """
    refuse_if_claimed_elsewhere()
    if _is_empty():
        return
    is_current = _checked_format() == current_format()
    _refuse_newer_mlflow()
    has_moved = recorded_places()[-1:] != [home()]
    if (is_current and not has_moved) or _is_read_only():
        return
    try:
        with naming_a_full_disk(home()), FileLock(home() / "home.lock"):
            _update()
    except StorageFailed as error:
        if not best_effort:
            raise
        logger.warning(f"The home is not brought up to date yet. {error}")


def _is_empty() -> bool:
    return not any((home() / name).exists() for name in _CONTENT)


def _is_read_only() -> bool:
    return any(path.exists() and not os.access(path, os.W_OK) for path in (home(), home() / MLFLOW_DATABASE))


def _checked_format() -> int:
    """Return the home's format version, or refuse one that is newer than this cohlab's."""
    # If only the marker was lost, the migrations run again and find their work done.
    version = max(recorded_format() or FIRST_FORMAT, FIRST_FORMAT)
    if version > current_format():
        raise UserError(
            f"The home at {home()} has format version {version}; this cohlab reads up to {current_format()}, and "
            "leaves it as it is. Upgrade cohlab, or set COHLAB_HOME to another folder."
        )
    return version


def _refuse_newer_mlflow() -> None:
    path = home() / MLFLOW_DATABASE
    with suppress(Damaged, StorageFailed), opened(path, "") as database:  # left to the commands that need it
        if revision := revision_of(database):
            MLFLOW.refuse_newer(path, revision)


def _update() -> None:
    if (home() / MARKER).exists() and not recorded_places():
        logger.warning(f"{Flaw(home() / MARKER, missing=False)}, so it is written again.")
    for version in range(_checked_format(), current_format()):  # read anew: another command may have held the lock
        _migrate_from(version)
    follow_move(current_format())
    write_marker(current_format(), recorded_places(), arrived=True)


def _migrate_from(version: int) -> None:
    migration = MIGRATIONS[version - FIRST_FORMAT]
    backup = home() / "backups" / f"format-{version}"
    files = [path for pattern in migration.changes for path in home().glob(pattern)]
    if files and not backup.exists():  # one that is there is from before an attempt that was cut short
        _back_up(files, backup)
    migration.apply()
    write_marker(version + 1, recorded_places())
    backed_up = f" What it changed is backed up in {backup}." if files else ""
    logger.info(f"The home at {home()} is upgraded to format {version + 1}.{backed_up}")


def _back_up(files: list[Path], backup: Path) -> None:
    sweep_drafts(backup.parent, backup.name)
    with atomically(backup) as draft:
        for path in files:
            copy = draft / path.relative_to(home())
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                with opened(path, "") as database:  # a plain copy could catch another command's write halfway
                    copy_database(database, copy)
            except Damaged:  # or it is no database at all
                shutil.copyfile(path, copy)
