"""The layouts in which sentence-ordering corpora go round give their sentences, and no mark of position."""

import io
import json
import textwrap

import pandas as pd
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import locate, read_part, read_records
from cohlab.platform.corpus.reading.separators import divided_at_eos
from cohlab.platform.corpus.settings import ReadConfig

DOCUMENTS = [
    ["Geese fly south when the ponds freeze over.", "Do they all return?", "Half of them come back in spring."],
    ["Shops near stations close early on working days.", "We asked their owners.", "Most blamed the trains."],
]
WHOLE = [" ".join(each) for each in DOCUMENTS]


def texts(records):
    return [record.text for record in records]


def tables(rows):
    frame = pd.DataFrame(rows)
    frame.to_parquet(parquet := io.BytesIO())
    return [frame.to_csv(index=False), frame.to_json(orient="records", lines=True), parquet.getvalue()]


@pytest.mark.parametrize(
    ("mark", "named"),
    [
        (" <eos> ", None),
        ("<EOS>", None),
        (" [SEP] ", "[SEP]"),
        ("\t", r"\t"),
        ("|", "|"),
        (" </s> <s> ", "</s>"),
        (" E ", "E"),
    ],
)
def test_a_separator_ends_sentences_in_any_format(read, mark, named):
    documents = [*DOCUMENTS, ["Even one. Stays whole."]]
    joined = [mark.join(each) for each in documents]
    for content in ["\n".join(joined), f"{mark}\n".join(joined), *tables({"text": joined})]:
        assert texts(read("a", content, separator=named)) == documents


def test_eos_at_the_end_of_each_line(read):
    content = "\n".join("".join(f"{sentence} <eos>\n" for sentence in each) for each in DOCUMENTS)
    assert texts(read("a", content)) == DOCUMENTS


def test_eos_that_is_spoken_of_stays(read):
    spoken = ["Decoders emit an <eos> token. We delay it.", *WHOLE]
    for content in ["\n".join(spoken), *tables({"text": spoken})]:
        assert texts(read("a", content)) == spoken


def test_a_text_by_itself():
    assert divided_at_eos("it rains . <eos> we stay .") == ["it rains .", "we stay ."]
    assert divided_at_eos("Emit an <eos> token.") == "Emit an <eos> token."


def test_the_fingerprint_holds_the_separator_that_is_used(save):
    path = str(save("a.jsonl", json.dumps({"text": "A. <eos> B. | C."})))
    keys = [locate(path, reading=ReadConfig(separator=each)).fingerprint() for each in (None, "<eos>", "|")]
    assert keys[0] == keys[1] != keys[2]


def test_a_separator_that_is_absent_rare_or_the_columns_own(read, save):
    with pytest.raises(UserError, match=r"None of the first 2 texts of a holds '@@'"):
        read("a", "\n".join(WHOLE), separator="@@")
    for content, warning in [("text\nA.;B.\nC.\nD.\n", "Only 1 of"), ('id;text\n1;"A; B."\n', "divides the columns")]:
        (found,) = locate(str(save("a.csv", content)), reading=ReadConfig(separator=";")).warnings
        assert warning in found


def test_nips_by_its_name(save, tmp_path, monkeypatch):
    for split in ("train", "val", "test"):
        save(f"nips/{split}.lower", "it rains . <eos> we stay in .\n")
        save(f"nips/{split}.eg", "rain:0-1\n")
    monkeypatch.setenv("COHLAB_DATA", str(tmp_path / "corpus"))
    found = {part.split: texts(read_part(part, ReadConfig())) for part in locate("nips").parts}
    assert found == {split: [["it rains .", "we stay in ."]] for split in ("train", "dev", "test")}


def test_the_published_nips_abstracts(corpora):
    if not (corpora / "nips").is_dir():
        pytest.skip("the NIPS abstracts are not among the corpora")
    found = {part.split: texts(read_part(part, ReadConfig())) for part in locate("nips").parts}
    assert {split: len(each) for split, each in found.items()} == {"train": 2427, "dev": 408, "test": 377}
    assert found["test"] == [line.split(" <eos> ") for line in (corpora / "nips/test.lower").read_text().splitlines()]


COLUMNS = {
    "rocstories": [
        {"storyid": "s", "storytitle": "T", "sentence2": b, "sentence1": a, "sentence3": c} for a, b, c in DOCUMENTS
    ],
    "rebart": [{"orig_sents": ["2", "0", "1"], "shuf_sents": [b, c, a]} for a, b, c in DOCUMENTS],
    "rebart, numbers": [{"orig_sents": [2, 0, 1], "shuf_sents": [b, c, a]} for a, b, c in DOCUMENTS],
}


@pytest.mark.parametrize("layout", COLUMNS)
def test_sentences_spread_over_columns(read, layout):
    for content in tables(COLUMNS[layout]):
        assert texts(read("a", content)) == DOCUMENTS


def test_story_cloze_takes_the_right_ending(read):
    header = "InputSentence1,InputSentence2,InputSentence3,"
    header += "RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding"
    assert texts(read("a.csv", f"{header}\nA.,B.,C.,D.,No.,1\nA.,B.,C.,No.,D.,2\n")) == [["A.", "B.", "C.", "D."]] * 2


