"""Bibliographic exports, workbooks and Arrow files give their abstracts and ids, or are refused by name."""

import gzip
import io
import json
import pickle
import textwrap
import zipfile

import openpyxl
import pyarrow as pa
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import MAX_RECORD_BYTES, locate, read_records
from cohlab.platform.corpus.reading.formats.registry import READERS
from cohlab.platform.corpus.reading.parts import Format
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

TEXTS = {
    "101": '"Tame" geese fly south when the ponds freeze over. Half of them (50%) come back in spring.',
    "102": "Cafés near stations close early on every working day. We asked their owners why.",
}
ROWS = [{"id": key, "abstract": text} for key, text in TEXTS.items()]


def each(template, indent=""):
    wrap = (lambda text: f"\n{indent}".join(textwrap.wrap(text, 40))) if indent else str
    return "".join(template.replace("KEY", key).replace("TEXT", wrap(text)) for key, text in TEXTS.items())


def inverted(text):
    words = text.split()
    return {word: [place for place, other in enumerate(words) if other == word] for word in sorted(words)}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def arrow(new, rows=ROWS):
    table = pa.Table.from_pylist(rows)
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return sink.getvalue()


def zipped(member):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr(member, "<a/>")
    return sink.getvalue()


WORKS = [{"DOI": key, "title": ["T"], "abstract": text} for key, text in TEXTS.items()]
INDEXED = [{"id": key, "abstract_inverted_index": inverted(text)} for key, text in TEXTS.items()]
OAI_RECORD = "<record><header><identifier>KEY</identifier></header><metadata>{}</metadata></record>\n"
EXPORTS = [
    ("RIS", each("TY  - JOUR\nTI  - T\nN2  - Other.\nAB  - TEXT\nDO  - KEY\nER  - \n\n", " ")),
    ("RIS", each("TY\xa0\xa0- JOUR\nID  - KEY\nAB  \u2013\xa0TEXT\nER  -\n")),
    ("RIS", "Provider: A library\n\n" + each("1.\nTY - JOUR\nID - KEY\nN2 - TEXT\nER -\nLink to it\n")),
    (
        "BibTeX",
        "% Saved today\n@string{j = {J}}\n" + each("@ARTICLE{KEY,\n journal = j,\n Abstract = {TEXT}\n}\n", " "),
    ),
    ("BibTeX", each("@misc{KEY, note={a}, note={b}, abstract={TEXT},}\n").replace("é", r"{\'e}")),
    ("PubMed (MEDLINE)", each("\nPMID- KEY\nOWN - NLM\nAB  - TEXT\nCI  - (c) A press.\nOAB - Autre.\n", " " * 6)),
    ("Web of Science", "FN Export\nVR 1.0\n" + each("PT J\nID WORDS\nAB TEXT\nUT KEY\nER\n\n", " " * 3) + "EF"),
    (
        "CSV, Web of Science",
        "PT\tTI\tID\tAB\tUT\n" + each('J\t"Half\tWORDS\tTEXT\tKEY\t\n').replace("f\tWORDS\tC", '"\t\tC'),
    ),
    (
        "PubMed XML",
        '<?xml version="1.0"?>\n<!DOCTYPE PubmedArticleSet SYSTEM "pubmed.dtd">\n<PubmedArticleSet>'
        + each(
            "<PubmedArticle><MedlineCitation><PMID>KEY</PMID><Article><Abstract><AbstractText>TEXT</AbstractText>"
            "<CopyrightInformation>A press.</CopyrightInformation></Abstract></Article><OtherAbstract><AbstractText>"
            "Autre.</AbstractText></OtherAbstract></MedlineCitation></PubmedArticle>"
        )
        .replace(". ", '.</AbstractText><AbstractText Label="RESULTS">')
        .replace("geese", "<i>geese</i>")
        + "</PubmedArticleSet>",
    ),
    ("Crossref", json.dumps({"status": "ok", "message": {"facets": {}, "items": WORKS}})),
    ("Crossref", "".join(json.dumps({"message": work}) + "\n" for work in WORKS)),
    ("JSON, OpenAlex", json.dumps({"meta": {"count": 2}, "results": INDEXED}, indent=1)),
    ("JSON Lines, OpenAlex", "\n".join(map(json.dumps, INDEXED))),
    (
        "XML",
        "<ListRecords>"
        + each(OAI_RECORD.format("<by><a>A</a></by><description>TEXT</description>"))
        + "</ListRecords>",
    ),
    ("XML", each(OAI_RECORD.format("<dc><description>TEXT</description></dc>"))),
    ("XML", each('<?xml version="1.0"?>\n<OAI-PMH>' + OAI_RECORD.format("<abstract>TEXT</abstract>") + "</OAI-PMH>\n")),
]
BINARY = {
    "Excel": workbook(
        notes=[["Saved today"]],
        found=[["Abstract"], [], [None, "ID", "Abstract"], *([None, int(key), text] for key, text in TEXTS.items())],
    ),
    "Arrow": arrow(pa.ipc.new_stream),
    "Arrow, OpenAlex": arrow(
        pa.ipc.new_file,
        [row | {"abstract_inverted_index": json.dumps(row["abstract_inverted_index"])} for row in INDEXED],
    ),
}


