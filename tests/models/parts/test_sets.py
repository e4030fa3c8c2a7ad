"""The parts of `transformer` and `fitness`, each against a plain restatement."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.stats import kendalltau

from cohlab.models.base import Lexicon
from cohlab.models.errors import UserError
from cohlab.models.fitness import disturbed
from cohlab.models.loading.registry import model_type
from cohlab.models.parts.evolution import EvolutionConfig, agreement, cross, evolve, mutate
from cohlab.models.parts.links import MOST_PARTNERS, mentions
from cohlab.models.parts.pairs import Pairs
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.testing import toy


def batch_of(texts, step=0):
    return for_training(toy.documents(texts), frozenset({"tokens", "text", "vectors"}), 0, step)


@pytest.mark.parametrize("name", ["transformer", "fitness"])
@torch.no_grad()
def test_a_score_does_not_depend_on_the_shuffle_that_the_model_gets(name):
    model, texts = toy.model(name).eval(), toy.texts(8, sizes=(3, 8))
    (first, gold), (second, other) = batch_of(texts), batch_of(texts, step=1)
    assert not torch.equal(gold, other)
    scores = [model.score(b, model.encode(b), g[:, None]) for b, g in ((first, gold), (second, other))]
    torch.testing.assert_close(*scores)


@torch.no_grad()
def test_the_pointer_is_a_distribution_over_orders():
    model, (batch, _) = toy.model("transformer").eval(), batch_of(toy.texts(3, sizes=(4, 5)))
    orders = torch.tensor(list(permutations(range(4)))).expand(3, -1, -1)
    likelihoods = model.pointer.likelihood(batch, model.encode(batch).cues, orders)
    torch.testing.assert_close(likelihoods.exp().sum(1), torch.ones(3))


@pytest.mark.parametrize("head", ["pointer", "pairwise"])
@torch.no_grad()
def test_a_full_beam_finds_the_best_score(head):
    batch, _ = batch_of(toy.texts(10, sizes=(2, 6)))
    beam, every = (
        toy.model("transformer", head=head, **each) for each in ({"beam_width": 120}, {"exhaustive_up_to": 5})
    )
    encoded = beam.encode(batch)
    assert torch.equal(beam.order(batch, encoded), every.order(batch, encoded))


def test_mentions_pair_the_first_uses_of_a_stem_within_a_document():
    random = np.random.default_rng(0)
    sentence = np.sort(random.integers(40, size=400))
    document, stems = sentence // 16, random.integers(6, size=400) * random.integers(3, size=400)
    firsts = {}
    for at in np.flatnonzero(stems):
        firsts.setdefault((document[at], stems[at]), {}).setdefault(sentence[at], at)
    rare = [each for each in firsts.values() if len(each) <= MOST_PARTNERS]
    assert 0 < len(rare) < len(firsts)
    at, _, first, second = mentions(stems, sentence, document)
    expected = [pair for each in rare for pair in permutations(each.values(), 2)]
    assert Counter(zip(at[first], at[second], strict=True)) == Counter(expected)


@torch.no_grad()
def test_words_outside_the_vocabulary_link_sentences():
    batch, gold = batch_of([["We built FooNet.", "Rain fell.", "FooNet wins, again."]])
    pairs = Pairs.of(batch)
    linked = pairs.by_document(toy.model("transformer").links(batch, pairs).any(1))[0]
    assert linked[gold[0]][:, gold[0]].nonzero().tolist() == [[0, 2], [2, 0]]


def test_agreement_is_kendalls_tau():
    batch, gold = batch_of(toy.texts(6, sizes=(2, 8)))
    orders = disturbed(batch, gold, 5)
    for row, size in enumerate(batch.sizes.tolist()):
        expected = [kendalltau(each[:size].argsort(), gold[row, :size].argsort()).statistic for each in orders[row]]
        assert agreement(batch, orders, gold)[row].tolist() == pytest.approx(expected, abs=1e-6)


def test_mutations_are_the_swaps_moves_and_reversals_within_reach():
    batch, _ = batch_of([*toy.texts(1, sizes=(5, 6)), *toy.texts(1, sizes=(7, 8))])
    changed = mutate(batch, batch.places.expand(2, 1000, -1), batch.random(0, 1000, 3), reach=3)
    expected, line = set(), list(range(7))
    for low in range(5):
        for high in range(low + 1, min(low + 4, 5)):
            span = line[low : high + 1]
            ways = [span[-1], *span[1:-1], span[0]], span[1:] + span[:1], span[-1:] + span[:-1], span[::-1]
            expected |= {(*line[:low], *way, *line[high + 1 :]) for way in ways}
    assert set(map(tuple, changed[0].tolist())) == expected


def test_a_child_keeps_the_precedences_that_its_parents_share():
    batch, _ = batch_of(toy.texts(20, sizes=(2, 8)))
    mother, father = batch.shuffles(0, 5), batch.shuffles(1, 5)
    places = [each.argsort(dim=2) for each in (mother, father, cross(mother, father))]
    in_mother, in_father, in_child = (each[..., None] < each[..., None, :] for each in places)
    assert in_child[in_mother & in_father].all()


@pytest.mark.parametrize("search", ["genetic", "greedy"])
def test_a_search_climbs_to_the_top_of_a_true_fitness_one_batch_a_generation(search):
    (batch, gold), sizes = batch_of(toy.texts(20, sizes=(2, 8))), []

    def fitness(orders):
        sizes.append(orders.shape[1])
        return agreement(batch, orders, gold)

    found = evolve(batch, batch.shuffles(0, 1)[:, 0], fitness, EvolutionConfig(search=search, generations=25))
    assert torch.equal(found, gold)
    assert sizes == [1] + [16] * 25


@torch.no_grad()
def test_fitness_starts_from_its_bases_order():
    base, (batch, _) = toy.model("context").eval(), batch_of(toy.texts(10, sizes=(4, 8)))
    lexicon = Lexicon(toy.VOCABULARY, toy.embeddings(), 12, base)
    orders = {}
    for search in ("none", "genetic"):
        model = model_type("fitness")(toy.config("fitness", search=search, loyalty=0), lexicon).eval()
        orders[search] = model.order(batch, model.encode(batch))
    assert torch.equal(orders["none"], base.order(batch, base.encode(batch)))
    assert not torch.equal(orders["none"], orders["genetic"])


def test_a_pretrained_encoder_is_fine_tuned_at_its_own_rate(tmp_path, toy_corpus, home):
    transformers = pytest.importorskip("transformers")
    from cohlab.platform.training import outcomes
    from cohlab.platform.training.workers import WorkerGroup

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *toy.VOCABULARY]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path)
    for rate in (0.0, 0.01):
        job = toy.job("transformer", toy_corpus, pretrained=str(tmp_path), pretrained_rate=rate)
        learner, first = outcomes.build_loop(job, WorkerGroup()).learners[0], job.build().state_dict()
        learner.step(1)
        moved = {key.split(".")[0] for key, each in learner.model.state_dict().items() if not each.equal(first[key])}
        assert ("encoder" in moved, "enter" in moved) == (rate > 0, True)
    with pytest.raises(UserError, match="is no Hugging Face model"):
        toy.model("transformer", pretrained=str(toy_corpus))
