"""Carry out a job, or as much of it as is not yet stored.

A job's folder holds `job.json`, `history.json` (the epochs so far), `checkpoint.pt` while it trains,
`weights.pt` once it has finished (and `weights-even.pt` or `weights-odd.pt` where half of the held-out
documents preferred another epoch), and a Parquet file of per-document results for each evaluation.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import numpy as np
import pyarrow.parquet as pq
import torch
from filelock import FileLock
from torch import Tensor

from cohlab.platform.corpus.documents import Documents
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.scoring import evaluate
from cohlab.platform.runtime.storage import atomically, digest, read_json, write_json
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.loop import Epoch, Loop
from cohlab.platform.training.peers import Peers

Epochs = Generator[Epoch, None, None]
# With folds, "dev" means the held-out folds. "crossed" is dev, each half scored with the epoch that the other chose.
Part = Literal["dev", "crossed", "test"]

CHECKPOINT_SECONDS = 20
EARLY_STOPPING_DOCUMENTS = 2000  # scored after each epoch; final results use all of them


def history(job: Job) -> list[Epoch]:
    path = job.folder / "history.json"
    return [Epoch(**each) for each in read_json(path)] if path.exists() else []


def is_trained(job: Job) -> bool:
    return (job.folder / "weights.pt").exists()


def epochs(job: Job, train: Callable[[Job], Epochs]) -> Epochs:
    """Every epoch of the job: the stored ones, then those that `train` adds if the caller still asks."""
    job.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder / "lock"):  # a twin, such as the same job with another beam, waits here
        write_json(job.folder / "job.json", job.identity)
        seen = history(job)
        yield from seen
        if not is_trained(job):
            with closing(train(job)) as fresh:
                yield from (epoch for epoch in fresh if epoch.number > len(seen))


def build_loop(job: Job, peers: Peers) -> Loop:
    # Early stopping decodes with the defaults, so that no decoding field can change the weights.
    config, partitions = job.config.with_default_decoding(), job.partitions()
    learners = []
    for train, held_out in partitions:
        model = job.build(config)
        kind = GradientLearner if model.fitting == "gradient" else Learner
        learners.append(kind(model, train, _sample(held_out, len(partitions)), job.seed, peers))
    return Loop(learners, job.metric, job.epochs, getattr(config, "patience", 0))


def _sample(documents: Documents, shares: int) -> Documents:
    order = np.random.default_rng(0).permutation(len(documents))
    return documents[np.sort(order[: EARLY_STOPPING_DOCUMENTS // shares])]


def train_here(job: Job, peers: Peers) -> Epochs:
    """Train in this process, from the checkpoint if there is one."""
    torch.set_flush_denormal(True)  # Adam's moments of rare words decay into denormals, which are slow
    loop, checkpoint = build_loop(job, peers), job.folder / "checkpoint.pt"
    if checkpoint.exists():
        loop.restore(torch.load(checkpoint, map_location="cpu", weights_only=True))
    saved = monotonic()
    for epoch in loop:
        if peers.rank == 0:
            write_json(job.folder / "history.json", [asdict(each) for each in loop.history])
            if loop.finished:
                _keep(job, loop)
                discard_checkpoint(job)
            elif monotonic() - saved > CHECKPOINT_SECONDS:
                _save(loop.state(), checkpoint)
                saved = monotonic()
        yield epoch


def _keep(job: Job, loop: Loop) -> None:
    best = loop.picks["all"]
    for half in ("even", "odd"):
        if loop.picks[half]["number"] != best["number"]:
            _save(loop.picks[half]["weights"], job.folder / f"weights-{half}.pt")
    _save(best["weights"], job.folder / "weights.pt")  # last, since it marks the job as trained


def _save(value: Any, path: Path) -> None:
    with atomically(path) as draft:
        torch.save(value, draft)


def weights(job: Job, chosen_by: str = "all") -> list[dict[str, Tensor]]:
    """The best weights of a trained job: one set, or one for each fold."""
    path = job.folder / f"weights-{chosen_by}.pt"
    return torch.load(path if path.exists() else job.folder / "weights.pt", weights_only=True)


def discard_checkpoint(job: Job) -> None:
    (job.folder / "checkpoint.pt").unlink(missing_ok=True)


def results_path(job: Job, part: Part) -> Path:
    return job.folder / f"{part}-{digest(job.config.values())}.parquet"


def results(job: Job, part: Part, device: torch.device | None = None) -> Results:
    """Per-document results of a trained job, decoded as its config says; computed once."""
    path, device = results_path(job, part), device or torch.device("cpu")
    if not path.exists():
        sets = [job.corpus.split(part)] if part == "test" else [held_out for _, held_out in job.partitions()]
        judged = {"all": sets}
        if part == "crossed":
            judged = {half: [each[each.rows % 2 != at] for each in sets] for at, half in enumerate(("even", "odd"))}
        model, parts = job.build().to(device), []
        for chosen_by, each_set in judged.items():
            for state, documents in zip(weights(job, chosen_by), each_set, strict=True):
                model.load_state_dict(state)
                parts.append(evaluate(model, documents, device))
        with atomically(path) as draft:
            pq.write_table(Results.join(parts).table, draft)
    return Results(pq.read_table(path))
