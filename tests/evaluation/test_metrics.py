from math import factorial

import numpy as np
import pyarrow as pa
import pytest
import torch
import toy
from scipy.stats import kendalltau

from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.parts.regression import Regressor
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.metrics import Results, ordering_columns
from cohlab.platform.evaluation.permutations import shuffles
from cohlab.platform.evaluation.report import PAPER_LENGTHS, intervals, report, weighted
from cohlab.platform.evaluation.tasks import evaluate

CPU = torch.device("cpu")


def columns(predicted, gold):
    found = ordering_columns(np.array([predicted]), np.array([gold]), np.array([len(gold)]))
    return {key: value[0] for key, value in found.items()}


def table(sizes, **given):
    count = len(sizes)
    plain = {"tau": [0.0] * count, "exact": [False] * count, "placed": [0] * count, "wins": [0] * count}
    return Results(pa.table({"sentences": sizes, "category": [""] * count, "pairs": [20] * count, **plain, **given}))


def test_orders_are_not_mistaken_for_ranks():
    assert columns([2, 0, 1], [0, 2, 1]) == {"tau": pytest.approx(1 / 3), "exact": False, "placed": 1}


def test_tau_equals_scipys():
    random = np.random.default_rng(0)
    for size in random.integers(2, 30, 200):
        predicted, gold = random.permutation(size), random.permutation(size)
        expected = kendalltau(np.argsort(predicted), np.argsort(gold)).statistic
        padded = [np.array([[*each, size, size + 1]]) for each in (predicted, gold)]
        assert ordering_columns(*padded, np.array([size]))["tau"][0] == pytest.approx(expected)


def test_position_accuracy_and_discrimination_are_pooled():
    results = table([2, 8], placed=[2, 0], wins=[1, 6], pairs=[1, 20], tau=[1.0, 0.0], exact=[True, False])
    assert results.metrics() == {"tau": 0.5, "pmr": 0.5, "position_accuracy": 0.2, "discrimination": 1 / 3}


@pytest.mark.parametrize("size", [2, 3, 4, 9, 40])
def test_shuffles_are_distinct_and_never_the_original(size):
    found = shuffles(size, seed=7)
    assert len({*map(tuple, found)}) == len(found) == min(20, factorial(size) - 1)
    assert all(sorted(each) == list(range(size)) != each for each in found)
    assert found == shuffles(size, seed=7)


class Constant(Regressor):
    def encode(self, batch):
        return torch.ones(len(batch.lengths))


class ByLength(Regressor):
    def encode(self, batch):
        return batch.lengths.float()


def test_a_constant_scorer_gets_chance_and_wins_no_pair():
    repeated = [["The same words."] * 2 + [f"Text {n}."] for n in range(500)]
    for texts in (toy.texts(500), repeated):
        scores = evaluate(Constant(Config(), None), toy.documents(texts), CPU).metrics()
        assert abs(scores["tau"]) < 0.1
        assert scores["discrimination"] == 0


@pytest.mark.parametrize("spoil", [torch.zeros_like, lambda order: order[:, 1:], lambda order: order + 1])
def test_an_order_that_is_no_permutation_gets_no_score(spoil):
    class Broken(ByLength):
        def order(self, batch, encoded):
            return spoil(super().order(batch, encoded))

    with pytest.raises(UserError, match="each of its sentences once"):
        evaluate(Broken(Config(), None), toy.documents(toy.texts(5)), CPU)


def test_a_corpus_own_permutations_are_used():
    record = Record("a", ["w1", "w1 w1 w1", "w1 w1"], "here", permutations=[[0, 2, 1], [1, 0, 2], [2, 1, 0]])
    documents = Featurizer(toy.SETTINGS, toy.VOCABULARY, toy.embeddings()).documents([record])
    results = evaluate(ByLength(Config(), None), documents, CPU)
    assert (results.column("wins")[0], results.column("pairs")[0]) == (2, 3)


def test_intervals_resample_documents_not_pairs():
    low, high = intervals(table([5] * 100, wins=[20, 0] * 50))["discrimination"]
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / 10, rel=0.1)


def test_weighting_gives_the_papers_own_figure():
    taus = [0.930, 0.815, 0.749, 0.697, 0.661, 0.634, 0.611, 0.587, 0.568]
    # Its lengths up to 10 alone would give .723. With about .51 for the longer abstracts, it is the published .714.
    results = table([*PAPER_LENGTHS, 10, 10, 11, 15], tau=[*taus, 0.568, 0.568, 0.56, 0.46])
    assert weighted(results)["tau"] == pytest.approx(0.714, abs=5e-4)
    assert weighted(table([*PAPER_LENGTHS], tau=taus)) is None
    assert weighted(table([2, 3])) is None


def test_report_groups_by_length_and_category():
    found = report(table([2, 2, 3], tau=[1.0, 0.0, -1.0], category=["cs", "math", "math"]))
    assert [(row["sentences"], row["tau"]) for row in found["by_length"]] == [(2, 0.5), (3, -1)]
    assert [(row["category"], row["documents"]) for row in found["by_category"]] == [("cs", 1), ("math", 2)]
