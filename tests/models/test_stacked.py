"""The parts of `stacked`, and DCM's other negatives, against direct versions."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import toy
from scipy import sparse

from cohlab.models.parts.cues import Text, rarities
from cohlab.models.stacked import ridge
from cohlab.platform.evaluation.batches import for_training


def examples(texts):
    return for_training(toy.documents(texts), frozenset({"text", "vectors"}), 0, 0)


def chains(count, seed):
    """Nothing tells a place but that each sentence takes up the name that the last one brought in."""
    random = np.random.default_rng(seed)
    names = [["".join(random.choice(list("bcdfghklmnprtv"), 5)) for _ in range(7)] for _ in range(count)]
    return [[f"The {old} met a {new}." for old, new in pairwise(each)] for each in names]


def fitted(texts, **changes):
    model = toy.model("stacked", **changes)
    halves = [examples(texts[::2]), examples(texts[1::2])]
    model.fit(lambda: iter(halves))
    return model


def test_ridge_with_groups_equals_the_closed_form_on_centred_rows():
    random = np.random.default_rng(0)
    features, targets, groups = random.normal(size=(30, 6)), random.normal(size=(30, 2)), np.arange(30) // 5
    centred = features - features.reshape(6, 5, 6).mean(1).repeat(5, axis=0)
    expected = np.linalg.solve(centred.T @ centred + 2 * np.eye(6), centred.T @ targets)
    assert ridge(sparse.csr_array(features), targets, 2.0, groups) == pytest.approx(expected, abs=1e-3)


def test_links_stay_within_a_document():
    batch, _ = examples([["A wing broke.", "Both wings fell."], ["The wing held.", "It flew."], *chains(9, 0)])
    text = Text(batch)
    links = text.links(rarities([text]))
    assert sorted((a, b) for a, b in zip(links.first, links.second, strict=True) if min(a, b) < 4) == [(0, 1), (1, 0)]


@pytest.mark.parametrize(("links", "least", "most"), [(True, 0.95, 1), (False, 0, 0.7)])
def test_the_surroundings_of_shared_words_give_the_direction(links, least, most):
    model, (batch, gold) = fitted(chains(40, 0), links=links, ends=False, beam_width=64), examples(chains(30, 1))
    assert least <= (model.order(batch, model.encode(batch)) == gold).all(1).float().mean() <= most


def test_a_full_beam_finds_the_best_score_and_a_batch_equals_its_documents():
    texts = toy.texts(12, seed=3, sizes=(2, 6))
    model, (batch, _) = toy.model("stacked", beam_width=120, sentence_vectors=True), examples(texts)
    for each in (model.placing, model.linking, model.ranking):
        each.normal_()
    model.rarity.fill_(5)
    exhaustive = toy.model("stacked", exhaustive_up_to=5, sentence_vectors=True)
    exhaustive.load_state_dict(model.state_dict())
    orders = model.order(batch, model.encode(batch))
    assert orders.tolist() == exhaustive.order(batch, model.encode(batch)).tolist()
    first, _ = examples(texts[:1])
    alone = model.score(first, model.encode(first), orders[:1, None, : len(texts[0])])
    torch.testing.assert_close(alone, model.score(batch, model.encode(batch), orders[:, None])[:1], atol=1e-5, rtol=0)


@pytest.mark.parametrize("padding", [False, True])
def test_dcm_replaces_one_sentence_or_swaps_two(padding):
    model = toy.model("dcm", negative_sampling="replace", boundary_padding=padding)
    cliques, _, negative = model.examples(*examples(toy.texts(10, sizes=(4, 8))))
    pairs = zip(cliques[:, :1].expand_as(cliques)[negative].tolist(), cliques[negative].tolist(), strict=True)
    changes = {(sum(a != b for a, b in zip(*each, strict=True)), len(set(each[1]) - set(each[0]))) for each in pairs}
    assert changes == {(1, 1), (2, 0)}


def test_dcm_nearby_shuffles_move_no_sentence_far():
    batch, gold = examples([*chains(3, 0), [f"Sentence {n}." for n in range(30)]])
    orders = toy.model("dcm", negative_sampling="nearby", clique_size=2).shuffles(batch, gold)
    assert (orders.argsort(2) - gold.argsort(1)[:, None]).abs().max() == 3
