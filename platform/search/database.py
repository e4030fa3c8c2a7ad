"""Where Optuna keeps studies: a SQLite file for each in the home folder, or the PostgreSQL at `COHLAB_OPTUNA_URI`."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import TrialState
from sqlalchemy import URL, NullPool, create_engine, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from cohlab.models.errors import UserError
from cohlab.platform.store.databases import OPTUNA, bring_up_to_date, checked_revision
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import atomically, digest, home, naming_a_full_disk
from cohlab.platform.store.usage import use

VARIABLE = "COHLAB_OPTUNA_URI"
STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
# The server frees the lock of a driver whose machine has vanished after about a minute, rather than two hours.
KEEPALIVE = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class StudyRunning(UserError):
    pass


@dataclass(frozen=True)
class Locked:
    storage: RDBStorage
    check: Callable[[], object]  # raises if the lock has been lost


def folder_of(name: str) -> Path:
    return home() / "studies" / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{digest(name)[:8]}"


def holder_of(study_key: str) -> str:
    """The name under which a study holds its runs' weights."""
    return f"study-{study_key}"


def where() -> str:
    return f"at {VARIABLE}" if os.environ.get(VARIABLE) else f"in {home()}"


def server() -> URL | None:
    if not (given := os.environ.get(VARIABLE)):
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
    """The database of the study, for this process alone. The lock of a process that dies is free again."""
    url = server()
    use(f"studies/{name}")
    with _explained(), _on_server(url, name) if url else _in_folder(name) as held:
        yield held


@contextmanager
def reading(name: str | None = None) -> Iterator[Iterator[tuple[optuna.Study, Path | None]]]:
    """Every study or the named one, running or not, each with its folder if it has one.

    A server may hold other programs' studies too. They are passed over, so that nothing can remove them.
    So are the `unusable` ones, unless one is named.
    """

    def studies(stack: ExitStack) -> Iterator[tuple[optuna.Study, Path | None]]:
        url = server()
        folders = [folder_of(name)] if name else [each for each in _folders() if not _fault(each)]
        for folder in [None] if url else [each for each in folders if each.exists()]:
            stack.close()
            storage = stack.enter_context(_file_storage(folder) if folder else _server_storage(url))
            for each in optuna.get_all_study_names(storage):
                if name in (None, each):
                    study = optuna.load_study(study_name=each, storage=storage)
                    if folder or study.user_attrs.keys() >= {"format", "key", "identity"}:
                        yield study, folder

    with _explained(), ExitStack() as stack:
        yield studies(stack)


def _folders() -> list[Path]:
    return [] if server() else sorted(each for each in (home() / "studies").glob("[!.]*") if each.is_dir())


def _name_of(folder: Path) -> str:
    """The study's name if the folder's gives it away, or else the folder's."""
    name = folder.name.rpartition("-")[0]
    return name if folder_of(name) == folder else folder.name


def _remedy(folder: Path) -> str:
    return (
        f"Put back a copy of it, or run `cohlab stored remove=studies/{_name_of(folder)}` and search again. "
        "The trainings are kept, and trials that repeat them reuse them."
    )


def _fault(folder: Path) -> str | None:
    try:
        checked_revision(folder / "optuna.db", OPTUNA, "")
    except UserError as error:
        return str(error).replace(f"{folder}/", "").partition(". ")[0]
    return None


def unusable() -> list[tuple[str, Path, str]]:
    """The name, folder and fault of each study in the home that is damaged, or of a newer Optuna."""
    return [(_name_of(folder), folder, fault) for folder in _folders() if (fault := _fault(folder))]


def remove(name: str, held: Locked) -> None:
    if server():
        optuna.delete_study(study_name=name, storage=held.storage)
    else:  # without SQLite, which could not write its journal on a full disk
        shutil.rmtree(folder_of(name))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError) as error:
        raise StorageFailed(
            f"The studies' database {where()} failed: {_cause(error)}. The same command goes on once it is back."
        ) from None


def _cause(error: BaseException) -> str:
    """The driver's own words, which name a host and a user but no password."""
    if isinstance(error, DBAPIError):
        return str(error.orig).strip().partition("\n")[0].rstrip(".")
    return _cause(error.__cause__) if error.__cause__ else type(error).__name__


def _running(name: str) -> StudyRunning:
    return StudyRunning(f"The study '{name}' is running in another process.")


@contextmanager
def _storage(url: URL, **connecting: int) -> Iterator[RDBStorage]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = RDBStorage(url.render_as_string(hide_password=False), {"connect_args": connecting})
    except RuntimeError as error:  # the schema is that of another Optuna; a file's has been seen to before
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
    """The folder appears with its tables, so one without them has lost them."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        for left_by_a_kill in folder.parent.glob(".draft-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        if not folder.exists():
            with atomically(folder) as draft:
                draft.mkdir()
                with _storage(_file_url(draft / "optuna.db")):
                    pass


@contextmanager
def _in_folder(name: str) -> Iterator[Locked]:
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


def _number(*name: str) -> int:
    return int(digest(["cohlab", *name])[:15], 16)


@contextmanager
def _server_storage(url: URL | None) -> Iterator[RDBStorage]:
    assert url
    with ExitStack() as stack:
        with create_engine(url, poolclass=NullPool).begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_number("tables"))))
            storage = stack.enter_context(_storage(url))
        yield storage


@contextmanager
def _on_server(url: URL, name: str) -> Iterator[Locked]:
    """An advisory lock, which lasts as long as its connection."""
    try:
        connection = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()
    except DBAPIError as error:
        raise UserError(f"PostgreSQL cannot be used at {VARIABLE}: {_cause(error)}.") from None
    with connection:
        connection.execute(text(KEEPALIVE))
        if not connection.scalar(select(func.pg_try_advisory_lock(_number("study", name)))):
            raise _running(name)
        with _server_storage(url) as storage:
            yield Locked(storage, lambda: connection.execute(select(1)))
