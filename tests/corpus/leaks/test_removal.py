import json
from random import Random

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.leaks import Removal, Screened, find_removal, keeps_leaks, leak_warnings
from cohlab.platform.corpus.leaks.rules import Rule
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.testing import toy

ROMAN = ["i", "ii", "iii", "iv", "v", "vi"]
ORDINALS = ["First", "Second", "Third", "Fourth", "Fifth", "Sixth"]
NOTICE = "This report is preliminary, and may change."


@pytest.fixture(scope="module")
def prose(news):
    """Documents that end each sentence with a full stop, and start it with a capitalized word."""

    def is_plain(sentence):
        return sentence[0].isalpha() and sentence.split()[0].istitle() and sentence.endswith(".")

    return [document for document in news if all(map(is_plain, document))][:100]


def numbered(form):
    return lambda document: [
        form.format(text=text, n=index + 1, letter="abcdef"[index], roman=ROMAN[index])
        for index, text in enumerate(document)
    ]


def headed(*labels):
    """The first label opens the document, and the others follow at random places."""

    def plant(document):
        indices = [0, *sorted(Random(document[0]).sample(range(1, len(document)), len(labels) - 1))]
        at = dict(zip(indices, labels, strict=True))
        return [at.get(index, "") + text for index, text in enumerate(document)]

    return plant


PLANTED = {
    **{form: numbered(form) for form in ["{n}. {text}", "S{n}. {text}", "{text} [{n}]", "<s{n}> {text} </s{n}>"]},
    **{form: numbered(form) for form in ["{letter}) {text}", "({roman}) {text}"]},
    "some numbered": lambda d: numbered("{n}. {text}")(d) if len(d[0]) % 4 == 0 else d,
    "ordinals": lambda d: [f"{ORDINALS[n]}, {text[0].lower()}{text[1:]}" for n, text in enumerate(d)],
    "headings": headed("AIM: ", "PATIENTS AND METHODS: ", "RESULTS: "),
    "headings with a stop": headed("Context. ", "Methods. ", "Results. "),
    "tags": lambda d: [f"[CLS] {d[0]}", *d[1:-1], f"{d[-1]} [SEP]"],
    "before the stop": lambda d: [*d[:-1], f"{d[-1][:-1]} blorp."],
    "glued": lambda d: [*d[:-1], d[-1].replace(" ", "qzv ", 1)],
    "notice": lambda d: [NOTICE, *d],
    "notice with a name": lambda d: [*d, f"Downloaded from the archive of Polar Press by {d[0].split()[1]}."],
    "slug": lambda d: [f"BC-{d[1].split()[2].title()}|{d[0][:25].title()}.", *d],
}


def letters(document):
    """The text, wherever it was split."""
    return "".join("".join(document).split())


@pytest.mark.parametrize("name", PLANTED)
def test_removal_gives_back_the_prose_of_unseen_documents_in_any_order(name, prose):
    marked = list(map(PLANTED[name], prose))
    removal = Removal.from_json(json.loads(json.dumps(find_removal(marked[30:], "news").to_json())))
    assert "Removed a position leak from news" in removal.notes[0]
    assert "data.leaks=keep" in removal.notes[-1]
    for document, expected in zip(marked[:30], prose, strict=False):
        assert removal.apply(document) == expected
        assert removal.apply(document[::-1]) == expected[::-1]
        assert removal.apply(expected) == expected


@pytest.mark.parametrize("form", ["{n}. {text}", "S{n}. {text}", "{n} . {text}", "{text} ({n})"])
def test_no_fragment_of_a_number_is_left_by_the_splitter(form, prose):
    split = [sentences_of(Record("", " ".join(numbered(form)(document)), "")) for document in prose[:60]]
    cleaned = list(map(find_removal(split, "news").apply, split))
    assert list(map(letters, cleaned)) == list(map(letters, prose[:60]))
    assert all(len(sentence.split()) > 1 for document in cleaned for sentence in document)


def test_text_in_lower_case_gets_no_capital_where_a_label_was(prose):
    lower = [[text.lower() for text in document] for document in prose[:60]]
    marked = list(map(headed("Aim: ", "Results: "), lower))
    assert list(map(find_removal(marked, "news").apply, marked)) == lower


def test_if_only_the_last_sentence_has_a_stop_then_none_keeps_one(prose):
    marked = [[*(text[:-1] for text in document[:-1]), document[-1]] for document in prose[:60]]
    assert find_removal(marked, "news").apply(["It rained", "We left."]) == ["It rained", "We left"]


