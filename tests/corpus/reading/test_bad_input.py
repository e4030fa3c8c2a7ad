import io
import json
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import MAX_RECORD_BYTES, MAX_SENTENCES, read_records
from cohlab.platform.corpus.records import Skipped
from cohlab.platform.corpus.settings import ReadConfig

GOOD = b'{"text": "Good."}\n'
LONG = b"x" * (MAX_RECORD_BYTES + 1)
MANY = ["A."] * (MAX_SENTENCES + 1)


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


MALFORMED = [
    ("a.jsonl", GOOD + b'{"text": "Bad\n' + GOOD, "line 2", "malformed JSON"),
    ("a.json", b'{"text": "Bad\n' + GOOD * 2, "line 1", "malformed JSON"),
    ("a.jsonl", GOOD + b"[" * 100_000 + b"\n" + GOOD, "line 2", "malformed JSON"),
    ("a.jsonl", GOOD + b'{"text": 3}\n' + GOOD, "line 2", "not text"),
    ("a.jsonl", b'{"title": "Bad."}\n' + GOOD * 2, "line 1", "no text column"),
    ("a.jsonl", GOOD + b'{"text": "caf\xe9"}\n' + GOOD, "line 2", "wrong encoding"),
    ("a.jsonl", GOOD + b'{"text": "\\ud800"}\n' + GOOD, "line 2", "wrong encoding"),
    ("a.jsonl", GOOD + b'{"text": "' + LONG + b'"}\n' + GOOD, "line 2", "record too large"),
    (
        "a.jsonl",
        GOOD + json.dumps({"sentences": MANY}).encode() + b"\n" + GOOD,
        "line 2",
        "too many sentences",
    ),
    ("a.json", b"[" + GOOD + b',{"text": [1]},\n' + GOOD + b"]", "line 2", "not text"),
    ("a.csv", b"id,text\n1,Good.\n2,Bad, unquoted.\n3,Good.\n", "line 3", "wrong number of cells"),
    ("a.csv", b'id,text\n1,"Bad.\n2,Good.\n3,"Good."\n', "line 2", "malformed CSV"),
    ("a.csv", b'id,text\n1,Good.\n2,Good.\n3,"Cut o', "line 4", "malformed CSV"),
    ("a.csv", b"id,text\n1,Good.\n2,caf\xe9\n3,Good.\n", "line 3", "wrong encoding"),
    ("a.csv", b"id,text\n1,Good.\n2," + LONG + b"\n3,Good.\n", "line 3", "record too large"),
    ("a.txt", b"Good.\n\ncaf\xe9\nMore.\n\nGood.\n", "line 3", "wrong encoding"),
    ("a.txt", b"Good.\n\n" + "\n".join(MANY).encode() + b"\n\nGood.", "line 3", "too many sentences"),
    ("a.txt", b"1\ncs\nGood.\n\nNo id here.\nNone.\n\n3\ncs\nGood.", "line 5", "no id or categories"),
    ("a.parquet", parquet(text=[b"Good.", b"caf\xe9", b"Good."]), "row 2", "wrong encoding"),
    ("a.parquet", parquet(text=["Good.", LONG.decode(), "Good."]), "row 2", "record too large"),
]


@pytest.mark.parametrize(
    ("name", "content", "place", "reason"), MALFORMED, ids=[f"{each[0]} {each[3]}" for each in MALFORMED]
)
def test_a_malformed_record_stops_the_run_or_is_skipped_alone(read, name, content, place, reason):
    with pytest.raises(UserError, match=f"{name}, {place}: {reason}"):
        read(name, content)
    items = read(name, content, on_error="skip")
    assert [each for each in items if isinstance(each, Skipped)] == [Skipped(reason, f"{name}, {place}")]
    assert ["".join(each.text) for each in items if not isinstance(each, Skipped)] == ["Good."] * 2


