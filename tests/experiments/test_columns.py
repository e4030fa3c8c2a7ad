"""The statistics of the main table's columns, and the documents that they cover."""

import numpy as np
import pyarrow as pa
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.experiments.columns import NOT_COMPARED, SystemResults, column
from cohlab.platform.experiments.shared_documents import SharedDocuments

DOCUMENTS = 300


def system(name, gain=0.0, seeds=5, draw=0, **more):
    """Return a system whose taus are the documents' own, plus the `gain` and the noise of each seed."""
    difficulty = np.random.default_rng(0).uniform(0.2, 0.6, DOCUMENTS)
    random = np.random.default_rng([draw, *name.encode()])
    taus = [difficulty + gain + random.normal(0, 0.01) + random.normal(0, 0.1, DOCUMENTS) for _ in range(seeds)]
    return SystemResults(name, [Results(pa.table({"tau": tau})) for tau in taus], **more)


def tau_column(*systems):
    return column(systems, "base", "toy", "tau", within=0.01)


def test_planted_differences_are_found_with_their_signs():
    better, base, worse = tau_column(system("better", 0.1), system("base"), system("worse", -0.1))
    assert (better.verdict, base.verdict, worse.verdict) == ("helps", "baseline", "hurts")
    assert better.delta == pytest.approx(better.mean - base.mean)
    assert better.ci[0] < 0.1 < better.ci[1]
    assert (base.mean, base.std) == pytest.approx((np.mean(base.seeds), np.std(base.seeds, ddof=1)))


def test_a_column_of_equal_systems_rarely_has_a_dagger():
    columns = [tau_column(*(system(name, draw=draw) for name in ("base", *"abcd"))) for draw in range(60)]
    assert sum(any(cell.is_significant for cell in cells) for cells in columns) <= 5


def test_a_failed_system_keeps_its_place_and_counts_in_the_correction():
    _, alone = tau_column(system("base"), system("new", 0.05))
    _, corrected, failed = tau_column(system("base"), system("new", 0.05), SystemResults("bad", [], "it diverged"))
    assert corrected.p == pytest.approx(2 * alone.p)
    assert np.ptp(corrected.ci) > np.ptp(alone.ci)
    assert (failed.mean, failed.verdict, failed.error) == (None, "failed", "it diverged")


def test_without_the_baseline_the_others_keep_their_scores():
    _, other = tau_column(SystemResults("base", [], "it diverged"), system("new"))
    assert (other.verdict, other.delta, len(other.seeds)) == (NOT_COMPARED, None, 5)


def test_predictions_are_one_model_and_fill_only_their_metrics():
    predicted = system("other", 0.1, seeds=1, is_one_model=True)
    _, cell = tau_column(system("base"), predicted)
    assert (cell.verdict, cell.std) == ("higher", None)
    assert column([predicted], "base", "toy", "discrimination", within=0.01) == []


def test_documents_that_one_system_has_seen_are_left_out_for_all():
    documents = SharedDocuments(list("abcd"), [list("abcd"), list("acd")])
    results = Results(pa.table({"id": list("abcd"), "tau": [0.0, 1.0, 0.0, 0.0]}))
    assert (documents.left_out, documents.of(results).value("tau")) == (1, 0)
    with pytest.raises(UserError, match="at least 2 test documents"):
        SharedDocuments(list("abcd"), [list("ab"), list("bc")])
    with pytest.raises(UserError, match="unique id"):
        SharedDocuments(list("aabc"), [list("abc")])
