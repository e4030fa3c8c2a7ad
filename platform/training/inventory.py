"""List, hold and remove stored outcomes. This reads their folders alone, so it needs neither torch nor a model."""

from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from cohlab.platform.store.damage import Flaw, flaws
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import (
    Location,
    StoredFile,
    entries,
    read_json,
    remove_folder,
    storage,
    write_bytes,
)
from cohlab.platform.store.usage import use

# The files in a job's folder.
IDENTITY = "job.json"
HISTORY = "history.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "weights.pt"  # written last, so it shows that the job is trained
PICKS = "picks.json"  # lists the other files of weights
VERSIONS = "versions.json"  # of the packages that trained it
WEIGHTS_REMOVED = "released"  # an empty file that stands in for weights that were removed
HOLDS = "holds"  # a folder with an empty file for each holder, such as a study, that wants the weights kept
USER = "user"  # the holder of what was asked for by name
_RESULTS = ("dev-*.parquet", "crossed-*.parquet", "test-*.parquet")
# What training writes. Any other file in a job's folder is someone else's, and says nothing of the job.
_WRITTEN = (IDENTITY, HISTORY, CHECKPOINT, PICKS, VERSIONS, WEIGHTS_REMOVED, WEIGHTS, "weights-*.pt", *_RESULTS)

MODEL_FILES = ("model.json", "vocabulary.json", "embeddings.npy", WEIGHTS)  # of a saved model
MODEL_REMEDY = (
    "Put back a copy of it, or repeat the command that made the model. "
    "That saves it again, and trains nothing that is still stored."
)

State = Literal["unfinished", "trained", "results only"]


@dataclass(frozen=True)
class StoredOutcome:
    """What a listing of a job's folder shows."""

    folder: Location  # `Job.folder`
    state: State
    size: int  # bytes
    weights_size: int  # of those, what `drop_weights` would free
    modified: float  # seconds since 1970
    holders: frozenset[str]

    @property
    def key(self) -> str:
        """The key of its job."""
        return self.folder.name

    def identity(self) -> dict[str, Any]:
        """Return `Job.identity`. It is empty if the job was killed before it wrote it, or the file is damaged."""
        return _identity(self.folder)


def _identity(folder: Location) -> dict[str, Any]:
    return {} if flaws(folder, [IDENTITY]) else read_json(folder / IDENTITY)


def outcome_flaws(folder: Location) -> list[Flaw]:
    """Return the files of a job's folder that are cut short, or are missing though later ones are there."""
    present = {file.name for file in entries(folder) if _is_written_by_training(file.name)}
    has_results = any(name.endswith(".parquet") for name in present)
    needed = set(present)
    if has_results or present & {WEIGHTS, CHECKPOINT, WEIGHTS_REMOVED, HISTORY}:
        needed.add(IDENTITY)
        # Weights that were copied from an MLflow run have no epochs.
        if has_results or CHECKPOINT in present or (HISTORY not in present and "run" not in _identity(folder)):
            needed.add(HISTORY)
    if has_results and WEIGHTS_REMOVED not in present:
        needed.add(WEIGHTS)
    if WEIGHTS in present and PICKS in present and not flaws(folder, [PICKS]):
        needed.update(read_json(folder / PICKS))
    return flaws(folder, sorted(needed))


def _is_written_by_training(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _WRITTEN)


def stored_outcomes(root: Location | None = None) -> list[StoredOutcome]:
    """Return the outcomes in the storage, oldest first."""
    folder = (root or storage()) / "runs"
    files_by_key = defaultdict(list)
    for file in entries(folder):
        key, _, name = file.name.partition("/")
        if name and not key.startswith("."):
            files_by_key[key].append(file._replace(name=name))
    outcomes = [_outcome(folder / key, files) for key, files in files_by_key.items()]
    return sorted(outcomes, key=lambda outcome: outcome.modified)


def _outcome(folder: Location, files: list[StoredFile]) -> StoredOutcome:
    names = {file.name for file in files}
    state: State = "unfinished"
    if WEIGHTS in names:
        state = "trained"
    elif WEIGHTS_REMOVED in names:
        state = "results only"
    return StoredOutcome(
        folder=folder,
        state=state,
        size=sum(file.size for file in files),
        weights_size=sum(file.size for file in _weight_files(files)),
        modified=max(file.modified for file in files),
        holders=frozenset(name.removeprefix(f"{HOLDS}/") for name in names if fnmatchcase(name, f"{HOLDS}/[!.]*")),
    )


def hold(folder: Location, holder: str = USER) -> None:
    """Record that `holder` wants the outcome's weights kept."""
    use(folder.name)
    write_bytes(folder / HOLDS / holder, b"")


def holders(folder: Location) -> set[str]:
    """Return those who want the outcome's weights kept."""
    return {file.name for file in entries(folder / HOLDS) if not file.name.startswith(".")}


def remove_hold(folder: Location, holder: str) -> None:
    """Undo `hold`, and leave the weights."""
    (folder / HOLDS / holder).unlink(missing_ok=True)


def let_go(folder: Location, holder: str) -> bool:
    """Undo `hold`, and remove the weights if nobody else holds them.

    Returns False if the job is training, and was left alone.
    """
    with locked(folder, wait=False) as taken:
        if taken:
            if holders(folder) == {holder}:
                _drop_weights(folder)
            remove_hold(folder, holder)  # last, so that a call that is cut short can be made again
        return taken


def drop_weights(folder: Location) -> int | None:
    """Remove an outcome's weights and checkpoint, but not its history and results. It trains again if it must.

    Returns the bytes freed, or None if the job is training and was left alone.
    """
    with locked(folder, wait=False) as taken:
        return _drop_weights(folder) if taken else None


def _drop_weights(folder: Location) -> int:
    files = _weight_files(entries(folder))
    if (folder / WEIGHTS).exists():
        write_bytes(folder / WEIGHTS_REMOVED, b"")  # an empty file, for which even a full disk has room
    for file in files:
        (folder / file.name).unlink(missing_ok=True)
    return sum(file.size for file in files)


def _weight_files(files: list[StoredFile]) -> list[StoredFile]:
    """Return the weights, checkpoints and drafts of either. `WEIGHTS` comes first, so that it is removed first."""
    return sorted((file for file in files if file.name.endswith(".pt")), key=lambda file: file.name != WEIGHTS)


def remove_outcome(folder: Location) -> int | None:
    """Remove an outcome whole. Returns the bytes freed, or None if the job is training and was left alone."""
    with locked(folder, wait=False) as taken:
        if not taken:
            return None
        size = sum(file.size for file in entries(folder))
        for name in (WEIGHTS, WEIGHTS_REMOVED):  # first, so that a removal that is cut short leaves an unfinished job
            (folder / name).unlink(missing_ok=True)
        remove_folder(folder)
        return size
