"""Each built-in model's numbers on the toy task, beside the versions that gave them.

After raising a version or adding a model, record them: `python tests/support/recorded_numbers.py [MODEL ...]`.
"""

import json
import sys
from dataclasses import fields
from importlib.util import find_spec
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory

import tiny_networks
import torch

from cohlab.models.loading.registry import model_names, model_type
from cohlab.models.loading.versions import raised_versions
from cohlab.platform.corpus.text import parser
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.testing import toy
from cohlab.platform.testing.contract import variants
from cohlab.platform.training import code_keys, outcomes
from cohlab.platform.training.job import Job

FILE = Path(__file__).with_suffix(".json")
SHORT = {"epochs": 2, "epoch_steps": 3, "patience": 0}
TOLERANCE = 1e-4


class InDouble(Job):
    """Adam turns a rounding error in single precision into a whole step, which would differ from CPU to CPU."""

    def build(self, config=None):
        model = super().build(config)
        return model.double() if model.fitting == "gradient" else model


def versions(name):
    return {"the loop": code_keys.LOOP_VERSION} | raised_versions([model_type(name).__module__])


def reads_parses(name):
    return "parses" in model_type(name).reads(model_type(name).config_type())


def can_measure(name):
    return not reads_parses(name) or find_spec(parser.MODEL) is not None


def measure(name, folder):
    """Train in `folder`, which must be new."""
    parsed, by_gradients = reads_parses(name), model_type(name).fitting == "gradient"
    settings = tiny_networks.settings(name) | (SHORT if by_gradients else {})
    plain = toy.job(name, toy.write_corpus(folder / "toy", parsed=parsed), **settings)
    job = InDouble(**{each.name: getattr(plain, each.name) for each in fields(plain)} | {"root": folder})
    documents = job.corpus.split("test")[:4]
    torch.set_default_dtype(torch.float64 if by_gradients else torch.float32)
    try:
        history = list(run_job(job, Resources(), ["test"]))
        model = job.build().eval()
        model.load_state_dict(outcomes.weights(job)[0])
        with torch.no_grad():
            batch, gold = _batch(model, documents)
            encoded = model.encode(batch)
            orders = torch.cat([batch.shuffles(0, 2), model.order(batch, encoded)[:, None]], dim=1)
            scores = model.score(batch, encoded, orders)
            # Where a text ties with its reversal, rounding picks one of them, and so sets the metrics.
            places = torch.arange(gold.shape[1])
            turned = torch.where(places < batch.sizes[:, None], batch.sizes[:, None] - 1 - places, places)
            both = model.score(batch, encoded, torch.stack([gold, gold.gather(1, turned)], dim=1))
            metrics = {} if torch.allclose(both[:, 0], both[:, 1]) else outcomes.results(job, "test").metrics()
            first_losses = {str(each): _first_loss(name, each, documents) for each in variants(name) if by_gradients}
    finally:
        torch.set_default_dtype(torch.float32)
    return {
        **{f"loss of epoch {each.number}": each.loss for each in history if each.loss is not None},
        **{f"score {number}": each for number, each in enumerate(scores.flatten().tolist())},
        **{f"test {metric}": value for metric, value in metrics.items()},
        **{f"first loss with {changes}": loss for changes, loss in first_losses.items()},
    }


def _batch(model, documents):
    batch, gold = for_training(documents, model.reads(model.config), 0, 0)
    if batch.vectors is not None:
        object.__setattr__(batch, "vectors", batch.vectors.to(torch.get_default_dtype()))
    return batch, gold


def _first_loss(name, changes, documents):
    model = toy.model(name, **tiny_networks.settings(name) | changes).double().eval()
    total, weight = model.loss(*_batch(model, documents))
    return float(total / weight)


def changes(was, now):
    """A variant that only one of them has is no change."""
    return [
        f"{label} was {was[label]:.6g} and is {now[label]:.6g}"
        for label in was
        if label in now and not isclose(was[label], now[label], rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10)
    ]


def fault(name, recorded, numbers):
    """Why these numbers may not stand beside, or replace, the recorded ones."""
    was, now = recorded["versions"], versions(name)
    if (found := changes(recorded["numbers"], numbers)) and not any(now[each] > was.get(each, 1) for each in now):
        return (
            f"The numbers of {name} have changed, so its stored jobs are stale: {'; '.join(found[:3])}. "
            "Raise VERSION in the file of models/ that changed, or LOOP_VERSION in platform/training/code_keys.py."
        )
    return None


def record(names, file=FILE):
    recorded = json.loads(file.read_text())
    for name in names:
        with TemporaryDirectory() as folder:
            numbers = measure(name, Path(folder))
        if name in recorded and (found := fault(name, recorded[name], numbers)):
            sys.exit(f"Nothing was recorded. {found}")
        rounded = {label: float(f"{value:.7g}") for label, value in numbers.items()}
        recorded[name] = {"versions": versions(name), "numbers": rounded}
    file.write_text(json.dumps(dict(sorted(recorded.items())), indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1:] or filter(can_measure, model_names()))