def test_shuffled_sentences_are_never_taken_for_the_true_order(read):
    content = tables(COLUMNS["rebart"])[1]
    assert texts(read("a", content, text_field="shuf_sents")) == DOCUMENTS
    with pytest.raises(UserError, match="line 1: not a permutation"):
        read("a", content.replace('"2"', '"1"'))


@pytest.mark.parametrize("options", [{}, {"indent": 1, "sort_keys": True}])
def test_sind_gives_its_stories_and_not_its_captions(read, options):
    notes = [
        [{"story_id": str(story), "worker_arranged_photo_order": place, "original_text": text, "text": text.lower()}]
        for story, each in enumerate(DOCUMENTS)
        for place, text in reversed(list(enumerate(each)))
    ]
    content = json.dumps(
        {"images": [{"album_id": "1", "text": "A photo. " * 500}] * 20, "annotations": notes}, **options
    )
    assert {each.id: each.text for each in read("a.json", content)} == {"0": DOCUMENTS[0], "1": DOCUMENTS[1]}
    assert read("a.json", content, text_field="text")[0].text[0] == DOCUMENTS[0][0].lower()


@pytest.mark.parametrize(
    ("start", "between", "end"),
    [
        ("###7\n", "\t", "\n"),
        ("###7:\n", "|", ""),
        ("\n###7\n\n", "\t", ""),
        ("###7,\n", ",", ",\n"),
        ("###7\n", " ", "\n"),
        ("", "\t", "\n"),
    ],
)
def test_labels_and_id_lines_are_no_text(read, start, between, end):
    labels = ("BACKGROUND", "METHODS", "RESULTS")
    content = "".join(
        start + "".join(f"{label}{between}{text}\n" for label, text in zip(labels, each, strict=True)) + end
        for each in DOCUMENTS
    )
    assert texts(read("a.txt", content)) == DOCUMENTS


def test_a_label_may_come_last_but_not_be_missing(read):
    assert texts(read("a", "###1\nWe ask.\tAIM\nThey say no.\tRESULT\n")) == [["We ask.", "They say no."]]
    with pytest.raises(UserError, match=r"line 1: no label.*'wrapped'"):
        read("a", "###1\nAIM\tWe ask.\nRESULT\tThis is\nwrapped\n")


@pytest.mark.parametrize(
    "template",
    [
        "A Title\n{text}\n\n",
        "A title with a stop.\n{text}\n\n",
        "A Title\nJ. Doe, R. Roe\n{text}\n\n",
        "A Title\n{wrapped}\n\n",
        "Title: Why?\nAbstract: {wrapped}\nKeywords: geese\n\n",
        "A Title\n{text}\n",
        "Is It a Title?\n\n{text}\n\n",
        "A Title\t{text}\n",
    ],
)
def test_titles_are_left_out(read, template):
    content = "".join(template.format(text=text, wrapped=textwrap.fill(text, 40)) for text in WHOLE)
    assert texts(read("a.txt", content)) == WHOLE


@pytest.mark.parametrize("width", range(30, 100, 7))
def test_a_wrapped_line_is_not_taken_for_a_title(read, width):
    for count in (1, 2):
        records = read("a.txt", "\n\n".join(textwrap.fill(text, width) for text in WHOLE[:count]))
        found = (each if isinstance(each, str) else " ".join(each) for each in texts(records))
        assert " ".join(found) == " ".join(WHOLE[:count])


def splits(data, **config):
    reading = ReadConfig(**config)
    parts = locate(str(data), reading=reading).parts
    return [(part.split, record.text) for part in parts for record in read_part(part, reading)]


@pytest.mark.parametrize(
    ("train", "test", "entry"),
    [
        ("split/train", "split/test", "a{}.txt"),
        ("train_files.lst", "test_files.lst", "./texts/a{}.txt"),
        ("train.txt", "test.txt", "a{}"),
        ("split/2013le_papers", "split/2015_papers", "{}"),
    ],
)
def test_lists_of_file_names_give_the_splits(save, tmp_path, train, test, entry):
    for number, each in enumerate([*DOCUMENTS, ["In no list."]]):
        save(f"texts/a{number}.txt", "\n".join(each))
    save(train, entry.format(1) + "\r\n")
    save(test, entry.format(0))
    assert splits(tmp_path / "corpus") == [("test", DOCUMENTS[0]), ("train", DOCUMENTS[1])]
    assert locate(str(tmp_path / "corpus")).ignored == ("texts/a2.txt",)


def test_a_list_alone_or_with_a_name_that_is_not_there(save, tmp_path):
    for number, each in enumerate(DOCUMENTS):
        save(f"texts/a{number}.txt", "\n".join(each))
    path = save("split/test", "a0.txt\nlost.txt\n")
    for data in (path, tmp_path / "corpus"):
        with pytest.raises(UserError, match=r"test names lost\.txt, which is not there"):
            splits(data)
    assert splits(path, on_error="skip") == [("test", DOCUMENTS[0])]
    assert splits(tmp_path / "corpus", on_error="skip") == [("test", DOCUMENTS[0]), (None, DOCUMENTS[1])]
    with pytest.raises(UserError, match="is a list of file names"):
        list(read_records(str(save("split/train", "lost.txt\ngone.txt\n")), ReadConfig()))
