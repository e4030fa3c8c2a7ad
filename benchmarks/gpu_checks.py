"""The CUDA tests that need no pytest. Each raises if it fails.

Given the CPU, they run on cohlab's stand-in for a GPU wherever they compare two devices or look for waits.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import made_up
import random_networks
import torch
from gpu_cases import CASES, SMALL, Case

from cohlab.models.parts.devices import scoring
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.evaluation.tasks import checked_order
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.testing import stand_in
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

CPU = torch.device("cpu")
LEXICON = made_up.lexicon(60, 8)
DOCUMENTS = made_up.documents(16, LEXICON, words=5)
# Adam would turn a rounding error into a whole step, and each device has its own dropout.
REPEATABLE = {"optimizer": "sgd", "learning_rate": 0.01, "dropout": 0.0, "word_dropout": 0.0}
SHORT_TRAINING = {"batch_size": 8, "learning_rate": 0.01, "epochs": 8, "patience": 0}
TOLERANCE = 1e-3


def checks(name: str, device: torch.device, precisions: list[str]) -> dict[str, Callable[[], None]]:
    """Return the checks of one of `CASES`, by what each claims."""
    case = CASES[name]
    by_claim = {"gives the CPU's numbers": partial(gives_the_numbers_of_the_cpu, case, device)}
    if case.kind.fitting == "gradient" and not case.is_pretrained:  # word pieces are joined on the host
        for precision in precisions if device.type == "cuda" else ["fp32"]:  # the stand-in has no autocast
            by_claim[f"never waits in {precision}"] = partial(never_waits_in_a_step, case, device, precision)
    by_claim["runs as a job"] = partial(runs_as_a_job, case, device, precisions[-1])
    return by_claim


def gives_the_numbers_of_the_cpu(case: Case, device: torch.device) -> None:
    """Compare the losses of two steps in fp32, and the scores after them. The model must also give valid orders."""
    expected = _numbers(case, CPU)
    with _gpu_or_stand_in(device) as (gpu, _):
        measured = _numbers(case, gpu)
    torch.testing.assert_close(measured, expected, rtol=TOLERANCE, atol=TOLERANCE)


def never_waits_in_a_step(case: Case, device: torch.device, precision: str) -> None:
    """Take steps with the model's own optimizer and dropout, in which the host must not wait for the GPU."""
    with _gpu_or_stand_in(device) as (gpu, waits):
        learner = _learner(case, gpu, SMALL, precision)
        learner.take_steps(range(1))
        waits.clear()
        with _cuda_raising_on_a_wait(gpu):
            losses = learner.take_steps(range(1, 3))
        assert not waits, f"the host waited in {waits}"
        assert losses.cpu().isfinite().all(), f"the losses were {losses.tolist()}"


def runs_as_a_job(case: Case, device: torch.device, precision: Any) -> None:
    """Train, store and score the model as a command does. If it learns by gradients, its loss must fall."""
    with TemporaryDirectory() as folder, patch.dict(os.environ, COHLAB_HOME=folder), random_networks.standing_in():
        for name in ("COHLAB_STORAGE", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        corpus = made_up.write_corpus(Path(folder, "corpus"), DOCUMENTS, LEXICON)
        job = Job(case.model, case.config(SMALL | SHORT_TRAINING), corpus, "tau", precision=precision)
        resources = Resources(cpus=torch.get_num_threads(), gpus=int(device.type == "cuda"))
        (outcome,) = run_jobs([job], resources, ["test"])
        if outcome.failure:
            raise outcome.failure
        assert len(outcomes.results(job, "test")) == len(DOCUMENTS), "not every test document was scored"
    losses = [epoch.loss for epoch in outcome.history]
    assert case.kind.fitting != "gradient" or losses[-1] < losses[0], f"the epochs' losses were {losses}"


def _learner(case: Case, device: torch.device, fields: dict[str, Any], precision: Any = "fp32") -> Any:
    arguments = case.build(LEXICON, fields), DOCUMENTS, DOCUMENTS[:0], 0, WorkerGroup(device)
    return GradientLearner(*arguments, precision) if case.kind.fitting == "gradient" else Learner(*arguments)


def _numbers(case: Case, device: torch.device) -> dict[str, torch.Tensor]:
    learner = _learner(case, device, SMALL | REPEATABLE)
    numbers = {}
    if case.kind.fitting == "gradient":
        numbers["losses"] = learner.take_steps(range(2)).cpu()
    else:
        learner.epoch(0)
    model = learner.model.eval()
    batch = for_training(DOCUMENTS[:3], learner.reads, 0, 0)[0].to(device)
    with scoring():
        encoded = model.encode(batch)
        numbers["scores"] = model.score(batch, encoded, batch.shuffles(0, 2)).cpu()
        checked_order(model, batch, encoded)
    return numbers


@contextmanager
def _gpu_or_stand_in(device: torch.device) -> Iterator[tuple[torch.device, list[str]]]:
    """Yield the device to check, and a list in which the stand-in notes its waits."""
    if device.type == "cuda":
        yield device, []
    else:
        with stand_in.stand_in_gpu() as waits:
            yield stand_in.DEVICE, waits


@contextmanager
def _cuda_raising_on_a_wait(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