def test_words_that_count_the_sentences_go_whole():
    removal = find_removal(toy.texts(200), "toy")
    assert removal.apply(["Fifth w1 w2.", "W3 fourth w4.", "W5 first."]) == ["W1 w2.", "W3 w4.", "W5."]


@pytest.mark.parametrize(
    ("plant", "reason"),
    [
        (lambda d: [NOTICE, d[0]], "under two sentences"),
        (lambda d: [d[0][:40].replace(".", "").title(), *d], "No rule"),  # a title, which nothing but its look shows
    ],
)
def test_what_cannot_be_removed_is_refused(plant, reason, prose):
    with pytest.raises(UserError, match=rf"Position leak in news.*{reason}.*data\.leaks=keep"):
        find_removal(map(plant, prose[:60]), "news")


def test_clean_prose_is_untouched(news):
    assert find_removal(news, "news") == Removal()
    assert Removal().apply(["  Odd   spaces. ", ""]) == ["  Odd   spaces. ", ""]


@pytest.mark.parametrize("name", ["accidents", "earthquakes"])
def test_the_benchmarks_can_be_cleaned(name, corpora):
    documents = [sentences_of(record) for record in read_records(name, ReadConfig())]
    cleaned = list(map(find_removal(documents, name).apply, documents))
    assert not leak_warnings(cleaned, name)
    assert not any(text.startswith(("BC-", "This is preliminary", "Any errors")) for d in cleaned for text in d)
    assert sum(map(len, cleaned)) > 0.9 * sum(map(len, documents))


@pytest.mark.parametrize(
    ("data", "leaks", "expected"),
    [
        ("accidents", None, True),
        ("accidents", "remove", False),
        ("mine/accidents", None, False),
        ("nips", None, False),
        ("mine.csv", "keep", True),
    ],
)
def test_only_the_named_benchmarks_keep_leaks_by_default(data, leaks, expected):
    assert keeps_leaks(data, ReadConfig(leaks=leaks)) is expected


def test_dropped_sentences_return_to_an_order_and_leave_the_permutations(prose):
    removal = find_removal([[NOTICE, *document, "Copy sent to all desks."] for document in prose[:60]], "news")
    given = ["Copy sent to all desks.", "We left.", NOTICE, "It rained."]
    assert removal.full_order(given, [1, 0]) == [2, 3, 1, 0]
    record = removal.clean(Record("", given, "", permutations=[[3, 2, 1, 0], [2, 1, 0, 3]]))
    assert (record.text, record.permutations) == (["We left.", "It rained."], [[1, 0]])


def test_the_featurizer_applies_a_stored_removal_and_no_other(prose):
    removal = find_removal(map(numbered("{n}. {text}"), prose[:30]), "news")
    record = Record("", ["2. W1 w2.", "1. W3 w4."], "")

    def sentences(settings):
        documents = Featurizer(settings, toy.VOCABULARY, toy.embeddings()).documents([record])
        return documents.column("sentences").to_pylist()[0]

    assert sentences(toy.SETTINGS | {"removal": removal.to_json()}) == ["W1 w2.", "W3 w4."]
    assert sentences(toy.SETTINGS) == record.text


def test_a_stream_loses_the_known_leaks_and_its_own(prose):
    records = [Record("", [f"@@ {NOTICE}", *numbered("{n}. {text}")(document)], "") for document in prose[:60]]
    screened = Screened(iter(records), "news", keep=False, known=Removal((Rule("@@", drops_sentence=True),)))
    assert [record.text for record in screened] == prose[:60]
    (warning,) = screened.warnings
    assert "a line number" in warning


def test_a_stored_rule_is_literal_text():
    stored = {"rules": [{"text": "(a+)+$"}], "capitalizes": False, "notes": []}
    assert Removal.from_json(stored).apply(["aaa", "b (a+)+$ c"]) == ["aaa", "b c"]
    for rule in [{"text": "x", "kind": "regex"}, {"text": ""}, {"text": 3}, {"pattern": "x"}, "x"]:
        with pytest.raises(UserError, match=r"rules? for removing leaks"):
            Removal.from_json(stored | {"rules": [rule]})


def test_a_common_word_is_not_taken_for_one_of_the_labels_that_it_comes_before():
    originals = [text[:12] for text in map(sentences_of, read_records("lee", ReadConfig()))][:120]
    circled = [[f"{'①②③④⑤⑥⑦⑧⑨⑩⑪⑫'[index]} {sentence}" for index, sentence in enumerate(text)] for text in originals]
    removal = find_removal(circled, "news")
    assert [removal.apply(text) for text in circled] == originals
