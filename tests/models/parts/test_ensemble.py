from itertools import permutations

import pytest
import torch

from cohlab.models.base import Lexicon
from cohlab.models.loading.registry import model_type
from cohlab.models.parts.ensemble import Ensemble
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing import toy


def joined(name, **changes):
    torch.manual_seed(0)
    lexicon = Lexicon(toy.VOCABULARY, toy.embeddings(), 12)
    model = Ensemble([model_type(name)(toy.config(name, **changes), lexicon) for _ in range(3)]).eval()
    batch, _ = for_training(toy.documents(toy.texts(12, sizes=(4, 5))), model.reads(model.config), 0, 0)
    return model, batch, model.encode(batch)


@pytest.mark.parametrize("name", ["context", "transformer", "first_next", "pairwise", "dcm"])
@torch.no_grad()
def test_the_order_has_the_best_mean_score(name):
    model, batch, encoded = joined(name, **({} if name == "context" else {"beam_width": 24, "exhaustive_up_to": 0}))
    every, order = torch.tensor(list(permutations(range(4)))).expand(12, -1, -1), model.order(batch, encoded)
    best = model.score(batch, encoded, every).amax(1)
    torch.testing.assert_close(model.score(batch, encoded, order[:, None])[:, 0], best, rtol=0, atol=1e-6)
    assert not torch.equal(order, model.members[0].order(batch, encoded[0]))


@torch.no_grad()
def test_members_that_search_otherwise_give_the_best_of_their_orders():
    model, batch, encoded = joined("fitness", base=None, search="none")
    own = torch.stack([each.order(batch, part) for each, part in zip(model.members, encoded, strict=True)], dim=1)
    chosen = model.score(batch, encoded, model.order(batch, encoded)[:, None])[:, 0]
    torch.testing.assert_close(chosen, model.score(batch, encoded, own).amax(1))
