"""The papers' files, and the arithmetic of the table."""

import re
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.report import PAPER_LENGTHS, PAPER_STRATA
from cohlab.platform.experiments.entries import TUNE_KEYS
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.experiments.published_paper import FOLDER, PaperCorpus, PublishedPaper
from cohlab.platform.experiments.published_table import ComparedScore
from cohlab.platform.runtime import runtime


def results(taus, sizes=None):
    return Results(pa.table({"tau": taus, "sentences": [5] * len(taus) if sizes is None else sizes}))


@pytest.mark.parametrize(("name", "count"), [("dcm", 9), ("context", 7)])
def test_a_papers_file_is_an_experiment_whose_first_rows_have_every_score(name, count):
    file = ExperimentFile.read(str(FOLDER / f"{name}.yaml"))
    systems = list(file.systems.values())
    assert list(PublishedPaper.named(name).labels) == [system.name for system in systems[:count]]
    for system in systems[:count]:
        metrics_by_corpus = {corpus: list(scores) for corpus, scores in system.published.items()}
        assert metrics_by_corpus == dict.fromkeys(file.corpora, file.metrics)
    assert not any(system.published for system in systems[count:])


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("name", ["dcm", "context"])
def test_every_row_has_valid_keys_at_each_size(name, size):
    paper = PublishedPaper.named(name)
    corpus = PaperCorpus("mine", {"source": "lee"}, next(iter(paper.test_documents)), None, None)
    file = ExperimentFile.of(paper.as_experiment(ReproductionSettings(paper=name, size=size), [corpus]))
    for system in file.systems.values():
        model = system.keys["model"]
        runtime.model_config(model, runtime.typed_fields(model, TUNE_KEYS.request(system.keys)))
        assert list(system.published) == (["mine"] if system.name in paper.labels else [])
        assert (system.keys.get("preset") == "paper") == (size == "paper" and system.name in paper.labels)


def test_one_seed_gets_the_t_interval_of_its_documents():
    taus = np.linspace(0, 1, 50)
    score = ComparedScore.of([results(taus)], "tau", 0.4, weigh=False)
    assert score.ci == pytest.approx(list(stats.ttest_1samp(taus, 0).confidence_interval()))
    assert score.difference == pytest.approx(taus.mean() - 0.4)


@pytest.mark.parametrize(
    ("published", "verdict"), [(0.4, "higher"), (0.6, "lower"), (0.503, "negligible"), (0.506, "cannot tell")]
)
def test_the_difference_from_the_paper_has_an_interval_and_a_verdict(published, verdict):
    taus = np.linspace(0, 1, 8000)
    alone, one_of_nine = (
        ComparedScore.of([results(taus)] * 2, "tau", published, False, comparisons=count) for count in (1, 9)
    )
    assert np.ptp(one_of_nine.ci) == pytest.approx(np.ptp(alone.ci) * 2.773 / 1.96, rel=0.01)
    assert one_of_nine.difference_ci == pytest.approx(np.subtract(one_of_nine.ci, published))
    assert alone.verdict == verdict


def test_seeds_that_disagree_widen_the_interval_up_to_the_metrics_bound():
    taus = np.random.default_rng(0).uniform(0.6, 0.8, 50)
    alike, apart = (
        ComparedScore.of([results(taus - gap), results(taus + gap)], "tau", None, False) for gap in (0, 0.1)
    )
    assert apart.ours == pytest.approx(alike.ours)
    assert apart.ci[0] < alike.ci[0] - 0.5
    assert (apart.ci[1], apart.difference) == (1, None)


def test_a_model_as_good_as_the_papers_at_every_length_gains_nothing_by_weighting():
    paper = PublishedPaper.named("context")
    assert sum(PAPER_STRATA.values()) == paper.test_documents["arxiv"]
    curve = paper.by_length["tau"]
    long_tau = 0.52  # for 11 or more sentences; with the published curve, this gives the published 0.714

    def scored(sizes):
        return results([curve.get(size, long_tau) for size in sizes], sizes)

    papers_sizes = np.repeat(list(PAPER_STRATA), list(PAPER_STRATA.values()))
    on_the_papers_corpus = ComparedScore.of([scored(papers_sizes)], "tau", 0.714, False)
    on_longer_documents = ComparedScore.of([scored([*curve, *[10] * 30, 11, 14, 25])], "tau", 0.714, weigh=True)
    assert on_longer_documents.ours < 0.6
    assert on_longer_documents.weighted == pytest.approx(on_the_papers_corpus.ours)
    assert on_longer_documents.difference == pytest.approx(0, abs=1e-3)


def test_scores_are_not_weighted_without_long_documents():
    sizes = list(PAPER_LENGTHS)
    assert ComparedScore.of([results([0.5] * len(sizes), sizes)], "tau", 0.714, weigh=True).weighted is None


def test_a_corpus_of_the_papers_size_is_not_yet_the_papers():
    def mismatch(paper, name, sizes, permutations=None):
        test = SimpleNamespace(sizes=np.array(sizes), column=lambda _: pa.array([permutations]))
        corpus = SimpleNamespace(name=name, manifest={"documents": {"test": len(sizes)}}, split=lambda _: test)
        return PublishedPaper.named(paper).mismatch(corpus)

    assert mismatch("dcm", "accidents", [2] * 100, [[1, 0]]) is None
    assert "lacks the published permutations" in mismatch("dcm", "accidents", [2] * 100)
    sizes = np.repeat([*PAPER_LENGTHS, 11], [*PAPER_LENGTHS.values(), 4737])
    assert mismatch("context", "abstracts", sizes) is None
    assert "numbers of sentences" in mismatch("context", "arxiv", sizes + 1)


@pytest.mark.parametrize(
    ("sentence", "removed"),
    [
        ("This is preliminary information, subject to change, and may contain errors.", True),
        ("Any errors in this report will be corrected when the final report has been completed.", True),
        ("BC-Atlantis-Quake, 1st Ld|Quake Shakes Island", True),
        ("BC-News-Summary 2-18", True),
        ("According to preliminary information, the airplane landed.", False),
        ("ATLANTIS (AP) A quake shook the island.", False),
    ],
)
def test_giveaways(sentence, removed):
    assert bool(re.search(PublishedPaper.named("dcm").giveaways, sentence)) == removed
