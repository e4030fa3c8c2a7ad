"""Where Optuna keeps studies: a SQLite file for each in the home folder, or the PostgreSQL at `COHLAB_OPTUNA_URI`."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import digest, home, naming_a_full_disk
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
    """

    def studies(stack: ExitStack) -> Iterator[tuple[optuna.Study, Path | None]]:
        url = server()
        folders = [folder_of(name)] if name else sorted((home() / "studies").glob("*"))
        for folder in [None] if url else [each for each in folders if (each / "optuna.db").exists()]:
            stack.close()
            storage = stack.enter_context(_file_storage(folder) if folder else _server_storage(url))
            for each in optuna.get_all_study_names(storage):
                if name in (None, each):
                    study = optuna.load_study(study_name=each, storage=storage)
                    if folder or study.user_attrs.keys() >= {"format", "key", "identity"}:
                        yield study, folder

    with _explained(), ExitStack() as stack:
        yield studies(stack)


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
    storage = RDBStorage(url.render_as_string(hide_password=False), {"connect_args": connecting})
    try:
        yield storage
    finally:
        storage.engine.dispose()


@contextmanager
def _file_storage(folder: Path) -> Iterator[RDBStorage]:
    with ExitStack() as stack:
        with FileLock(folder / "tables.lock"):  # two processes must not both create them
            storage = stack.enter_context(
                _storage(URL.create("sqlite", database=str(folder / "optuna.db")), timeout=60)
            )
        yield storage


@contextmanager
def _in_folder(name: str) -> Iterator[Locked]:
    folder = folder_of(name)
    with ExitStack() as stack:
        stack.enter_context(naming_a_full_disk(folder))
        folder.mkdir(parents=True, exist_ok=True)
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
