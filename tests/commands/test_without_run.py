"""A model that needs no training is used by its name, and `score by=sentence` and `explain` find a planted break."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import sentence_fit as benchmark
import toy

import cohlab
from cohlab.models.loading import plugins
from cohlab.models.parts.ensemble import Ensemble
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.leaks import find_removal
from cohlab.platform.explanation.model_explanation import default_analysis
from cohlab.platform.explanation.transitions import mark_weak_transitions
from cohlab.platform.trained.compared_models import open_entries
from cohlab.platform.trained.sentence_fit import SentenceFit

# The score is the share of sentences whose first word is the last word of the sentence before, times `reward`.
CHAIN = """
from dataclasses import dataclass
import torch
from cohlab.models.config import option
from cohlab.models.parts.decoders import SearchConfig, exhaustive
from cohlab.models.base import Model

@dataclass(frozen=True, kw_only=True)
class ChainConfig(SearchConfig):
    reward: float = option(1.0, "of a link")

class Chain(Model):
    config_type = ChainConfig
    fitting = "none"

    def encode(self, batch):
        ends = batch.lengths.cumsum(0)
        return batch.by_document(batch.tokens[ends - batch.lengths]), batch.by_document(batch.tokens[ends - 2])

    def score(self, batch, encoded, orders):
        first, last = (words[:, None].expand_as(orders).gather(2, orders) for words in encoded)
        links = (first[..., 1:] == last[..., :-1]) & batch.mask[:, None, 1:]
        return self.config.reward * links.sum(2) / (batch.sizes[:, None] - 1).clamp(min=1)

    def order(self, batch, encoded):
        return exhaustive(batch, lambda orders: self.score(batch, encoded, orders), 5)
"""
WHOLE = ["Ants like bees.", "Bees like cats.", "Cats like dogs.", "Dogs like eels."]
BROKEN = ["Ants like bees.", "Bees like cats.", "Owls <b>like</b> dogs.", "Dogs like eels."]


@pytest.fixture(autouse=True)
def chain_model(tmp_path, monkeypatch, home):
    monkeypatch.chdir(tmp_path)
    Path("chain.py").write_text(CHAIN)
    write("texts.jsonl", [WHOLE, BROKEN])
    yield
    plugins.forget()
    assert not {"mlflow.db", "corpora", "runs"} & {path.name for path in home.glob("*")}


def write(name, texts):
    Path(name).write_text(
        "".join(json.dumps({"id": f"t{n}", "sentences": text}) + "\n" for n, text in enumerate(texts))
    )


def variant(addition):
    """Write the model with more lines in its class, and return the file's name."""
    Path("variant.py").write_text(CHAIN + "".join(f"\n    {line}" for line in addition.splitlines()) + "\n")
    return "variant.py"


def fits(scored):
    return [sentence.fit for sentence in scored.sentences]


def test_score_order_and_evaluate_take_a_model_and_any_of_its_fields(cli, cli_json):
    assert cli("score", "model=chain.py", "input=texts.jsonl", "model.reward=3")[:2] == (0, "t0\t3.0\nt1\t2.0\n")
    assert cohlab.order(model="chain.py", input=[WHOLE[::-1]])[0].sentences == WHOLE
    write("whole.jsonl", [WHOLE, WHOLE[1:]])
    result = cli_json("evaluate", "model=chain.py", "data=whole.jsonl", "data.leaks=keep")
    assert (result["run"], result["documents"], result["skipped"], result["metrics"]["tau"]) == (None, 2, 0, 1)


def test_graph_links_the_sentences_that_share_a_noun():
    text = ["A farmer met a doctor.", "The doctor called a pilot.", "A storm hit the coast."]
    assert fits(cohlab.load(model="graph", links="unweighted").score([text], by="sentence")[0]) == [None, 0.5, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score model=dcm", "dcm needs training, so run= is needed"),
        ("score model=stored", "run= is needed"),
        ("score model=chain.py model.rewards=1", "Did you mean 'model.reward'"),
        ("score model=chain.py model.reward=1,2", "several values"),
        ("evaluate model=chain.py", "Name the texts with data="),
        ("export model=chain.py to=folder", "run= is needed"),
    ],
)
def test_a_mistake_is_refused(cli, line, message):
    status, _, err = cli(*line.split())
    assert (status, message in err) == (2, True), err


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("def __init__(self, config, lexicon):\n    lexicon.embeddings", "uses word vectors"),
        ("def __init__(self, config, lexicon):\n    lexicon.vocabulary", "uses the vocabulary"),
        ("reads = classmethod(lambda cls, config: frozenset({'vectors'}))", "reads sentence vectors"),
        ("builds_on = classmethod(lambda cls, config: 'dcm')", "builds on a trained model"),
    ],
)
def test_a_model_that_needs_something_of_a_corpus_is_refused(addition, message):
    with pytest.raises(cohlab.UserError, match=message):
        cohlab.load(model=variant(addition))


def test_an_entry_of_compare_may_name_a_model_with_its_fields():
    (label, model), (other_label, _) = open_entries(["chain.py:model.reward=2", "lm:pretrained=some/folder"])
    assert (label, other_label) == ("chain.py reward=2", "lm pretrained=folder")
    assert model.predictor.score([WHOLE])[0].score == 2