def texts(records):
    return {record.id: " ".join(record.text.split()) for record in records}


def test_every_format_has_a_reader():
    assert set(READERS) == set(Format)


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(("label", "content"), EXPORTS, ids=[label for label, _ in EXPORTS])
def test_an_export_is_told_from_its_content(save, label, content, start, line_end):
    path = str(save("saved.txt", start + content.replace("\n", line_end)))
    source = locate(path)
    assert ([part.format for part in source.parts], source.warnings) == ([label], ())
    assert texts(read_records(path, ReadConfig())) == TEXTS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("label", BINARY)
def test_workbooks_and_arrow_files(save, label, pack):
    path = str(save("saved", pack(BINARY[label])))
    assert [part.format for part in locate(path).parts] == [label]
    assert texts(read_records(path, ReadConfig())) == TEXTS


@pytest.mark.parametrize("label", BINARY)
def test_a_cut_off_binary_file_is_refused(read, label):
    with pytest.raises(UserError, match="saved is cut off"):
        read("saved", BINARY[label][:-60], on_error="skip")


def test_records_without_a_root_keep_their_lines_across_chunks(read):
    records = read("a.xml", "".join(f"<record><abstract>Text {n}.</abstract></record>\n" for n in range(1, 3000)))
    assert [(each.text, each.where) for each in records] == [(f"Text {n}.", f"a.xml, line {n}") for n in range(1, 3000)]


def test_sheets_give_splits(save):
    path = str(save("a.xlsx", workbook(Train=[["text"], ["A."]], Test=[["text"], ["B._x000D_"]])))
    assert [part.split for part in locate(path).parts] == ["train", "test"]
    assert [(each.id, each.text) for each in read_records(path, ReadConfig())] == [
        ("Train:1", "A."),
        ("Test:1", "B.\r"),
    ]


def test_a_saved_data_set_is_read_without_its_caches(save, tmp_path):
    save("dataset_dict.json", '{"splits": ["train", "validation"]}')
    for split in ("train", "validation"):
        save(f"{split}/state.json", "{}")
        save(f"{split}/data-00000-of-00001.arrow", BINARY["Arrow"])
        save(f"{split}/cache-0af31c.arrow", BINARY["Arrow"])
    assert [part.split for part in locate(str(tmp_path / "corpus")).parts] == ["train", "dev"]


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"{B}ERT gains 5\% or 6% in R\&D.", "BERT gains 5% or 6% in R&D."),
        (r"\emph{Na\"{\i}ve} {\it G\"odel} and Erd\H{o}s", "Naïve Gödel and Erdős"),
        (r"\textcolor{red}{Hot} and \textcolor alone", r"\textcolor{red}{Hot} and \textcolor alone"),
        (r"a {\textless} $x_{1}$ by \model{} \cite{a}", r"a < $x_{1}$ by \model \cite{a}"),
    ],
)
def test_latex_in_bibtex(read, latex, text):
    assert read("a.bib", f"@misc{{a, abstract={{{latex}}}}}")[0].text == text


