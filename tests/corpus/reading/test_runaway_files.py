"""Small files that stand for far more than they hold. Each is refused, or read at the cost of its content."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cohlab.models.errors import UserError

TEXT = "It rained all day. We stayed in."
ROW = json.dumps({"text": TEXT})
GROWS = "grows more than 200 times"
SHEET = "xl/worksheets/sheet1.xml"
CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def workbook(rows, replacing=(b"", b"")):
    """A workbook of these rows, in whose sheet one piece of XML has been replaced by another."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as original, zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as copy:
        assert replacing[0] in original.read(SHEET)
        for name in original.namelist():
            copy.writestr(name, original.read(name).replace(*replacing) if name == SHEET else original.read(name))
    return sink.getvalue()


def parquet(column):
    pq.write_table(pa.table({"text": column}), sink := io.BytesIO(), compression="zstd", store_schema=False)
    return sink.getvalue()


def arrow(column):
    table, options = pa.table({"text": column}), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_a_row_numbered_two_billion_is_read(read):
    content = workbook([["text"], [TEXT], ["The last. The end."]], (b'<row r="3"', b'<row r="2000000000"'))
    assert [(record.where.split()[-1], record.text) for record in read("a.xlsx", content)] == [
        ("2", TEXT),
        ("2000000000", "The last. The end."),
    ]


def test_an_empty_cell_in_the_last_column_of_each_row_changes_nothing(read):
    rows = [["id", None, "text"], *([datetime(2020, 1, day), None, TEXT] for day in range(1, 30))]
    records = read("a.xlsx", workbook(rows, (b"</row>", b'<c r="XFD1"/></row>')))
    assert records == read("a.xlsx", workbook(rows))
    assert (len(records), records[0].id, records[0].text) == (29, "2020-01-01 00:00:00", TEXT)


def test_a_workbook_of_blank_space_is_refused(read):
    with pytest.raises(UserError, match=f"{GROWS}.*Save it as CSV"):
        read("a.xlsx", workbook([["text"], [TEXT]], (b"</row>", b"</row>" + b" " * 2**21)))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    ("name", "start", "blank"),
    [("a.json", f"[{ROW},", " "), ("a.jsonl", f"{ROW}\n{ROW}", "\n"), ("a.csv", f"id,text\n1,{TEXT}", "\n,")],
)
def test_compressed_blank_space_is_refused(read, codec, name, start, blank):
    with pytest.raises(UserError, match=f"{name}.{codec} {GROWS}"):
        read(f"{name}.{codec}", CODECS[codec](start.encode()) + CODECS[codec](blank.encode() * 2**16) * 40)


def test_compressed_members_of_an_archive_share_its_limit(read):
    member = gzip.compress(f"[{ROW}{' ' * 500_000}]".encode())
    assert len(read("a.json.gz", member)) == 1
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w:gz") as archive:
        for number in range(20):
            header = tarfile.TarInfo(f"{number}.json.gz")
            header.size = len(member)
            archive.addfile(header, io.BytesIO(member))
    with pytest.raises(UserError, match=GROWS):
        read("all.tar.gz", sink.getvalue())


@pytest.mark.parametrize(
    ("name", "header", "line", "blank"),
    [
        ("a.jsonl", ROW, ROW, ""),
        ("a.txt", TEXT, TEXT, " "),
        ("a.csv", "id,text", f"1,{TEXT}", ""),
        ("a.csv", "id,text", f"1,{TEXT}", ',""'),
    ],
)
def test_lines_keep_their_numbers_after_many_blank_ones(read, name, header, line, blank):
    *_, before, after = read(name, "\n".join([header, line, *[blank] * 1000, line]))
    assert [(record.where, record.text) for record in (before, after)] == [
        (f"{name}, line 2", TEXT),
        (f"{name}, line 1003", TEXT),
    ]


def test_a_quoted_cell_keeps_lines_that_look_like_empty_rows(read):
    (record,) = read("a.csv", 'id,text\n1,"One.\n\n,\n""\nTwo."\n')
    assert record.text == 'One.\n\n,\n"\nTwo.'


def test_millions_of_blank_lines_are_refused(read):
    with pytest.raises(UserError, match="lines are blank"):
        read("a.jsonl", f"{ROW}\n{ROW}" + "\n" * 2**21, on_error="skip")


def test_quotes_that_would_have_every_row_read_to_the_end_are_refused(read):
    with pytest.raises(UserError, match="Row after row opens a quote"):
        read("a.tsv", "id\ttext\n" + 'a"\t"b\n' * 10_000)


def test_a_text_that_begins_like_a_list_and_goes_on_in_blanks_is_read(read):
    text = '["It."' + " " * 500_000 + "rained."
    assert [record.text for record in read("a.jsonl", json.dumps({"text": text}))] == [text]


@pytest.mark.parametrize("write", [parquet, arrow])
@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.nulls(10**6, pa.string()),
        lambda: pa.DictionaryArray.from_arrays([0] * 1000, [TEXT * 1000]),
        lambda: pa.ListArray.from_arrays([0, 10**6], pa.repeat("", 10**6)),
        lambda: [f"{number}{' ' * 10**6}" for number in range(4)],
    ],
    ids=["empty rows", "one text in every row", "empty sentences", "blank space"],
)
def test_a_table_that_declares_far_more_than_it_holds_is_refused(read, write, column):
    with pytest.raises(UserError, match=GROWS):
        read(f"a.{write.__name__}", write(column()), on_error="skip")
