"""On the toy task the right explanation is known: one word of each sentence tells its place."""

import json
import os
import shutil
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.platform.corpus.records import Record
from cohlab.platform.execution.resources import Resources
from cohlab.platform.explanation import aggregates, model_explanation, page
from cohlab.platform.explanation.probe import Copy, Probe, expected_places, temperature
from cohlab.platform.explanation.texts import explain_text
from cohlab.platform.explanation.words import removal_shifts, removing
from cohlab.platform.runtime.final_model import train_final_model
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.predictor import Predictor, save_predictor

# It reads text and is not trained. A sentence's number is its place, unless the text says to count down.
COUNTING = """
import re, torch
from cohlab.models.config import Config
from cohlab.models.parts.regression import Regressor

class Counting(Regressor):
    config_type, fitting = Config, "none"
    reads = classmethod(lambda cls, config: frozenset({"text"}))

    def encode(self, batch):
        numbers = torch.tensor([float(sum(map(int, re.findall(r"[0-9]+", each)))) for each in batch.text])
        down = batch.by_document(torch.tensor(["down" in each for each in batch.text])).any(1)
        return numbers * (1 - 2 * down.repeat_interleave(batch.sizes).float())
"""
HOSTILE = [
    "First <script>document.title='hit'</script> w1 &amp; {{7*7}}.",
    'Second "><img src=x onerror=alert(1)> w2 </table><!-- é 猫.',
]


def sampled(texts, most=100):
    return model_explanation.sample((Record(str(n), each, f"text {n}") for n, each in enumerate(texts)), most)


@pytest.fixture(scope="module")
def trained(toy_corpus, tmp_path_factory):
    @cache
    def predictor(name, **changes):
        folder = tmp_path_factory.mktemp("model")
        if name == "counting":
            (folder / "counting.py").write_text(COUNTING)
            name = str(folder / "counting.py")
        job = toy.job(name, toy_corpus, **changes)
        assert toy.complete(job, Resources(), []).error is None
        save_predictor(job, folder / "saved")
        return Predictor(folder / "saved")

    yield predictor
    plugins.forget()


@pytest.mark.parametrize(
    ("name", "changes"), [("context", {}), ("dcm", {}), ("linear", {}), ("cnn", {"encoder": "precomputed"})]
)
def test_removing_the_highest_ranked_words_moves_a_sentence_more_than_random_ones(trained, name, changes):
    found = model_explanation.explain(trained(name, **changes), sampled(toy.texts(16, seed=9, sizes=(4, 6))))
    assert found.faithfulness["top"] > 1.4 * found.faithfulness["random"] > 0
    assert found.faithfulness["interval"][0] > 0
    assert found.cues["earlier"][0]["word"] == "first"
    assert found.cues["earlier"][0]["given_place"] == 0
    assert {row["word"] for row in found.cues["later"][:3]} & {"fourth", "fifth"}


def test_a_false_ranking_fails_that_test(trained):
    probe, shifts = Probe(trained("linear")), []
    for sentences in toy.texts(16, seed=9, sizes=(4, 6)):
        found = explain_text(probe, "", sentences)
        upside_down = [[1 / (1e-6 + abs(word.effect)) for word in each.words] for each in found.sentences]
        shifts += removal_shifts(probe, Copy.of(sentences), found.order, upside_down).tolist()
    assert sum(top - random for top, random in shifts) < 0


@pytest.mark.parametrize("method", ["occlusion", "shapley"])
def test_only_the_words_that_a_model_reads_have_an_effect(trained, method):
    found = explain_text(Probe(trained("counting")), "", ["We say 1.", "Then, 9 at last!", "And (5) too."], method)
    assert found.order == [0, 2, 1]
    effects = {word.word: word.effect for each in found.sentences for word in each.words if abs(word.effect) > 1e-6}
    assert effects.keys() == {"1", "9", "5"}
    assert min(effects.values()) > 0
    assert effects["9"] > 1  # without it the sentence would come first


