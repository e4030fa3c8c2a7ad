"""What databases and people add around an abstract is no part of it."""

import json
import textwrap

import pytest

from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import Record

SENTENCES = ["Ferns spread along the banks of slow rivers.", "We counted their fronds.", "Most grew in the shade."]
TEXT = " ".join(SENTENCES)


def inverted(text):
    words = text.split()
    index = {word: [place for place, each in enumerate(words) if each == word] for word in words}
    return json.dumps({"id": "W1", "abstract_inverted_index": index})


EXPORTS = {
    "a.ris": "TY  - JOUR\nAB  - {}\nER  - \n".format,
    "wos.txt": "PT J\nAB {}\nER\n".format,
    "a.nbib": "PMID- 1\nAB  - {}\n".format,
    "scopus.bib": "Scopus\nEXPORT DATE: 2 May 2024\n\n@ARTICLE{{De Wit2020,\nabstract={{{}}}\n}}\n".format,
    "works.jsonl": inverted,
}


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize(
    "form",
    [
        "AIM: {} METHODS: {} AUTHORS' CONCLUSIONS: {}",
        "{} METHODS: {} RESULTS: {}",
        "Background: {} Materials and methods: {} Conclusion(s): {}",
        "Aims. {} Methods. {} Results. {}",
        "Purpose{}Design/methodology/approach{}Findings{}",
        "Abstract Background {} Methods {} Results {}",
        "Abstract: {} {} {}",
        "ABSTRACT {} {} {}",
        "Abstract BACKGROUND: {} {} {}",
        "{} {} {} (ABSTRACT TRUNCATED AT 250 WORDS)",
        "{} {} {} Copyright Fern+Moss Media, LLC 2012",
        "{} {} {} Â© 2012 Fern Society.",
    ],
)
def test_headings_and_notices_are_left_out(name, form, read):
    assert list(map(sentences_of, read(name, EXPORTS[name](form.format(*SENTENCES))))) == [SENTENCES]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Abstract We count ferns.", "We count ferns."),
        ("Abstract Meaning Representation is a graph.", None),
        ("Abstract machines run. We test one. FERN: a tool.", None),
    ],
)
def test_abstract_may_be_an_adjective(text, expected, read):
    assert read("a.ris", EXPORTS["a.ris"](text))[0].text == (expected or text)


@pytest.mark.parametrize("name", ["a.ris", "scopus.bib"])
def test_a_heading_on_a_line_of_its_own_is_left_out(name, read):
    abstract = "Background\n{}\nField sites\n{}\nResults\n{}".format(*SENTENCES)
    assert list(map(sentences_of, read(name, EXPORTS[name](abstract)))) == [SENTENCES]


@pytest.mark.parametrize("name", ["a.ris", "wos.txt", "a.nbib", "scopus.bib"])
@pytest.mark.parametrize("placeholder", ["NA", "N/A", "[No abstract available]"])
def test_a_placeholder_is_no_abstract(name, placeholder, read):
    missing, present = read(name, EXPORTS[name](placeholder) + EXPORTS[name](TEXT))
    assert (missing.reason, present.text) == ("no abstract", TEXT)


def test_latex_spaces_hide_no_break(read):
    (record,) = read("a.bib", r"@misc{a, abstract={See Fig.~2.\par It is ~5\,m tall.\\ We cut $a\,b$.}}")
    assert sentences_of(record) == ["See Fig. 2.", "It is ~5 m tall.", r"We cut $a\,b$."]


def test_zotero_names_its_column_abstract_note(read):
    assert read("a.csv", f"Key,Title,Abstract Note\nK,Ferns,{TEXT}\n")[0].text == TEXT


@pytest.mark.parametrize("mark", [" <s> ", " </s> <s> ", " [SEP] ", " ||| ", "|||"])
def test_short_documents_with_an_unnamed_separator_stay_apart(mark, read):
    line = mark.join(SENTENCES)
    assert [each.text for each in read("a.txt", f"{line}\n{line}\n")] == [line, line]


LONG = "On the spread of ferns along the banks of slow rivers in the north"


@pytest.mark.parametrize(
    "titles", [[LONG], [LONG, "Ferns", LONG.title()], ["Ferns", "Moss", f"{LONG} and {LONG.lower()}"]]
)
def test_a_wrapped_title_is_left_out_whole(titles, read):
    text = f"{TEXT} {TEXT}"
    content = "\n\n".join(f"{textwrap.fill(title, 58)}\n{textwrap.fill(text, 58)}" for title in titles)
    assert [each.text for each in read("a.txt", content)] == [text] * len(titles)


@pytest.mark.parametrize("width", range(40, 100, 7))
def test_wrapped_prose_loses_no_line(width, read):
    text = f"Along the Upper Rhine and the Lower Danube and the Seine and the Loire grow ferns. {TEXT} {TEXT}"
    found = [each.text for each in read("a.txt", f"{textwrap.fill(text, width)}\n\n" * 2)]
    # At one of these widths most lines end with a sentence, so each is taken for one.
    assert [each if isinstance(each, str) else " ".join(each) for each in found] == [text] * 2


def test_labelled_records_need_no_blank_line(read):
    records = read("a.txt", f"Title: Ferns\nAbstract: {TEXT}\nYear: 2020\nTitle: Moss\nAbstract: {TEXT}\n")
    assert [(each.id, each.text) for each in records if isinstance(each, Record)] == [("1", TEXT), ("2", TEXT)]
