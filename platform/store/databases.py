"""The home's SQLite files, MLflow's and Optuna's: check them, and upgrade their schemas after a backup.

Neither library is imported, since either takes longer than most of the commands that ask.
"""

import logging
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from cohlab.models.errors import UserError
from cohlab.platform.store.damage import Flaw
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import DRAFT, atomically, digest, home, naming_a_full_disk, sweep_drafts

MLFLOW_DATABASE = "mlflow.db"
BUSY_SECONDS = 60  # how long to wait for another writer
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@dataclass(frozen=True)
class Schema:
    """The revisions of a database's schema that the installed library knows, read from its Alembic scripts."""

    library: str
    scripts: str  # their folder in the package

    @cached_property
    def _text_of_scripts(self) -> str:
        spec = find_spec(self.library.lower())
        assert spec and spec.origin  # noqa: PT018
        return "\n".join(path.read_text("utf-8") for path in (Path(spec.origin).parent / self.scripts).glob("*.py"))

    def _values_of(self, variable: str) -> list[str]:
        """Return the revisions that the scripts assign to a variable."""
        return re.findall(rf"^{variable}\b.*?[\"']([\w.]+)", self._text_of_scripts, re.M)

    def is_older(self, revision: str) -> bool:
        """Return whether the library has a revision that follows this one."""
        return revision in self._values_of("down_revision")

    def refuse_newer(self, path: Path, revision: str) -> None:
        """Raise a `UserError` if the library does not know this revision."""
        if revision not in self._values_of("revision"):
            raise UserError(
                f"{path} was written by a newer {self.library} (schema {revision}), and is left as it is. "
                f"Upgrade {self.library}, or set COHLAB_HOME to another folder."
            )


MLFLOW = Schema("MLflow", "store/db_migrations/versions")
OPTUNA = Schema("Optuna", "storages/_rdb/alembic/versions")


@contextmanager
def opened(path: Path, remedy: str) -> Iterator[sqlite3.Connection]:
    """Connect to a database that is there and of its full length. Outside a `BEGIN`, each statement commits."""
    if not path.exists():
        raise Flaw(path, missing=True).error(remedy)
    try:
        # Even a reader may have to undo a killed writer's journal. A read-only file is opened all the same.
        address = f"{path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, isolation_level=None)) as database:
            # SQLite misses whole pages itself, but takes no bytes at all, or part of a last page, for a database.
            if "alembic_version" not in tables(database) or path.stat().st_size % _page_size(database):
                raise Flaw(path, missing=False).error(remedy)
            yield database
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            raise Flaw(path, missing=False).error(remedy) from error
        with naming_a_full_disk(path.parent):
            raise StorageFailed(f"{path} cannot be used: {error}.") from error


def _page_size(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA page_size").fetchone()[0]


def tables(database: sqlite3.Connection) -> set[str]:
    """Return the names of the database's tables."""
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def revision_of(database: sqlite3.Connection) -> str:
    """Return the revision of the database's schema, or "" if its creation was cut short before it got one."""
    row = database.execute("SELECT version_num FROM alembic_version").fetchone()
    return row[0] if row else ""


def checked_revision(path: Path, schema: Schema, remedy: str) -> str:
    """Return the revision of a database, having checked every page, and that the library can open or upgrade it."""
    with opened(path, remedy) as database:
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",) or not (revision := revision_of(database)):
            raise Flaw(path, missing=False).error(remedy)
    schema.refuse_newer(path, revision)
    return revision


def backup_path(path: Path, why: str) -> Path:
    """Return a new path in backups/ for a copy of this file of the home."""
    name = "-".join(path.relative_to(home()).with_suffix("").parts)
    return home() / "backups" / f"{name}-{why}-{datetime.now():%Y%m%d-%H%M%S}{path.suffix}"


def copy_database(database: sqlite3.Connection, target: Path) -> None:
    """Write a consistent copy of an open database."""
    with atomically(target) as draft, closing(sqlite3.connect(draft)) as copy:
        database.backup(copy)


def bring_up_to_date(path: Path, schema: Schema, upgrade: Callable[[Path], object], remedy: str) -> None:
    """Check the database, and have the library `upgrade` it if its schema is an older one.

    A library's upgrade takes many steps and cannot resume. So it works on a copy, which comes back in one transaction.
    """
    if not schema.is_older(checked_revision(path, schema, remedy)):
        return
    with opened(path, remedy) as database, naming_a_full_disk(path.parent):
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")  # held until it closes
        revision = revision_of(database)
        if not schema.is_older(revision):  # another command has upgraded it meanwhile
            return
        backup = backup_path(path, f"schema-{revision}")
        copy_database(database, backup)
        logging.getLogger("cohlab").info(f"Upgrading {path} for this {schema.library}. Its backup is {backup}.")
        scratch_name = digest(str(path.relative_to(home())))
        sweep_drafts(backup.parent, scratch_name)
        with TemporaryDirectory(prefix=DRAFT, suffix=f"-{scratch_name}", dir=backup.parent) as scratch:
            copy = Path(scratch, path.name)
            copy_database(database, copy)
            try:
                upgrade(copy)
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                raise StorageFailed(
                    f"{schema.library} could not upgrade {path}, which is unchanged: {cause}"
                ) from error
            with closing(sqlite3.connect(copy)) as upgraded:
                upgraded.backup(database)