def test_shapley_values_add_up_to_the_move_from_an_empty_sentence(trained):
    probe, sentences = Probe(trained("context")), toy.texts(1, sizes=(4, 5))[0]
    found, text = explain_text(probe, "", sentences, "shapley"), Copy.of(sentences)
    scale = temperature(probe.place_scores([text] * 4, range(4), found.order))
    empty = expected_places(probe.place_scores([text.having(n, ".") for n in range(4)], range(4), found.order), scale)
    for each, start in zip(found.sentences, empty, strict=True):
        assert sum(word.effect for word in each.words) == pytest.approx(each.expected_place - start, abs=1e-4)


def test_a_change_that_the_model_cannot_see_has_no_effect_through_the_shuffle(trained):
    probe, text = Probe(trained("context")), Copy.of(toy.texts(1, sizes=(5, 6))[0])
    scores = probe.place_scores([text, text.having(2, text.sentences[2].upper())], [2, 2], range(5))
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("changes", [{}, {"encoder": "precomputed"}])
def test_repeats_are_encoded_once_with_the_same_result(trained, changes):
    predictor, text = trained("context" if not changes else "cnn", **changes), Copy.of(toy.texts(1, sizes=(5, 6))[0])
    copies, seen = [text.having(1, f"Second w{n}.") for n in range(10)], []
    with predictor.model.encoder.register_forward_hook(lambda _, given, result: seen.append(len(given[0].lengths))):
        together = Probe(predictor).place_scores(copies, [1] * 10, range(5))
    assert seen == [4 + 10]
    for each, scores in zip(copies, together, strict=True):
        assert scores == pytest.approx(Probe(predictor).place_scores([each], [1], range(5))[0], abs=1e-5)


def test_it_finds_the_sentence_that_moved_the_others(trained):
    found = explain_text(Probe(trained("counting")), "", ["Count down 9.", "Go 3.", "Go 2.", "Go 1."])
    moved = [[(each.index, each.effect) for each in sentence.moved_by] for sentence in found.sentences]
    assert moved == [[], [(0, -2)], [], [(0, 2)]]


def test_context_adds_nothing_to_a_model_that_has_none(trained):
    rows = model_explanation.explain(trained("cnn"), sampled(toy.texts(16, seed=4, sizes=(2, 8), cues=False))).context
    assert {(row["gain"], row["moved"]) for row in rows} == {(0, 0)}
    assert sum(row["documents"] for row in rows[:-1]) == rows[-1]["documents"] == 16


def test_context_adds_at_the_lengths_that_need_it(trained):
    up = [[f"Go {n + 10}.", f"Go {n + 11}."] for n in range(12)]
    down = [["Count down 9.", "Go 7.", "Go 5.", "Go 3."]]
    rows = {row["sentences"]: row for row in model_explanation.explain(trained("counting"), sampled(up + down)).context}
    assert rows["2"]["interval"][0] < rows["2"]["gain"] == 0 < rows["2"]["interval"][1]
    assert (rows["4"]["tau"], rows["4"]["tau_out_of_context"], rows["4"]["interval"]) == (1, -1, None)


def test_ties_out_of_context_do_not_fall_back_on_the_given_order(trained):
    texts = [[f"Plain {'a' * n}{letter}." for letter in "bcdef"] for n in range(20)]
    orders = [aggregates.order_out_of_context(Probe(trained("counting")), each, texts) for each in texts]
    assert sum(each == sorted(each) for each in orders) <= 2


def test_removing_a_word_keeps_the_marks_around_it():
    assert removing("We (don't) use $x^2$, e.g. here.", {1, 3, 5}) == "We () use $$, e.g. ."


def test_sentences_without_words_are_explained_too(trained):
    found = model_explanation.explain(trained("cnn"), sampled([["", "..."], ["Same.", "Same."]]))
    assert [len(each.words) for text in found.texts for each in text.sentences] == [0, 0, 1, 1]
    assert (found.faithfulness, found.cues, found.context) == (None, None, None)


@pytest.mark.parametrize(
    ("text", "limit"), [(["A b."] * 41, "40 sentences"), ("a " * 1001, "1,000 words"), ("-" * 20_001, "characters")]
)
def test_a_text_past_a_limit_is_refused_or_counted(text, limit):
    records = [Record("a", ["One.", "Two."], "line 1"), Record("b", text, "line 2"), Record("c", "One.", "line 3")]
    with pytest.raises(UserError, match=f"line 2 has over .*{limit}"):
        model_explanation.sample(records, 5)
    chosen = model_explanation.sample(records, 5, skip_long=True)
    assert (len(chosen.texts), list(chosen.skipped.values())) == (1, [1, 1])


