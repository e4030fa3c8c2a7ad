"""Carry out a job, or as much of it as is not yet stored.

A job's folder holds `job.json`, `history.json` (the epochs so far), `checkpoint.pt` while it trains,
`weights.pt` once it has finished (and `weights-even.pt` or `weights-odd.pt` where half of the held-out
documents preferred another epoch; `picks.json` lists them), `versions.json` (the packages that trained it), and a
Parquet file of per-document results for each evaluation.
The folder may be in S3, so its files are read through the functions here.
"""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from io import BytesIO
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from cohlab.models.batch import scramble
from cohlab.models.errors import UserError
from cohlab.models.parts import heartbeat
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.integrity import INITIAL
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.tasks import Diverged, evaluate
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import flaws, reading
from cohlab.platform.store.failure import RunFailed, is_out_of_memory
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import Location, digest, entries, read_json, sweep_drafts, write_bytes, write_json
from cohlab.platform.store.versions import versions as installed_versions
from cohlab.platform.training.fine_tuning import take_over
from cohlab.platform.training.inventory import CHECKPOINT, HISTORY, IDENTITY, PICKS, VERSIONS, WEIGHTS, WEIGHTS_REMOVED
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import Learner, gradient_learner
from cohlab.platform.training.loop import Epoch, Loop
from cohlab.platform.training.repair import repair_locked
from cohlab.platform.training.workers import WorkerGroup

Epochs = Generator[Epoch, None, None]
# With folds, "dev" means the held-out folds. "crossed" is dev, each half scored with the epoch that the other chose.
Part = Literal["dev", "crossed", "test"]

CHECKPOINT_SECONDS = float(os.environ.get("COHLAB_CHECKPOINT_SECONDS") or 20)
EARLY_STOPPING_DOCUMENTS = 2000  # scored after each epoch; final results use all of them


@dataclass(frozen=True)
class Outcome:
    """How a job ended. Unless it has a `failure`, `results(job, part)` is stored for each part that was asked for."""

    job: Job
    history: list[Epoch] = field(default_factory=list)
    failure: Exception | None = None
    reused: bool = False  # nothing was trained

    @property
    def error(self) -> str | None:
        """Why the job failed, in words, or None."""
        return None if self.failure is None else reason(self.failure)


def reason(error: BaseException) -> str:
    """Return an error in words for the user, without the credentials that it may hold."""
    text = scrubbed(str(error).strip())
    if is_out_of_memory(error):
        return f"it ran out of memory: {text or type(error).__name__}"
    return text if isinstance(error, Diverged | UserError | RunFailed) else f"{type(error).__name__}: {text}"


def history(job: Job) -> list[Epoch]:
    """Return the epochs that the job has stored so far."""
    with _reading(job, job.folder / HISTORY), suppress(FileNotFoundError):
        return [Epoch(**epoch) for epoch in read_json(job.folder / HISTORY)]
    return []


def versions(job: Job) -> dict[str, str] | None:
    """Return the package versions that trained the job, or None if they were not recorded."""
    return None if flaws(job.folder, [VERSIONS]) else read_json(job.folder / VERSIONS)


def _reading(job: Job, path: Location) -> AbstractContextManager[None]:
    """Report the damage that `repair` cannot see, within a file or in S3."""
    return reading(path, f"`cohlab stored remove=runs/{job.key}` has the next command train it again.")


def is_trained(job: Job) -> bool:
    """Return whether the job's weights are stored."""
    return (job.folder / WEIGHTS).exists()


def missing(job: Job, parts: Sequence[Part]) -> list[Part]:
    """Return those of `parts` whose results are not stored."""
    return [part for part in parts if not results_path(job, part).exists()]


def must_train(job: Job, parts: Sequence[Part], weights: bool = False) -> bool:
    """Return whether the job must be trained to give the results of `parts`, and its weights if those are wanted."""
    if is_trained(job):
        return False
    if weights or not (job.folder / WEIGHTS_REMOVED).exists():
        return True
    return bool(missing(job, parts))  # it was trained, and only its results were kept


def epochs(job: Job, train: Callable[[Job], Epochs], parts: Sequence[Part] = (), weights: bool = True) -> Epochs:
    """Yield every epoch of the job: the stored ones, then those that `train` adds if the caller still asks."""
    with locked(job.folder):  # a twin, such as the same job with another beam, waits here
        repair_locked(job)
        stored_epochs = history(job)
        if not stored_epochs:
            write_json(job.folder / IDENTITY, job.identity)
        yield from stored_epochs
        if must_train(job, parts, weights):
            if isinstance(job.folder, Path):  # S3 has no drafts
                sweep_drafts(job.folder, "*.pt")
            with closing(train(job)) as trained_epochs:
                yield from (epoch for epoch in trained_epochs if epoch.number > len(stored_epochs))


