"""The batched models against direct versions written from the papers, and the parts that the papers name."""

import direct
import pytest
import torch
import toy

from cohlab.models.parts.regression import even_targets
from cohlab.platform.evaluation.batches import for_training


def examples(count=40, sizes=(4, 8)):
    return for_training(toy.documents(toy.texts(count, sizes=sizes)), frozenset({"tokens"}), 0, 0)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("dcm", {"negatives": 3}),
        ("dcm", {"negatives": 3, "clique_size": 4, "filter_width": 6}),
        ("dcm", {"negatives": 3, "clique_size": 2, "similarity": False, "shared_filters": True}),
        ("cnn", {}),
        ("context", {"pooling": "last"}),
        ("context", {"pooling": "max"}),
        ("first_next", {}),
    ],
)
def test_loss_and_gradients_equal_the_direct_version(name, changes):
    model, (batch, gold) = toy.model(name, **changes), examples()
    ours, theirs = model.loss(batch, gold).total, direct.LOSSES[name](model, batch, gold)
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=0)
    weights = [each for key, each in model.named_parameters() if key != "marks"]
    for a, b in zip(torch.autograd.grad(ours, weights), torch.autograd.grad(theirs, weights), strict=True):
        torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-3)


@torch.no_grad()
def test_narrow_beam_equals_a_plain_python_beam():
    model, (batch, _) = toy.model("pairwise", beam_width=3, exhaustive_up_to=0), examples()
    scores = -torch.rand_like(model.encode(batch)) * (1 - torch.eye(len(batch.places)))
    for order, pairs, size in zip(model.order(batch, scores), scores, batch.sizes, strict=True):
        assert order[:size].tolist() == direct.python_beam(pairs[:size, :size].tolist(), 3)


@pytest.mark.parametrize(
    ("size", "changes", "cliques"),
    [
        (6, {}, 4),
        (2, {}, 1),
        (6, {"boundary_padding": True}, 6),
        (6, {"clique_size": 2, "boundary_padding": True}, 7),
    ],
)
def test_number_of_true_cliques(size, changes, cliques):
    _, positive, _ = toy.model("dcm", **changes).examples(*examples(1, (size, size + 1)))
    assert positive.sum() == cliques


@pytest.mark.parametrize("padding", [False, True])
def test_no_true_clique_is_a_negative(padding):
    model = toy.model("dcm", boundary_padding=padding, negatives=50)
    for cliques, positive, negative in zip(*model.examples(*examples(20, (2, 6))), strict=True):
        assert negative.any()
        assert not {*map(tuple, cliques[positive].tolist())} & {*map(tuple, cliques[negative].tolist())}


@pytest.mark.parametrize(("pairs", "positives", "negatives"), [("adjacent", 4, 4), ("all", 10, 10), ("random", 4, 5)])
def test_kinds_of_training_pair(pairs, positives, negatives):
    batch, gold = examples(1, (5, 6))
    positive, negative = toy.model("pairwise", pairs=pairs).examples(batch, gold)
    assert (positive.sum(), negative.sum(), (positive & negative).sum()) == (positives, negatives, 0)
    assert positive[0, gold[0, :-1], gold[0, 1:]].all()


def test_regression_targets_are_evenly_spaced():
    assert even_targets(examples(1, (5, 6))[0]).tolist() == [[-1, -0.5, 0, 0.5, 1]]


def test_linear_solves_the_ridge_problem():
    model, (batch, gold) = toy.model("linear"), examples()
    model.fit(lambda: iter([(batch, gold)]))
    residuals = model.encode(batch) - even_targets(batch).gather(1, gold.argsort(1))[batch.mask]
    gradient = model.features(batch).T @ residuals.numpy()
    gradient[:-1] += model.config.penalty * model.weight[:-1].numpy()
    assert abs(gradient).max() < 1e-3
    assert model.weight.abs().max() > 0.1
