"""The same documents come out of every format, whatever the file is called."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.records import Skipped
from cohlab.platform.corpus.settings import ReadConfig

A, B = 'Cafés open early. They sell "tea", too.', "We bound $x$. It is tight."
ROWS = [
    {"id": "1501.00010", "categories": "cs.CL math.CO", "abstract": A},
    {"id": "hep-th/9901001", "categories": "hep-th", "abstract": B},
]
EXPECTED = [("1501.00010", ("cs.CL", "math.CO"), A), ("hep-th/9901001", ("hep-th",), B)]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(separator=",", header=("id", "categories", "abstract")):
    rows = [
        header,
        *([row["id"], row["categories"], '"' + row["abstract"].replace('"', '""') + '"'] for row in ROWS),
    ]
    return "".join(separator.join(row) + "\n" for row in rows)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO())
    return sink.getvalue()


def zipped(content):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner/papers", content)
    return sink.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("./papers")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return sink.getvalue()


TEXT_FORMS = {
    "json lines": JSON_LINES,
    "json lines with gaps": "\n" + JSON_LINES.replace("\n", "\n \n").rstrip(),
    "numeric id": JSON_LINES.replace('"1501.00010"', "1501.00010"),
    "array": json.dumps(ROWS),
    "array, a record a line": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
    "wrapped": json.dumps({"summary": "An export", "by": [{"name": "x"}], "data": ROWS}, indent=1),
    "wrapped twice": json.dumps({"reply": {"count": float("nan"), "hits": ROWS}}),
    "keyed by id": json.dumps({row["id"]: {"Tags": row["categories"], "Text": row["abstract"]} for row in ROWS}),
    "pandas split": json.dumps({"columns": list(ROWS[0]), "index": [0, 1], "data": [list(r.values()) for r in ROWS]}),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "csv": table(),
    "semicolons": "sep=;\n" + table(";"),
    "bars": table("|"),
    "tsv": table("\t"),
    "unquoted tsv": "id\tcategories\tabstract\n" + "".join("\t".join(row.values()) + "\n" for row in ROWS),
    "title and empty rows": "Abstracts\n,,\n\n" + table(header=(" ID", "Categories ", "ABSTRACT")) + ",,\n",
    "atom": '<feed xmlns="http://www.w3.org/2005/Atom"><id>feed</id>'
    + "".join(
        f"<entry><id>http://arxiv.org/abs/{name}</id><summary>\n {text}\n</summary>"
        + "".join(f'<category term="{term}"/>' for term in terms)
        + "</entry>\n"
        for name, terms, text in EXPECTED
    )
    + "</feed>",
    "oai": '<?xml version="1.0"?>\n<OAI-PMH xmlns="urn:oai"><ListRecords>'
    + "".join(
        f"<record><header><identifier>oai:arXiv.org:{name}</identifier></header><metadata><arXiv>"
        f"<categories>{' '.join(terms)}</categories><abstract>{text}</abstract></arXiv></metadata></record>"
        for name, terms, text in EXPECTED
    )
    + "</ListRecords></OAI-PMH>",
}
PACKINGS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda content: gzip.compress(tarred(content)),
    "gz in zip": lambda content: zipped(gzip.compress(content)),
}


def essentials(records):
    return [(record.id, record.categories, record.text) for record in records]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_format_is_told_from_content(read, form, start, line_end):
    assert essentials(read("papers", start + TEXT_FORMS[form].replace("\n", line_end))) == EXPECTED


@pytest.mark.parametrize("content", [JSON_LINES.encode(), parquet(ROWS)], ids=["json lines", "parquet"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_compressed_files_and_archives(read, packing, content):
    assert essentials(read("download", PACKINGS[packing](content))) == EXPECTED


@pytest.mark.parametrize("packing", [*PACKINGS, "parquet"])
def test_a_cut_off_file_is_refused_even_when_skipping(read, packing):
    rows = [{"text": f"Number {number**3}."} for number in range(9000)]
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    whole = parquet(rows) if packing == "parquet" else PACKINGS[packing](content)
    with pytest.raises(UserError, match="download is cut off"):
        read("download", whole[: len(whole) * 3 // 4], on_error="skip")


def test_a_tar_that_stops_between_members_is_refused(read):
    with pytest.raises(UserError, match="cut off"):
        read("download", tarred(JSON_LINES.encode())[:1024])


@pytest.mark.parametrize("content", [JSON_LINES.encode() * 2, parquet(ROWS * 2)], ids=["json lines", "parquet"])
def test_standard_input_keeps_repeated_ids(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert essentials(read_records("-", ReadConfig())) == EXPECTED * 2


@pytest.mark.parametrize("cell", ['["It\'s one.", "Two."]', "[\"It's one.\", 'Two.']", "[\"It's one.\"\n 'Two.']"])
def test_a_list_of_sentences_in_a_cell(read, cell):
    (record,) = read("a.csv", 'sentences\n"' + cell.replace('"', '""') + '"\n')
    assert record.text == ["It's one.", "Two."]


def test_text_in_brackets_stays_text(read):
    text = "['Tis said] so it is [as 'they say']"
    assert read("a.jsonl", json.dumps({"text": text}))[0].text == text


def test_blank_and_null_texts_are_kept_and_numbered(read):
    records = read("a.jsonl", '{"text": null}\n\n{"text": NaN, "id": null}\n{"text": " "}\n')
    assert [(each.id, each.text, each.where) for each in records] == [
        ("1", "", "a.jsonl, line 1"),
        ("2", "", "a.jsonl, line 3"),
        ("3", " ", "a.jsonl, line 4"),
    ]


@pytest.mark.parametrize(
    ("row", "field", "text"),
    [
        ({"abstract": "No.", "Body Text": "Yes."}, "body_text", "Yes."),
        ({"abstract": "No.", "text": "Yes."}, "text", "Yes."),
        ({"paper": {"Body": "Yes."}}, "paper.body", "Yes."),
        ({"parts": [{"s": "One."}, {"s": "Two."}]}, "parts.s", ["One.", "Two."]),
    ],
)
def test_text_field(read, row, field, text):
    for content in (json.dumps(row), json.dumps([row]), parquet([row])):
        assert [each.text for each in read("a", content, text_field=field)] == [text]


def test_text_field_finds_a_table_that_looks_like_plain_text(read):
    assert [each.text for each in read("a", "Body\nOne.\nTwo.\n", text_field="body")] == ["One.", "Two."]


def test_a_tsv_cell_may_start_with_a_quotation(read):
    records = read("a.tsv", 'id\ttext\n1\t"Go", he said.\n2\t"Unclosed.\n3\tEnd.\n')
    assert [each.text for each in records] == ['"Go", he said.', '"Unclosed.', "End."]


def test_deleted_records_are_counted(read):
    deleted = '<record><header status="deleted"/></record></ListRecords>'
    *records, last = read("a.xml", TEXT_FORMS["oai"].replace("</ListRecords>", deleted))
    assert (essentials(records), last) == (EXPECTED, Skipped("deleted record", "a.xml, line 2"))


@pytest.mark.parametrize("end", ["", "\n", "\n\n\n"])
def test_chen_files(read, end):
    records = read("valid.txt", "0704.0001\nhep-ph cs.CL\nOne .\nTwo .\n\nmath/0101\nmath.CO\nOnly ." + end)
    assert essentials(records) == [
        ("0704.0001", ("hep-ph", "cs.CL"), ["One .", "Two ."]),
        ("math/0101", ("math.CO",), ["Only ."]),
    ]


WRAPPED = "We wrap this paragraph at a narrow\nwidth. It then goes on for another\nline or so."


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("Hello", ["Hello"]),
        ("Hello, world.", ["Hello, world."]),
        ("[1] showed it. We agree.", ["[1] showed it. We agree."]),
        ("Dr. Lee left.\nIt rained, so she ran.\n", [["Dr. Lee left.", "It rained, so she ran."]]),
        ("second\nfirst\n", [["second", "first"]]),
        ("A.\nB.\n\n\nC.\nD.\n", [["A.", "B."], ["C.", "D."]]),
        (f"{A}\n{B}\n\n{A}\n", [A, B, A]),
        (f"{WRAPPED}\n\n{WRAPPED}\n", [WRAPPED.replace("\n", " ")] * 2),
        ("ntsb2897txt-1-5-2 Second.\nntsb2897txt-1-5-1 First.\n", [["Second.", "First."]]),
        ('["Second.", "First."]', [["Second.", "First."]]),
        (json.dumps([A, B]), [A, B]),
        ('["A.", "B."]\n["C."]\n', [["A.", "B."], ["C."]]),
    ],
)
def test_texts_without_columns(read, content, texts):
    assert [each.text for each in read("a.txt", content)] == texts


def test_a_json_array_larger_than_the_window(read):
    rows = [{"text": f"{number} " + "word " * 2000} for number in range(700)]
    records = read("a.json", json.dumps({"data": rows}, indent=1))
    assert [each.text for each in records] == [row["text"] for row in rows]
    assert records[-1].where == f"a.json, line {3 + 3 * 699}"


def test_rs_missing_value_is_no_text(read):
    records = read("a.csv", 'id,text\n1,NA\n2,"NA is a code. It means missing."\n')
    assert [record.text for record in records] == ["", "NA is a code. It means missing."]
