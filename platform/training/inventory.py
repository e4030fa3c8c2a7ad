"""List and remove stored runs. This reads their folders alone, so it needs neither torch nor the models' code."""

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

WEIGHTS = "weights.pt"  # written last, so it marks a run as trained
IDENTITY, HISTORY, CHECKPOINT = "job.json", "history.json", "checkpoint.pt"
PICKS = "picks.json"  # lists the other files of weights that the run has
WEIGHTS_REMOVED = "released"  # stands in for weights that were removed
HOLDS = "holds"  # an empty file for each study that wants the weights kept
USER = "user"  # the holder of what was asked for by name
_RESULTS = ("dev-*.parquet", "crossed-*.parquet", "test-*.parquet")
# What training writes. Any other file in a job's folder is someone else's, and says nothing of the job.
_WRITTEN = (IDENTITY, HISTORY, CHECKPOINT, PICKS, WEIGHTS_REMOVED, WEIGHTS, "weights-*.pt", *_RESULTS)

MODEL_FILES = ("model.json", "vocabulary.json", "embeddings.npy", WEIGHTS)  # of a saved model
MODEL_REMEDY = (
    "Put back a copy of it, or repeat the command that made the model. "
    "That saves it again, and trains nothing that is still stored."
)


@dataclass(frozen=True)
class StoredOutcome:
    folder: Location  # `Job.folder`
    state: Literal["unfinished", "trained", "released"]  # the last has its results, and no weights
    size: int  # bytes
    weights_size: int  # of those, what `drop_weights` would free
    modified: float  # seconds since 1970
    holders: frozenset[str]

    @property
    def key(self) -> str:
        return self.folder.name

    def identity(self) -> dict[str, Any]:
        """`Job.identity`; empty for a run that was killed before it wrote it, or has lost it."""
        return _identity(self.folder)


def _identity(folder: Location) -> dict[str, Any]:
    return {} if flaws(folder, [IDENTITY]) else read_json(folder / IDENTITY)


def outcome_flaws(folder: Location) -> list[Flaw]:
    """The files that are cut short, and those that are missing though others are there that are written later."""
    names = {each.name for each in entries(folder) if any(fnmatchcase(each.name, own) for own in _WRITTEN)}
    has_results = any(name.endswith(".parquet") for name in names)
    needed = set(names)
    if has_results or names & {WEIGHTS, CHECKPOINT, WEIGHTS_REMOVED, HISTORY}:
        needed.add(IDENTITY)
        # Weights that were copied from an MLflow run have no epochs.
        if has_results or CHECKPOINT in names or (HISTORY not in names and "run" not in _identity(folder)):
            needed.add(HISTORY)
    if has_results and WEIGHTS_REMOVED not in names:
        needed.add(WEIGHTS)
    if names >= {WEIGHTS, PICKS} and not flaws(folder, [PICKS]):
        needed.update(read_json(folder / PICKS))
    return flaws(folder, sorted(needed))


def stored_outcomes(root: Location | None = None) -> list[StoredOutcome]:
    """The runs of the storage, oldest first."""
    folder, files = (root or storage()) / "runs", defaultdict(list)
    for each in entries(folder):
        key, _, name = each.name.partition("/")
        if name and not key.startswith("."):
            files[key].append(each._replace(name=name))
    return sorted((_run(folder / key, own) for key, own in files.items()), key=lambda run: run.modified)


def _run(folder: Location, files: list[StoredFile]) -> StoredOutcome:
    names = {each.name for each in files}
    return StoredOutcome(
        folder,
        "trained" if WEIGHTS in names else "released" if WEIGHTS_REMOVED in names else "unfinished",
        sum(each.size for each in files),
        sum(each.size for each in _weight_files(files)),
        max(each.modified for each in files),
        frozenset(name.removeprefix(f"{HOLDS}/") for name in names if fnmatchcase(name, f"{HOLDS}/[!.]*")),
    )


def hold(folder: Location, holder: str = USER) -> None:
    """Keep the run's weights from `let_go` until `holder` releases them."""
    use(folder.name)
    write_bytes(folder / HOLDS / holder, b"")


def holders(folder: Location) -> set[str]:
    return {each.name for each in entries(folder / HOLDS) if not each.name.startswith(".")}


def release(folder: Location, holder: str) -> None:
    (folder / HOLDS / holder).unlink(missing_ok=True)


def _weight_files(files: list[StoredFile]) -> list[StoredFile]:
    """Weights, checkpoints and drafts of either. The file that marks a run as trained comes first."""
    return sorted((each for each in files if each.name.endswith(".pt")), key=lambda each: each.name != WEIGHTS)


def drop_weights(folder: Location) -> int | None:
    """Remove a run's weights and checkpoint, and keep its history and results. It trains again if they are needed.

    Returns the bytes freed, or None if the run is training and was left alone.
    """
    with locked(folder, wait=False) as taken:
        return _drop_weights(folder) if taken else None


def let_go(folder: Location, holder: str) -> bool:
    """Release a run, and drop its weights if `holder` alone held them. False if it is training and was left alone."""
    with locked(folder, wait=False) as taken:
        if taken:
            if holders(folder) == {holder}:
                _drop_weights(folder)
            release(folder, holder)  # last, so that a call that is cut short can be made again
        return taken


def _drop_weights(folder: Location) -> int:
    files = _weight_files(entries(folder))
    if (folder / WEIGHTS).exists():
        write_bytes(folder / WEIGHTS_REMOVED, b"")  # an empty file, for which even a full disk has room
    for each in files:
        (folder / each.name).unlink(missing_ok=True)
    return sum(each.size for each in files)


def remove_outcome(folder: Location) -> int | None:
    """Remove a run whole. Returns the bytes freed, or None if it is training and was left alone."""
    with locked(folder, wait=False) as taken:
        if not taken:
            return None
        size = sum(each.size for each in entries(folder))
        for marker in (WEIGHTS, WEIGHTS_REMOVED):  # first, so that a removal that is cut short leaves an unfinished run
            (folder / marker).unlink(missing_ok=True)
        remove_folder(folder)
        return size