def build_loop(job: Job, group: WorkerGroup) -> Loop:
    """Return the job's training loop, before its first epoch."""
    config = job.config.with_default_decoding()  # so that no decoding field can change where early stopping ends
    partitions = job.partitions()
    learners: list[Learner] = []
    for train, held_out in partitions:
        model = job.build(config)
        if job.base and model.base:
            model.base.load_state_dict(weights(job.base)[0])
        if job.corpus.lineage:
            initial_weights = _load(job, job.corpus.path / INITIAL)
            take_over(model, initial_weights[job.seed % len(initial_weights)])
        sample = _sample(held_out, EARLY_STOPPING_DOCUMENTS // len(partitions))
        if model.fitting == "gradient" and model.config.epochs > 0:
            learners.append(gradient_learner(model, train, sample, job.seed, group, job.precision))
        else:
            learners.append(Learner(model, train, sample, job.seed, group))
    return Loop(learners, job.metric, job.epochs, job.patience, starts_trained=bool(job.corpus.lineage))


def _sample(documents: Documents, count: int) -> Documents:
    """Draw `count` documents. Judged ones are drawn by their groups and pairs, within which they are compared."""
    order = np.random.default_rng(0).permutation(len(documents))
    if documents.are_judged:
        order = np.argsort(scramble(documents.groups.astype(np.uint64)), kind="stable")
    return documents[np.sort(order[:count])]


def train_here(job: Job, group: WorkerGroup) -> Epochs:
    """Train in this process, from the checkpoint if there is one."""
    torch.set_flush_denormal(True)  # Adam's moments of rare words decay into denormals, which are slow
    job.raise_if_hung()
    job.check_vectors()
    loop = build_loop(job, group)
    checkpoint = job.folder / CHECKPOINT
    if checkpoint.exists():
        loop.restore(_load(job, checkpoint))
    stored_epochs = history(job)
    saved_at = monotonic()
    for epoch in loop:
        if group.rank == 0 and loop.finished:
            _store_trained(job, loop, stored_epochs)
        elif group.rank == 0:
            if epoch.number > len(stored_epochs):  # else it repeats an epoch that readers already have
                _write_history(job, loop)
            if monotonic() - saved_at > CHECKPOINT_SECONDS:
                save(loop.state(), checkpoint)
                saved_at = monotonic()
        yield epoch


@heartbeat.paused()
def _write_history(job: Job, loop: Loop) -> None:
    write_json(job.folder / HISTORY, [asdict(epoch) for epoch in loop.history])


@heartbeat.paused()
def _store_trained(job: Job, loop: Loop, stored_epochs: list[Epoch]) -> None:
    """Store the history and the best weights of a loop that has finished."""
    # On a GPU a second training can end elsewhere, and then the results of the first are not those of these weights.
    if _curve(stored_epochs) != _curve(loop.history):
        _remove(job, "*.parquet")
    _write_history(job, loop)
    best = loop.picks["all"]
    others = {f"weights-{half}.pt": pick for half, pick in loop.picks.items() if pick["number"] != best["number"]}
    for name, pick in others.items():
        save(pick["weights"], job.folder / name)
    write_json(job.folder / VERSIONS, installed_versions())
    write_json(job.folder / PICKS, list(others))
    save(best["weights"], job.folder / WEIGHTS)
    discard_checkpoint(job)


def _curve(epochs: list[Epoch]) -> list[tuple[float | None, float]]:
    return [(epoch.loss, epoch.score) for epoch in epochs]


def _remove(job: Job, pattern: str) -> None:
    for file in entries(job.folder):
        if fnmatchcase(file.name, pattern):
            (job.folder / file.name).unlink(missing_ok=True)


@heartbeat.paused()
def save(value: Any, path: Location) -> None:
    """Write tensors to a file, whole or not at all."""
    buffer = BytesIO()
    torch.save(value, buffer)
    write_bytes(path, buffer.getvalue())


@heartbeat.paused()
def _load(job: Job, path: Location) -> Any:
    with _reading(job, path):
        return torch.load(BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)


def weights(job: Job, chosen_by: str = "all") -> list[dict[str, Tensor]]:
    """Return the best weights of a trained job, by the named pick of `Loop`: one set, or one for each fold."""
    path = job.folder / f"weights-{chosen_by}.pt"
    return _load(job, path if path.exists() else job.folder / WEIGHTS)


def discard_checkpoint(job: Job) -> None:
    """Remove the job's checkpoint, if it has one."""
    (job.folder / CHECKPOINT).unlink(missing_ok=True)


def results_path(job: Job, part: Part) -> Location:
    """Return where a part's results are stored. The name holds the decoding fields, which the job's key leaves out."""
    described = job.config.key_values()
    if part == "test" and job.test_corpus_path:
        described = {"config": described, "corpus": job.test_corpus.fingerprint}
    return job.folder / f"{part}-{digest(described)}.parquet"


def results(job: Job, part: Part, device: torch.device | None = None) -> Results:
    """Return the per-document results of a trained job, decoded as its config says. They are computed once."""
    path = results_path(job, part)
    if not path.exists():
        buffer = BytesIO()
        pq.write_table(_evaluate(job, part, device or torch.device("cpu")).table, buffer)
        with heartbeat.paused():
            write_bytes(path, buffer.getvalue())
    with _reading(job, path):
        return Results(pq.ParquetFile(pa.BufferReader(path.read_bytes())).read())


def _evaluate(job: Job, part: Part, device: torch.device) -> Results:
    folds = [job.test_corpus.split(part)] if part == "test" else [held_out for _, held_out in job.partitions()]
    scored_by = {"all": folds}  # the documents of each fold, by the pick whose weights score them
    if part == "crossed":
        scored_by = {
            "even": [documents[documents.halves != 0] for documents in folds],
            "odd": [documents[documents.halves != 1] for documents in folds],
        }
    model = job.build().to(device)
    pieces = []
    for pick, of_folds in scored_by.items():
        for state, documents in zip(weights(job, pick), of_folds, strict=True):
            model.load_state_dict(state)
            pieces.append(evaluate(model, documents, device))
    return Results.of_several_models(pieces)
