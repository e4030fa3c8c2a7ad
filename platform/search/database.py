"""Where Optuna keeps studies: a SQLite file for each in the home folder, or the PostgreSQL at `COHLAB_OPTUNA_URI`."""

import os
import re
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, RDBStorage
from optuna.trial import TrialState
from sqlalchemy import URL, NullPool, create_engine, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from cohlab.models.errors import UserError
from cohlab.platform.search.trial_record import State
from cohlab.platform.store.databases import OPTUNA, bring_up_to_date, checked_revision
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import atomically, digest, home, naming_a_full_disk, sweep_drafts
from cohlab.platform.store.usage import use

VARIABLE = "COHLAB_OPTUNA_URI"
STATES: dict[TrialState, State] = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}
# The server frees the lock of a driver whose machine has vanished after about a minute, rather than two hours.
KEEPALIVE = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class StudyRunning(UserError):
    """Another process has the study's lock."""


@dataclass(frozen=True)
class Locked:
    """The database of a study that this process has locked."""

    storage: BaseStorage
    check: Callable[[], object]  # raises if the lock has been lost


def folder_of(name: str) -> Path:
    """Return the folder in the home for the study of this name."""
    return home() / "studies" / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{digest(name)[:8]}"


def holder_of(study_key: str) -> str:
    """Return the name under which a study holds its jobs' weights."""
    return f"study-{study_key}"


def where() -> str:
    """Say where studies are kept, for a message."""
    return f"at {VARIABLE}" if os.environ.get(VARIABLE) else f"in {home()}"


def server() -> URL | None:
    """Return the address of the PostgreSQL server, or None if studies are kept in the home."""
    given = os.environ.get(VARIABLE)
    if not given:
        return None
    try:
        url = make_url(given.strip())
    except (ArgumentError, ValueError):
        url = None
    # After a stray @, the rest of a password would be taken for the host, and be shown as such.
    if url is None or url.get_backend_name() not in ("postgresql", "postgres") or given.count("@") > 1:
        raise UserError(f"{VARIABLE} must read postgresql://USER:PASSWORD@HOST/DATABASE, with any other @ as %40.")
    if not find_spec("psycopg"):
        raise UserError(f"{VARIABLE} needs psycopg: pip install 'psycopg[binary]'.")
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "20", **url.query})


@contextmanager
def locked(name: str) -> Iterator[Locked]:
    """Open the study's database for this process alone. The lock of a process that dies is free again."""
    url = server()
    use(f"studies/{name}")
    locking = _locked_on_server(url, name) if url else _locked_in_folder(name)
    with _explaining_failures(), locking as lock:
        yield lock


@contextmanager
def reading(name: str | None = None) -> Iterator[Iterator[tuple[optuna.Study, Path | None]]]:
    """Open every study, or the named one, whether it is running or not. Each comes with its folder if it has one.

    A study can be read only until the next one is taken.
    """
    url = server()
    studies = _studies_on_server(url, name) if url else _studies_in_home(name)
    with _explaining_failures(), closing(studies):
        yield studies


def _studies_on_server(url: URL, name: str | None) -> Generator[tuple[optuna.Study, Path | None], None, None]:
    """Yield cohlab's studies. Those of other programs are passed over, so that nothing can remove them."""
    with _server_storage(url) as storage:
        for study in _studies_in(storage, name):
            if study.user_attrs.keys() >= {"format", "key", "identity"}:
                yield study, None


def _studies_in_home(name: str | None) -> Generator[tuple[optuna.Study, Path | None], None, None]:
    """Yield the studies with their folders. An `unusable` one is passed over, unless it is named."""
    folders = [folder_of(name)] if name else [folder for folder in _folders() if not _fault(folder)]
    for folder in folders:
        if folder.exists():
            with _file_storage(folder) as storage:
                for study in _studies_in(storage, name):
                    yield study, folder


def _studies_in(storage: RDBStorage, name: str | None) -> Iterator[optuna.Study]:
    for study_name in optuna.get_all_study_names(storage):
        if name is None or study_name == name:
            yield optuna.load_study(study_name=study_name, storage=storage)


def _folders() -> list[Path]:
    if server():
        return []
    return sorted(path for path in (home() / "studies").glob("[!.]*") if path.is_dir())


def _name_of(folder: Path) -> str:
    """Return the study's name if the folder's name holds all of it, or else the folder's name."""
    name = folder.name.rpartition("-")[0]
    return name if folder_of(name) == folder else folder.name