def test_a_sample_is_seeded_and_comes_from_the_whole_input():
    texts = [["One.", "Two."]] * 2000
    chosen = sampled(texts, 200)
    rows = [int(name) for name, _ in chosen.texts]
    assert (chosen, chosen.eligible, rows) == (sampled(texts, 200), 2000, sorted(set(rows)))
    assert 70 < sum(row < 1000 for row in rows) < 130


@pytest.fixture
def hostile_page(trained):
    chosen = model_explanation.sample([Record("<b id=name>", HOSTILE, "")] * 10, 10)
    about = {"model": "<i>.py", "run": "<u>", "source": "<s>.csv", "method": "occlusion"}
    return page.render(model_explanation.explain(trained("cnn"), chosen), chosen, 1, **about)


def test_users_text_makes_no_markup(hostile_page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *(name for name, _ in attributes)])
    parser.feed(hostile_page)
    assert "mark" in tags
    assert not tags & {"script", "img", "i", "u", "s", "src", "href", "onerror"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_text_as_given(hostile_page, tmp_path):
    from playwright.sync_api import sync_playwright

    (tmp_path / "page.html").write_text(hostile_page, encoding="utf-8")
    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        asked = []
        tab.on("request", lambda request: asked.append(request.url))
        tab.set_viewport_size({"width": 390, "height": 800})
        tab.goto((tmp_path / "page.html").as_uri())
        assert tab.locator(".sentence").all_inner_texts() == HOSTILE
        assert tab.locator(".sentence mark.earlier").first.inner_text() == "First"
        assert (tab.title(), len(asked)) == ("What <i>.py relies on", 1)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_commands(toy_corpus, cli, tmp_path, monkeypatch):
    with Tracker.session() as tracker:
        run = f"run={train_final_model(toy.job('cnn', toy_corpus), Resources(), {}, tracker.open_job).run.id}"
    monkeypatch.chdir(tmp_path)
    written = "".join(json.dumps({"text": " ".join(each)}) + "\n" for each in [*toy.texts(14, seed=5), ["One."]])
    Path("texts.jsonl").write_text(written)

    found = json.loads(cli("explain", run, "input=texts.jsonl", "documents=12", "shown=2", "format=json")[1])
    assert (found["documents"], found["drawn_from"], found["skipped"]) == (12, 14, {"under two sentences": 1})
    orders = map(json.loads, cli("order", run, "input=texts.jsonl", "format=json")[1].splitlines())
    assert {each["id"]: each["order"] for each in found["texts"]}.items() <= {
        e["id"]: e["order"] for e in orders
    }.items()
    assert Path(found["page"]).read_text().count("<h3>") == 2
    assert "What context adds" in cli("explain", run, "data=texts.jsonl", "data.leaks=keep")[1]  # replaces its own page

    for words, message in (
        (["out=texts.jsonl"], "is not a page of `explain`"),
        (["out=texts.jsonl/page.html"], "Cannot write"),
        (["data=lee"], "not both"),
        (["model=dcm"], "built-in cnn"),
    ):
        status, _, err = cli("explain", run, "input=texts.jsonl", *words)
        assert (status, message in err) == (2, True), err
    assert (Path("texts.jsonl").read_text(), sorted(os.listdir())) == (written, ["explain.html", "texts.jsonl"])

    scored = json.loads(cli("evaluate", run, "data=texts.jsonl", "data.leaks=keep", "format=json")[1])
    assert {row["documents"] + row["too_short"] for row in scored["harder"]} == {14}
    assert "inner_swap" in cli("evaluate", run, "data=texts.jsonl", "data.leaks=keep")[1]
    plain = json.loads(cli("evaluate", run, "data=texts.jsonl", "data.leaks=keep", "harder=false", "format=json")[1])
    assert plain == {key: value for key, value in scored.items() if key != "harder"}
