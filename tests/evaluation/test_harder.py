from math import ceil, factorial

import pytest
import torch
import toy

from cohlab.models.config import Config
from cohlab.models.parts.regression import Regressor
from cohlab.platform.evaluation.harder_tests import TESTS, evaluate_harder
from cohlab.platform.evaluation.permutations import block_shuffles, swaps
from cohlab.platform.evaluation.report import report
from cohlab.platform.evaluation.tasks import evaluate

CPU = torch.device("cpu")


class ByLength(Regressor):
    """Puts shorter sentences first."""

    encodings = 0

    def encode(self, batch):
        self.encodings += 1
        return batch.lengths.float()


def by_length():
    return ByLength(Config(), toy.Lexicon([], toy.embeddings()))


def harder(*lengths):
    texts = [[" ".join([f"w{n % 20}"] * count) for n, count in enumerate(each)] for each in lengths]
    return {row["test"]: row for row in report(evaluate_harder(by_length(), toy.documents(texts), CPU))["harder"]}


@pytest.mark.parametrize("block", [2, 3, 5])
@pytest.mark.parametrize("size", [2, 3, 5, 6, 11, 40])
def test_blocks_stay_whole(size, block):
    found = block_shuffles(size, block, seed=3)
    assert len({*map(tuple, found)}) == len(found) == min(20, factorial(ceil(size / block)) - 1)
    for order in found:
        assert sorted(order) == list(range(size)) != order
        assert all(order[order.index(each - 1) + 1] == each for each in range(size) if each % block)


def test_swaps_exchange_one_pair_of_neighbours():
    assert swaps(4, 0) == [[1, 0, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]]
    assert (swaps(4, 0, margin=1), swaps(3, 0, margin=1)) == ([[0, 2, 1, 3]], [])
    many = swaps(60, 5)
    assert len({*map(tuple, many)}) == 20
    assert many == swaps(60, 5) != swaps(60, 6)
    assert all(sum(abs(place - each) for place, each in enumerate(order)) == 2 for order in many)


def test_accuracies_and_counts_are_those_worked_out_on_paper():
    rows = harder([1, 3, 2, 4], [2, 1], [1, 2, 3])
    counts = {test: (row["accuracy"], row["pairs"], row["documents"], row["too_short"]) for test, row in rows.items()}
    assert counts == {
        "blocks_2": (1.0, 2, 2, 1),
        "blocks_3": (1.0, 1, 1, 2),
        "blocks_4": (None, 0, 0, 3),
        "blocks_5": (None, 0, 0, 3),
        "swap": (4 / 6, 6, 3, 0),
        "inner_swap": (0.0, 1, 1, 2),
    }
    assert rows["blocks_5"]["interval"] is None


def test_a_tie_is_no_win():
    assert {row["accuracy"] for row in harder([2] * 7).values()} == {0.0}


def test_exchanging_equal_sentences_makes_no_rival():
    results = evaluate_harder(by_length(), toy.documents([["w1", "w1", "w1 w2"]]), CPU)
    assert (results.column("swap_wins")[0], results.column("swap_pairs")[0]) == (1, 1)


def test_intervals_resample_the_documents_that_take_the_test():
    low, high = harder(*[range(1, 9), range(8, 0, -1), [1, 2], [1, 2]] * 50)["inner_swap"]["interval"]
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / 10, rel=0.1)


def test_the_other_results_are_unchanged_and_nothing_is_encoded_twice():
    documents, plain, model = toy.documents(toy.texts(40, sizes=(2, 9))), by_length(), by_length()
    before, after = report(evaluate(plain, documents, CPU)), report(evaluate_harder(model, documents, CPU))
    assert [row["test"] for row in after.pop("harder")] == list(TESTS)
    assert (after, model.encodings) == (before, plain.encodings)