def _remedy(folder: Path) -> str:
    return (
        f"Put back a copy of it, or run `cohlab stored remove=studies/{_name_of(folder)}` and search again. "
        "The trainings are kept, and trials that repeat them reuse them."
    )


def _fault(folder: Path) -> str | None:
    """Say in one sentence why the study in this folder cannot be used, or return None if it can."""
    try:
        checked_revision(folder / "optuna.db", OPTUNA, "")
    except UserError as error:
        return str(error).replace(f"{folder}/", "").partition(". ")[0]
    return None


def unusable() -> list[tuple[str, Path, str]]:
    """Return the name, folder and fault of each study in the home that is damaged, or of a newer Optuna."""
    return [(_name_of(folder), folder, fault) for folder in _folders() if (fault := _fault(folder))]


def remove(name: str, lock: Locked) -> None:
    """Delete a study that this process has locked."""
    if server():
        optuna.delete_study(study_name=name, storage=lock.storage)
    else:  # without SQLite, which could not write its journal on a full disk
        shutil.rmtree(folder_of(name))


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError) as error:
        raise StorageFailed(
            f"The studies' database {where()} failed: {_cause(error)}. The same command goes on once it is back."
        ) from None


def _cause(error: BaseException) -> str:
    """Return the database driver's own words, which name a host and a user but no password."""
    if isinstance(error, DBAPIError):
        return str(error.orig).strip().partition("\n")[0].rstrip(".")
    return _cause(error.__cause__) if error.__cause__ else type(error).__name__


def _running(name: str) -> StudyRunning:
    return StudyRunning(f"The study '{name}' is running in another process.")


@contextmanager
def _storage(url: URL, **connect_arguments: int) -> Iterator[RDBStorage]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = RDBStorage(url.render_as_string(hide_password=False), {"connect_args": connect_arguments})
    except RuntimeError as error:  # the schema is that of another Optuna; a file's was upgraded before this
        raise UserError(f"The studies' database {where()} cannot be used. {error} Back it up first.") from None
    try:
        yield storage
    finally:
        storage.engine.dispose()


def _file_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def _upgrade(path: Path) -> None:
    storage = RDBStorage(_file_url(path).render_as_string(), skip_compatibility_check=True, skip_table_creation=True)
    storage.upgrade()
    storage.engine.dispose()


def _file_storage(folder: Path) -> AbstractContextManager[RDBStorage]:
    bring_up_to_date(folder / "optuna.db", OPTUNA, _upgrade, _remedy(folder))
    return _storage(_file_url(folder / "optuna.db"), timeout=60)


def _create(folder: Path) -> None:
    """Make a study's folder. It appears with its tables, so a folder without them is known to be damaged."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        sweep_drafts(folder.parent)
        if not folder.exists():
            with atomically(folder) as draft:
                draft.mkdir()
                with _storage(_file_url(draft / "optuna.db")):
                    pass


@contextmanager
def _locked_in_folder(name: str) -> Iterator[Locked]:
    folder = folder_of(name)
    with ExitStack() as stack:
        stack.enter_context(naming_a_full_disk(folder))
        if not folder.exists():
            _create(folder)
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise _running(name) from None
        yield Locked(stack.enter_context(_file_storage(folder)), lambda: None)


def _lock_number(*name: str) -> int:
    """Return the number by which PostgreSQL knows the advisory lock of this name."""
    return int(digest(["cohlab", *name])[:15], 16)


@contextmanager
def _server_storage(url: URL) -> Iterator[RDBStorage]:
    """Open the server's storage. One process at a time does so, since the first one creates Optuna's tables."""
    with ExitStack() as stack:
        with create_engine(url, poolclass=NullPool).begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_lock_number("tables"))))
            storage = stack.enter_context(_storage(url))
        yield storage


@contextmanager
def _locked_on_server(url: URL, name: str) -> Iterator[Locked]:
    """Take an advisory lock on the study, which lasts as long as its connection."""
    try:
        connection = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()
    except DBAPIError as error:
        raise UserError(f"PostgreSQL cannot be used at {VARIABLE}: {_cause(error)}.") from None
    with connection:
        connection.execute(text(KEEPALIVE))
        if not connection.scalar(select(func.pg_try_advisory_lock(_lock_number("study", name)))):
            raise _running(name)
        with _server_storage(url) as storage:
            yield Locked(storage, lambda: connection.execute(select(1)))