def test_the_fits_show_a_planted_break(cli):
    status, out, _ = cli("score", "model=chain.py", "input=texts.jsonl", "by=sentence", "format=json")
    sentences = [{"text": text, "fit": fit} for text, fit in zip(BROKEN, [None, 1, 0, 1], strict=True)]
    assert (status, json.loads(out.splitlines()[1])) == (
        0,
        {"id": "t1", "score": pytest.approx(2 / 3), "sentences": sentences},
    )
    printed = cli("score", "model=chain.py", "input=texts.jsonl", "by=sentence")[1]
    assert "# t1\t0.6667\n-\tAnts like bees.\n1.0\tBees like cats.\n0.0\tOwls" in printed
    assert fits(cohlab.score(model="chain.py", input=[" ".join(WHOLE)], by="sentence")[0]) == [None, 1, 1, 1]


def test_blank_texts_and_sentences_have_no_fit():
    texts = ["", "One sentence.", [WHOLE[0], " ", WHOLE[1]]]
    blank, single, gapped = cohlab.load(model="chain.py").score(texts, by="sentence")
    assert (blank.score, fits(blank), single.score, fits(single)) == (None, [], None, [None])
    assert fits(gapped) == [None, None, 1]


def test_a_mean_over_sentences_gives_each_its_own_part_even_in_an_ensemble():
    scores_by_length = """judges_only_order = False
def score(self, batch, encoded, orders):
    return (batch.by_document(batch.lengths).sum(1) / batch.sizes)[:, None].expand(orders.shape[:2])"""
    predictor = cohlab.load(model=variant(scores_by_length))
    predictor.model = Ensemble([predictor.model] * 2)
    assert fits(predictor.score([["A very long one.", "Short.", "Two words."]], by="sentence")[0]) == [None, 2, 3]


def test_a_leak_is_not_read_but_its_sentence_is_returned():
    notice = "This report is preliminary and may change."
    predictor = cohlab.load(model="chain.py")
    predictor.featurizer.removal = find_removal([[notice, *text] for text in toy.texts(200, cues=False)], "toy")
    (scored,) = predictor.score([[notice, *WHOLE[:2], notice, WHOLE[2]]], by="sentence")
    assert (scored.sentences[0].text, fits(scored)) == (notice, [None, None, 1, None, 1])


@pytest.mark.parametrize("name", ["dcm", "context", "transformer"])
def test_a_fit_depends_neither_on_later_sentences_nor_on_its_position(name):
    predictor = cohlab.load(model="chain.py")
    predictor.model = toy.model(name).eval()
    predictor.featurizer = Featurizer(toy.SETTINGS, toy.VOCABULARY, toy.embeddings())
    (text,) = toy.texts(1, sizes=(6, 7))
    whole, start, end = map(fits, predictor.score([text, text[:3], text[2:]], by="sentence"))
    assert len(set(whole)) == 6
    assert whole[1:] == pytest.approx(start[1:] + end[1:], abs=1e-5)


@pytest.mark.parametrize("method", ["occlusion", "transitions"])
def test_explain_marks_the_planted_break(cli_json, method):
    result = cli_json("explain", "model=chain.py", "input=texts.jsonl", f"method={method}")
    weak = [(text["id"], each["text"]) for text in result["transitions"] for each in text["sentences"] if each["weak"]]
    assert weak == [("t1", BROKEN[2])]
    assert (result["documents"], len(result["texts"])) == (2, 2 if method == "occlusion" else 0)
    marked = re.findall(
        'weak&nbsp;0</span>&nbsp;<span class="after-break">(.*?)</span>', Path(result["page"]).read_text()
    )
    assert marked == ["Owls &lt;b&gt;like&lt;/b&gt; dogs."]


def test_transitions_alone_are_marked_in_a_text_of_any_length():
    result = cohlab.explain(model="chain.py", input=[["Ants like ants."] * 50 + ["Owls do not."]], method="transitions")
    assert result.to_frame().query("weak")["sentence"].tolist() == [50]


def test_words_are_not_weighed_by_default_for_a_pretrained_network_that_reads_whole_texts(monkeypatch):
    predictor = cohlab.load(model=variant("reads = classmethod(lambda cls, config: frozenset({'text'}))"))
    assert default_analysis(predictor) == "occlusion"
    monkeypatch.setattr(predictor.model, "downloads", lambda config: ["a/network"])
    assert default_analysis(predictor) == "transitions"


@pytest.mark.parametrize(
    ("values", "weak"), [(range(10), [0, 1]), ([5] * 10, []), ([0, 0, 0, 1, 2], [0, 1, 2]), ([2, 1], [1]), ([1], [])]
)
def test_the_lowest_fifth_is_weak_and_ties_go_together(values, weak):
    (text,) = mark_weak_transitions([("id", [SentenceFit("", value) for value in values])])
    assert [index for index, sentence in enumerate(text.sentences) if sentence.weak] == weak


def test_the_benchmark_finds_a_planted_intruder_and_no_signal_in_noise():
    passage = benchmark.with_intruder(" ".join(WHOLE), " ".join(BROKEN))
    found = benchmark.model_fits(cohlab.load(model="chain.py"), [passage])
    assert passage.breaks == [2]
    assert benchmark.auc(found, [passage.labels]) == benchmark.top_1(found, [passage.labels]) == 1
    assert benchmark.top_1([np.zeros(3)], [passage.labels]) == pytest.approx(1 / 3)
    noise = list(np.random.default_rng(0).random((100, 3)))
    _, low, high = benchmark.with_interval(benchmark.auc, noise, [passage.labels] * 100)
    assert 0.35 < low < 0.5 < high < 0.65
