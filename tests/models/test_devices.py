"""Every model on a stand-in for a GPU, and on CUDA if there is any: the CPU's numbers, and no waiting."""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import pytest
import tiny_networks
import torch
import toy

from cohlab.models.base import Lexicon
from cohlab.models.loading.registry import model_names, model_type
from cohlab.models.parts.devices import counted_cells, on_host, to_device
from cohlab.platform.corpus.text import parser
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing.contract import variants
from cohlab.platform.testing.stand_in import DEVICE, stand_in_gpu
from cohlab.platform.training.arithmetic import autocast
from cohlab.platform.training.learner import GradientLearner, Learner
from cohlab.platform.training.workers import WorkerGroup

CPU = torch.device("cpu")
NEURAL = [name for name in model_names() if model_type(name).fitting == "gradient"]
VARIANTS = [(name, each) for name in NEURAL for each in variants(name) if each]
DISTINCT = [(name, each) for name, each in VARIANTS if "encoder" not in each or name in ("cnn", "dcm")]
# These compute in NumPy. For each batch they fetch their fitted tables, or the orders that they are to score.
HOST_WAITS = {"entity_grid": 2, "graph": 1, "hmm": 5, "hmm_content": 10, "linear": 2, "stacked": 3}
# These join word pieces on the host, so they fetch the orders, and the library looks for padding in each call.
PRETRAINED = {"contrastive", "lm"}


@cache
def documents(parsed):
    if parsed and not find_spec(parser.MODEL):
        pytest.skip("needs spaCy's English model")
    return toy.documents((toy.stories if parsed else toy.texts)(12, sizes=(2, 7)), parsed)


def learner_of(name, changes, device):
    kind, config = model_type(name), toy.config(name, **tiny_networks.settings(name) | changes)
    base = toy.model("cbow") if kind.builds_on(config) else None
    torch.manual_seed(0)
    model, own = (
        kind(config, Lexicon(toy.VOCABULARY, toy.embeddings(), 12, base)),
        documents("parses" in kind.reads(config)),
    )
    return (GradientLearner if kind.fitting == "gradient" else Learner)(model, own, own[:0], 0, WorkerGroup(device))


@torch.no_grad()
def outputs(learner, device, waits):
    """Scores of some shuffles and of the predicted orders, and the waits before and within the search."""
    model, batch = learner.model.eval(), for_training(learner.train[:6], learner.reads, 0, 0)[0]
    waits.clear()
    batch = batch.to(device)
    encoded = model.encode(batch)
    scores = model.score(batch, encoded, batch.shuffles(0, 2))
    scoring = list(waits)
    orders = model.order(batch, encoded)
    searching = waits[len(scoring) :]
    return torch.cat([scores.cpu(), model.score(batch, encoded, orders[:, None]).cpu()], 1), scoring, searching


def own_waits(name, waits):
    """The waits, less those that a model on a pretrained network is known to have."""
    known = ("devices.py", "masking_utils.py", "contrastive.py") if name in PRETRAINED else ()
    return [wait for wait in waits if not any(f" at {file}:" in wait for file in known)]


def check(name, changes, device=DEVICE, watching=stand_in_gpu, tolerance=1e-4):
    if name in NEURAL:  # Adam would turn a rounding error into a whole step, and each device has its own dropout
        quiet = {"word_dropout": 0.0} if "word_dropout" in changes else {}
        changes = changes | {"optimizer": "sgd", "dropout": 0.0} | quiet
    plain = learner_of(name, changes, CPU)
    losses = plain.take_steps(range(2)) if name in NEURAL else plain.epoch(0)
    expected = outputs(plain, CPU, [])[0]
    with watching() as waits:
        learner = learner_of(name, changes, device)
        waits.clear()
        if name in NEURAL:
            found = learner.take_steps(range(2))
            assert own_waits(name, waits) == []
            torch.testing.assert_close(found.cpu(), losses, rtol=tolerance, atol=tolerance)
        else:
            learner.epoch(0)
        scores, scoring, searching = outputs(learner, device, waits)
    assert own_waits(name, searching) == []
    assert len(own_waits(name, scoring)) == (HOST_WAITS.get(name, 0) if device == DEVICE else 0), scoring
    torch.testing.assert_close(scores, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", model_names())
def test_no_step_and_no_search_waits(name):
    check(name, {})


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), DISTINCT, ids=str)
def test_nor_in_any_variant(name, changes):
    check(name, changes)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "adagrad"])
def test_nor_does_an_optimizer_or_a_dropout(optimizer):
    with stand_in_gpu() as waits:
        learner = learner_of("dcm", {"optimizer": optimizer, "dropout": 0.2, "word_dropout": 0.2}, DEVICE)
        waits.clear()
        losses = learner.take_steps(range(2))
        assert waits == []
        assert losses.cpu().isfinite().all()


@pytest.mark.cuda
@pytest.mark.parametrize("name", model_names())
def test_cuda_gives_the_numbers_of_the_cpu(name):
    @contextmanager
    def unwatched():
        yield []

    check(name, {}, torch.device("cuda"), unwatched, tolerance=2e-2)


def test_the_stand_in_notes_each_kind_of_wait():
    with stand_in_gpu() as waits:
        values = to_device(torch.tensor([2, 0, 1]), DEVICE)
        assert (on_host(values).tolist(), waits) == ([2, 0, 1], [])
        assert (values.max().item(), values.tolist()) == (2, [2, 0, 1])
        (
            values.nonzero(),
            values[values > 0],
            values[torch.tensor([0])],
            values.unique(),
            values.repeat_interleave(values),
        )
        torch.ones(2).to(DEVICE), torch.tensor([1], device=DEVICE)
        weights = torch.ones(3, device=DEVICE, requires_grad=True)
        torch.zeros(3, device=DEVICE).masked_scatter(values > 0, weights).sum().backward()
    assert Counter(each.split()[0] for each in waits) == {
        "_local_scalar_dense": 1,
        "_to_copy": 3,
        "nonzero": 1,
        "index": 2,
        "_unique2": 1,
        "repeat_interleave": 1,
        "masked_scatter_backward": 1,
    }
    assert all("test_devices.py" in each for each in waits)


def test_the_stand_in_refuses_mixed_devices_and_a_wrong_count():
    with stand_in_gpu():
        values = torch.arange(3, device=DEVICE)
        with pytest.raises(RuntimeError, match="same device"):
            values + torch.arange(3)
        with pytest.raises(RuntimeError, match="same device"):
            torch.arange(3)[values]
        with pytest.raises(RuntimeError, match="2 cells are true, not 3"):
            counted_cells(values > 0, 3)


def test_a_tensor_that_was_changed_on_the_device_is_fetched():
    with stand_in_gpu() as waits:
        assert on_host(to_device(torch.arange(3), DEVICE).add_(1)).tolist() == [1, 2, 3]
    assert len(waits) == 1


@pytest.mark.parametrize(("name", "changes"), [*((name, {}) for name in NEURAL), *VARIANTS], ids=str)
def test_in_bf16_the_loss_is_near_and_in_fp32(name, changes):
    model = toy.model(name, **tiny_networks.settings(name) | changes).eval()
    example = for_training(documents("parses" in model.reads(model.config)), model.reads(model.config), 0, 0)
    exact = model.loss(*example).total
    with autocast(CPU, "bf16"):
        rounded = model.loss(*example).total
    rounded.backward()
    assert rounded.dtype == torch.float32
    assert 0 < abs(rounded / exact - 1) < 0.02
