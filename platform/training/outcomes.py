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
from functools import partial
from io import BytesIO
from time import monotonic
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.integrity import INITIAL
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.scoring import Diverged, evaluate
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.damage import flaws, reading
from cohlab.platform.store.failure import RunFailed, is_out_of_memory
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import Location, digest, entries, read_json, write_bytes, write_json
from cohlab.platform.store.versions import versions as installed_versions
from cohlab.platform.training.fine_tuning import take_over
from cohlab.platform.training.inventory import PICKS, WEIGHTS, WEIGHTS_REMOVED
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.loop import Epoch, Loop
from cohlab.platform.training.repair import repair_locked
from cohlab.platform.training.workers import WorkerGroup

Epochs = Generator[Epoch, None, None]
# With folds, "dev" means the held-out folds. "crossed" is dev, each half scored with the epoch that the other chose.
Part = Literal["dev", "crossed", "test"]

CHECKPOINT_SECONDS = float(os.environ.get("COHLAB_CHECKPOINT_SECONDS") or 20)
VERSIONS = "versions.json"
EARLY_STOPPING_DOCUMENTS = 2000  # scored after each epoch; final results use all of them


@dataclass(frozen=True)
class Outcome:
    """`results(job, part)` is stored for each part that was asked for, unless there was a `failure`."""

    job: Job
    history: list[Epoch] = field(default_factory=list)
    failure: Exception | None = None
    reused: bool = False  # nothing was trained

    @property
    def error(self) -> str | None:
        return None if self.failure is None else reason(self.failure)


def reason(error: BaseException) -> str:
    text = scrubbed(str(error).strip())
    if is_out_of_memory(error):
        return f"it ran out of memory: {text or type(error).__name__}"
    return text if isinstance(error, Diverged | UserError | RunFailed) else f"{type(error).__name__}: {text}"


def history(job: Job) -> list[Epoch]:
    with _reading(job, job.folder / "history.json"), suppress(FileNotFoundError):
        return [Epoch(**each) for each in read_json(job.folder / "history.json")]
    return []


def versions(job: Job) -> dict[str, str] | None:
    """Return the package versions that trained the job, or None if they were not recorded."""
    return None if flaws(job.folder, [VERSIONS]) else read_json(job.folder / VERSIONS)


def _reading(job: Job, path: Location) -> AbstractContextManager[None]:
    """For the damage that `repair` cannot see, within a file or in S3."""
    return reading(path, f"`cohlab stored remove=runs/{job.key}` has the next command train it again.")


def is_trained(job: Job) -> bool:
    """Whether its weights are stored."""
    return (job.folder / WEIGHTS).exists()


def missing(job: Job, parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if not results_path(job, part).exists()]


def must_train(job: Job, parts: Sequence[Part], weights: bool = False) -> bool:
    """A run whose weights were removed trains again only for them, or for results that it does not have."""
    return not is_trained(job) and (weights or not (job.folder / WEIGHTS_REMOVED).exists() or bool(missing(job, parts)))


def epochs(job: Job, train: Callable[[Job], Epochs], parts: Sequence[Part] = (), weights: bool = True) -> Epochs:
    """Every epoch of the job: the stored ones, then those that `train` adds if the caller still asks."""
    with locked(job.folder):  # a twin, such as the same job with another beam, waits here
        repair_locked(job)
        seen = history(job)
        if not seen:
            write_json(job.folder / "job.json", job.identity)
        yield from seen
        if must_train(job, parts, weights):
            _remove(job, ".draft-*.pt")  # of a process that was killed as it wrote
            with closing(train(job)) as fresh:
                yield from (epoch for epoch in fresh if epoch.number > len(seen))