def test_medline_headings_are_left_out(read):
    (record,) = read("a.nbib", "PMID- 1\nAB  - AIM: We test the SCALE: a list. MATERIALS AND\n      METHODS: We ask.\n")
    assert record.text.split() == "We test the SCALE: a list. We ask.".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("bare", "full", "broken", "reason"),
    [
        ("TY  - JOUR\nTI  - T.\nER  -\n", "TY  - JOUR\nAB  - A.\nER  -\n", "TY  - JOUR\nAB  - Cut o", "no end"),
        (
            "PT J\nTI T.\nER\n",
            "PT J\nAB A.\nER\n",
            "PT J\nAB " + "long\n" * (MAX_RECORD_BYTES // 4),
            "record too large",
        ),
        ("@misc{a, ti={T.}}\n", "@misc{a, abstract={A.}}\n", "@misc{c, abstract={Cut o", "malformed BibTeX"),
    ],
    ids=["ris", "wos", "bibtex"],
)
def test_entries_without_an_abstract_are_counted_and_broken_ones_reported(read, bare, full, broken, reason):
    assert read("a", bare + full)[0] == Skipped("no abstract", "a, line 1")
    with pytest.raises(UserError, match="No record of a has an abstract"):
        read("a", bare * 2)
    assert read("a", bare, text_field="ti")[0].text == "T."
    with pytest.raises(UserError, match=rf"line {full.count(chr(10)) + 1}: {reason}.*on_error"):
        read("a", full + broken)
    assert [type(each) for each in read("a", full + broken + "\n" + full, on_error="skip")] == [Record, Skipped, Record]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"message": {"items": [{"DOI": "0", "title": ["T"]}, *WORKS]}}),
        json.dumps({"hits": [{"title": "T"}, *ROWS]}),
        "\n".join(map(json.dumps, [{"title": "T"}, *ROWS])),
    ],
)
def test_a_first_record_without_text_does_not_put_the_blame_on_the_column(read, content):
    with pytest.raises(UserError, match="on_error=skip") as failure:
        read("a.json", content)
    assert "text_field" not in str(failure.value)
    assert texts(read("a.json", content, on_error="skip")[1:]) == TEXTS


def test_a_long_list_of_columns_says_that_it_is_cut(read):
    with pytest.raises(UserError, match="'f59' and 10 more"):
        read("a.json", json.dumps([{f"f{n}": 1 for n in range(70)}]))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("%0 Journal Article\n%A Doe, J.\n%T A title\n%X A text.\n", "EndNote"),
        ("RT Journal Article\nSR Electronic\nA1 Doe, J.\nAB A text.\n", "RefWorks"),
        ("Scopus\r\nEXPORT DATE: 1 May 2020\r\n\r\nDoe J.\r\n", "Scopus"),
        ("1. J Ex. 2020;1:1.\n\nA title.\n\nA text.\n\nPMID: 101\n", "PubMed's text"),
        ("<1>\nAccession Number\n  101\n", "Ovid"),
        ("# text = Hi\n1\tHi\thi\tINTJ\t_\t_\t0\troot\t_\t_\n", "CoNLL"),
        ("- id: 1\n  abstract: A text.\n", "YAML"),
        ("\\documentclass{article}\n", "LaTeX"),
        ("{\\rtf1 A text.}", "RTF"),
        ('<TEI xmlns="urn:tei"><text/></TEI>', "<TEI>"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", r"\.xls"),
        (pickle.dumps(ROWS), "pickle"),
        (zipped("word/document.xml"), "Word"),
        (zipped("META-INF/manifest.xml"), "OpenDocument"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 14 else "",
)
def test_a_format_that_is_not_read_is_refused_by_name(read, content, name):
    with pytest.raises(UserError, match=name):
        read("saved.txt", content, on_error="skip")


def test_the_format_can_be_named(read, save):
    assert [each.text for each in read("a", "One.\nTwo.\n", format="lines")] == ["One.", "Two."]
    assert read("a", "{\\rtf is a tag.}", format="Paragraphs")[0].text == "{\\rtf is a tag.}"
    path = str(save("a.csv", "text\nOne.\n"))
    keys = [locate(path, reading=ReadConfig(format=each)).fingerprint() for each in (None, "tsv", "lines")]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("One.", "bibtec", "Did you mean 'bibtex'"),
        ("One.", "ris", "a is not ris"),
        ("One.", "xlsx", "a is not xlsx"),
        (BINARY["Arrow"], "lines", "a is arrow"),
        ("text\nOne.\n", "openalex", "lacks the columns"),
    ],
    ids=["unknown", "text", "binary", "not text", "layout"],
)
def test_a_named_format_that_does_not_fit(read, content, name, cause):
    with pytest.raises(UserError, match=cause):
        read("a", content, format=name)


def test_exports_beside_other_data_are_read_only_if_they_are_data(save, tmp_path):
    save("papers.jsonl", "\n".join(map(json.dumps, ROWS)))
    before = locate(str(tmp_path / "corpus")).fingerprint()
    save("papers.xlsx", BINARY["Excel"])
    save("cite.bib", "@misc{a, abstract={A corpus.}}")
    save("results.xlsx", workbook(scores=[["tau"], [0.5]]))
    assert locate(str(tmp_path / "corpus")).fingerprint() == before
    save("more.ris", EXPORTS[0][1])
    assert [part.format for part in locate(str(tmp_path / "corpus")).parts] == ["RIS", "JSON Lines"]
