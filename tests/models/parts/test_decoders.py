from itertools import permutations

import pytest
import torch
import toy

from cohlab.models.parts import decoders
from cohlab.platform.evaluation.batches import for_training

SEARCHERS = [
    ("pairwise", {"summing": "all"}),
    ("pairwise", {"summing": "adjacent"}),
    ("first_next", {}),
    *(("dcm", {"clique_size": size, "boundary_padding": pad}) for size in (2, 3, 4, 5) for pad in (False, True)),
]


def batch_of(texts):
    return for_training(toy.documents(texts), frozenset({"tokens"}), 0, 0)[0]


@pytest.mark.parametrize(("name", "changes"), SEARCHERS)
@torch.no_grad()
def test_a_wide_beam_equals_exhaustive_search(name, changes):
    batch = batch_of(toy.texts(25, sizes=(1, 6)))
    found = {}
    for width, limit in ((120, 0), (1, 5), (1, 0)):
        model = toy.model(name, beam_width=width, exhaustive_up_to=limit, **changes).eval()
        for each in model.parameters():
            each.normal_(0, 0.4)
        encoded = model.encode(batch)
        found[width, limit] = model.score(batch, encoded, model.order(batch, encoded)[:, None])
    torch.testing.assert_close(found[120, 0], found[1, 5], rtol=0, atol=1e-5)
    assert (found[1, 0] < found[1, 5] - 1e-4).any(), "greedy search should miss some"


def test_exhaustive_search_finds_a_planted_order():
    batch = batch_of(toy.texts(1, sizes=(4, 5)))
    for planted in permutations(range(4)):
        found = decoders.exhaustive(batch, lambda orders, p=planted: (orders == torch.tensor(p)).sum(2), 5)
        assert tuple(found[0].tolist()) == planted


@pytest.mark.parametrize("summing", ["adjacent", "all"])
@pytest.mark.parametrize("limit", [0, 5])
def test_a_cycle_of_pair_scores_gives_a_full_order(summing, limit):
    batch = batch_of(toy.texts(1, sizes=(3, 4)))
    cycle = torch.tensor([[[0.0, -0.1, -9], [-9, 0, -0.1], [-0.1, -9, 0]]])
    order = toy.model("pairwise", summing=summing, exhaustive_up_to=limit).order(batch, cycle)
    assert order[0].tolist() in ([0, 1, 2], [1, 2, 0], [2, 0, 1])


@pytest.mark.parametrize("value", [float("nan"), -float("inf"), 0.0])
def test_useless_scores_still_give_permutations(value):
    batch = batch_of(toy.texts(9, sizes=(1, 8)))
    orders = decoders.beam_search(batch, lambda beams: torch.full(beams.free.shape, value), 3)
    assert (orders.sort().values == batch.places).all()
