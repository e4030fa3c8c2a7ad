from random import Random

import pytest

from cohlab.platform.corpus.leaks import Screened, leak_warnings
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.testing import toy


def last(change):
    return lambda document: [*document[:-1], change(document[-1])]


def glued(sentence):
    words = sentence.split()
    words[Random(sentence).randrange(len(words))] += "qzv"
    return " ".join(words)


def labelled(document):
    """Two labels that keep their order, but no place."""
    first, second = sorted(Random(document[0]).sample(range(len(document)), 2))
    return [{first: "HOW: ", second: "WHAT: "}.get(index, "") + each for index, each in enumerate(document)]


PLANTED = {
    "'<sep>' occurs in every sentence but the first": lambda d: [d[0], *(f"<sep> {each}" for each in d[1:])],
    "'||' occurs in every sentence but the last": lambda d: [*(f"{each} ||" for each in d[:-1]), d[-1]],
    "'blorp' occurs in the last sentence only": last(lambda each: f"{each} blorp"),
    "'qzv' occurs in the last sentence only": last(glued),
    "'~' occurs in the first sentence only": lambda d: [f"~{d[0]}", *d[1:]],
    "'@@' occurs in the second sentence only": lambda d: [d[0], f"@@ {d[1]}", *d[2:]],
    "'Property of Polar Press, ": lambda d: [*d, f"Property of Polar Press, {1900 + len(d[0]) % 99}."],
    "'AIM:' occurs in the opening sentences": lambda d: [
        f"AIM: {sentence}" if 2 * n < len(d) else sentence for n, sentence in enumerate(d)
    ],
    "a line number stands at the start": lambda d: [f"s{len(d[0]) + n}: {each}" for n, each in enumerate(d)],
    "a line number stands at the end": lambda d: [f"{each} [{len(d) - n}]" for n, each in enumerate(d)],
    "the label 'HOW:' comes before 'WHAT:'": labelled,
}


@pytest.mark.parametrize("size", [15, 130])
@pytest.mark.parametrize("expected", PLANTED)
def test_a_planted_leak_is_named_once(expected, size, news):
    (warning,) = leak_warnings(map(PLANTED[expected], news[: size + 15 * ("label" in expected)]), "news")
    assert expected in warning
    assert "For example" in warning
    assert "data.leaks=remove" in warning


def test_a_cue_in_most_documents_is_enough(news):
    mark = last(lambda each: f"{each} blorp")
    marked = [mark(each) if number % 5 < 3 else each for number, each in enumerate(news[:200])]
    assert "in 60% of 200 documents" in leak_warnings(marked, "news")[0]


def test_a_separator_is_found_though_some_sentences_lack_it(news):
    draw = Random(0)
    parted = [[each[0], *("[SEP] " * (draw.random() < 0.93) + text for text in each[1:])] for each in news]
    assert "'[SEP]' occurs in most sentences but never the first" in leak_warnings(parted, "news")[0]


def test_a_cue_in_some_documents_is_language(news):
    finally_ = last(lambda each: f"Finally, {each}")
    assert not leak_warnings([each if number % 3 else finally_(each) for number, each in enumerate(news)], "news")


@pytest.mark.parametrize("expected", PLANTED)
def test_the_same_cues_in_no_fixed_place_are_no_leak(expected, news):
    draw = Random(0)
    shuffled = [draw.sample(each, len(each)) for each in map(PLANTED[expected], news[:40])]
    assert not leak_warnings(shuffled, "news")


@pytest.mark.parametrize("sentences", [2, 6])
def test_small_samples_of_prose_raise_no_alarm(sentences, news):
    draw = Random(0)
    for size in [0, 1, 2, 3, 5, 8, 12, 20, 40] * 4:
        assert not leak_warnings([each[:sentences] for each in draw.sample(news, size)], "news")


def test_versions_of_one_text_raise_no_alarm(news):
    draw = Random(0)
    retold = [[" ".join(draw.sample(words := text.split(), len(words) - 2)) for text in news[1]] for _ in range(16)]
    assert not leak_warnings(retold, "summaries")
    assert leak_warnings(map(last(lambda each: f"{each} [SEP]"), retold), "summaries")
    prompts = ["My daughter is twelve years old.", "My car broke down on the way home."]
    assert not leak_warnings([[prompts[number % 2], *each] for number, each in enumerate(news[:10])], "stories")


def test_kept_records_all_pass_and_the_whole_stream_is_sampled(news):
    marked = list(map(last(lambda each: f"{each} blorp"), news))
    records = [Record("", each, "") for each in news * 2 + marked * 6]
    screened = Screened(iter(records), "news", keep=True)
    assert (list(screened), screened.count) == (records, len(records))
    assert "'blorp'" in screened.warnings[0]


@pytest.mark.parametrize(("name", "expected"), [("lee", None), ("nips", None), ("earthquakes", "'BC-'")])
def test_real_corpora(name, expected, corpora):
    screened = Screened(read_records(name, ReadConfig()), name, keep=True)
    assert list(screened)
    assert any(expected in each for each in screened.warnings) if expected else not screened.warnings


def test_a_word_is_named_whole_and_without_its_neighbours():
    warnings = leak_warnings(toy.texts(200), "toy")
    assert {each.split("'")[1] for each in warnings} == {"first", "second", "third"}