ENTITY = "<!DOCTYPE feed [<!ENTITY e {}>]><feed><entry><summary>&e;</summary></entry></feed>"
UNREADABLE = [
    ("a.csv", "", "is empty"),
    ("a.txt", "\ufeff \n\n", "is empty"),
    ("a.csv", "id,text\n", "no records"),
    ("a.json", "[]", "no records"),
    ("a.csv", "Export\nid,body\n1,Hi.\n", "no text column.*'id', 'body'.*text_field"),
    ("a", "id,body\n1,Hi.\n", "no text column.*'body'"),
    ("a.jsonl", '{"body": "Hi."}\n' * 2, "no text column.*'body'"),
    ("a.json", '{"hits": [{"body": "Hi."}]}', "no text column.*'body'"),
    ("a.parquet", parquet(body=["Hi."]), "no text column.*'body'"),
    ("a.csv", "Abstract,summary\nA.,B.\n", "'Abstract' and 'summary'.*text_field"),
    ("a.csv", "text,text\nA.,B.\n", "Rename one"),
    ("a.jsonl", '{"text": "A.", "summary": "B."}', "'text' and 'summary'"),
    ("a.parquet", parquet(text=["A."], abstract=["B."]), "'text' and 'abstract'"),
    ("a.csv", "text\nHi.\n".encode("utf-16"), "wrong encoding.*UTF-16"),
    ("a.csv", "text\nHi.\n".encode("utf-16-le"), "wrong encoding.*UTF-16"),
    ("a.json", '[\n{"text": "A."},\n{"text": "B', "line 3.*cut off"),
    ("a.json", '[\n{"text": "A."},\n{"text" "B."}\n]', "line 3: malformed JSON"),
    ("a.xml", "<feed>\n<entry><summary>A", "line 2.*cut off"),
    ("a.xml", "<feed>\n<entry>A & B</entry></feed>", "line 2: malformed XML"),
    ("a.xml", ENTITY.format('"text"'), "entities"),
    ("a.xml", ENTITY.format('SYSTEM "beside.txt"'), "entities"),
    ("a.xml", '<?xml version="1.0" encoding="none"?><feed/>', "encoding"),
    ("a.xml", "<rss><item/></rss>", "Only Atom, OAI-PMH"),
    ("a.xml", '<OAI-PMH><error code="badVerb"/></OAI-PMH>', "error reply.*badVerb"),
    ("a.csv", "<!DOCTYPE html><html></html>", "web page"),
    ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
    ("a.bin", bytes(range(256)), "binary"),
]


@pytest.mark.parametrize("on_error", ["fail", "skip"])
@pytest.mark.parametrize(("name", "content", "cause"), UNREADABLE, ids=[f"{each[0]} {each[2]}" for each in UNREADABLE])
def test_an_unreadable_file_gets_its_cause(read, name, content, cause, on_error):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(name, content, on_error=on_error)


@pytest.mark.parametrize("columns", [{"text": {"0": "A."}}, {"id": [1, 2], "text": ["A.", "B."]}])
def test_json_saved_by_column_is_not_taken_for_one_document(read, columns):
    with pytest.raises(UserError, match="one object for each document"):
        read("a.json", json.dumps(columns))


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.txt", ""),
        ("a.jsonl", '{"text": "'),
        ("a.json", '[{"text": "'),
        ("a.csv", 'text\n"'),
        ("a.xml", "<feed><entry>"),
    ],
)
def test_a_huge_record_is_refused_without_being_held(save, name, start):
    path = save(name, start.encode() + LONG * 16)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="record too large"):
            list(read_records(str(path), ReadConfig()))
        assert tracemalloc.get_traced_memory()[1] < 8 * MAX_RECORD_BYTES
    finally:
        tracemalloc.stop()


def test_a_document_at_the_sentence_limit_is_read(read):
    assert read("a.txt", "\n".join(MANY[1:]))[0].text == MANY[1:]


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [("../a.txt", "Hi.", "leads out"), ("a.txt", "a" * 2**21, "grows more than")],
    ids=["path", "size"],
)
def test_a_refused_archive_leaves_nothing(read, home, member, content, cause):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, content)
    with pytest.raises(UserError, match=cause):
        read("a.zip", sink.getvalue())
    assert [path for path in (home / "inputs" / "unpacked").iterdir() if path.suffix != ".lock"] == []


def test_half_a_pair_is_told_of_the_other_half(read):
    with pytest.raises(UserError, match="give both `better` and `worse`"):
        read("a.csv", "id,Worse\n1,It rained. We left.\n")