def build_loop(job: Job, group: WorkerGroup) -> Loop:
    # Early stopping decodes with the defaults, so that no decoding field can change the weights.
    config, partitions = job.config.with_default_decoding(), job.partitions()
    learners = []
    for train, held_out in partitions:
        model = job.build(config)
        if job.base and model.base:
            model.base.load_state_dict(weights(job.base)[0])
        if job.corpus.lineage:
            starts = _load(job, job.corpus.path / INITIAL)
            take_over(model, starts[job.seed % len(starts)])
        takes_steps = model.fitting == "gradient" and model.config.epochs > 0
        kind = partial(GradientLearner, precision=job.precision) if takes_steps else Learner
        learners.append(kind(model, train, _sample(held_out, len(partitions)), job.seed, group))
    return Loop(
        learners, job.metric, job.epochs, getattr(config, "patience", 0), starts_trained=bool(job.corpus.lineage)
    )


def _sample(documents: Documents, shares: int) -> Documents:
    order = np.random.default_rng(0).permutation(len(documents))
    return documents[np.sort(order[: EARLY_STOPPING_DOCUMENTS // shares])]


def train_here(job: Job, group: WorkerGroup) -> Epochs:
    """Train in this process, from the checkpoint if there is one."""
    torch.set_flush_denormal(True)  # Adam's moments of rare words decay into denormals, which are slow
    loop, checkpoint = build_loop(job, group), job.folder / "checkpoint.pt"
    if checkpoint.exists():
        loop.restore(_load(job, checkpoint))
    before, saved = history(job), monotonic()
    for epoch in loop:
        if group.rank == 0 and loop.finished:
            _keep(job, loop, before)
        elif group.rank == 0:
            if epoch.number > len(before):  # else it repeats an epoch that readers already have
                _write_history(job, loop)
            if monotonic() - saved > CHECKPOINT_SECONDS:
                save(loop.state(), checkpoint)
                saved = monotonic()
        yield epoch


def _write_history(job: Job, loop: Loop) -> None:
    write_json(job.folder / "history.json", [asdict(each) for each in loop.history])


def _keep(job: Job, loop: Loop, before: list[Epoch]) -> None:
    # On a GPU a second training can end elsewhere, and then the results of the first are not those of these weights.
    if [(each.loss, each.score) for each in before] != [(each.loss, each.score) for each in loop.history]:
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


def _remove(job: Job, pattern: str) -> None:
    for each in entries(job.folder):
        if fnmatchcase(each.name, pattern):
            (job.folder / each.name).unlink(missing_ok=True)


def save(value: Any, path: Location) -> None:
    buffer = BytesIO()
    torch.save(value, buffer)
    write_bytes(path, buffer.getvalue())


def _load(job: Job, path: Location) -> Any:
    with _reading(job, path):
        return torch.load(BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)


def weights(job: Job, chosen_by: str = "all") -> list[dict[str, Tensor]]:
    """The best weights of a trained job: one set, or one for each fold."""
    path = job.folder / f"weights-{chosen_by}.pt"
    return _load(job, path if path.exists() else job.folder / WEIGHTS)


def discard_checkpoint(job: Job) -> None:
    (job.folder / "checkpoint.pt").unlink(missing_ok=True)


def results_path(job: Job, part: Part) -> Location:
    return job.folder / f"{part}-{digest(job.config.key_values())}.parquet"


def results(job: Job, part: Part, device: torch.device | None = None) -> Results:
    """Per-document results of a trained job, decoded as its config says; computed once."""
    path, device = results_path(job, part), device or torch.device("cpu")
    if not path.exists():
        sets = [job.corpus.split(part)] if part == "test" else [held_out for _, held_out in job.partitions()]
        judged = {"all": sets}
        if part == "crossed":
            judged = {half: [each[each.halves != at] for each in sets] for at, half in enumerate(("even", "odd"))}
        model, parts = job.build().to(device), []
        for chosen_by, each_set in judged.items():
            for state, documents in zip(weights(job, chosen_by), each_set, strict=True):
                model.load_state_dict(state)
                parts.append(evaluate(model, documents, device))
        buffer = BytesIO()
        pq.write_table(Results.join(parts).table, buffer)
        write_bytes(path, buffer.getvalue())
    with _reading(job, path):
        return Results(pq.ParquetFile(pa.BufferReader(path.read_bytes())).read())
