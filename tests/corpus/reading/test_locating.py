import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import MAX_RECORD_BYTES, locate, read_part, read_records
from cohlab.platform.corpus.records import Skipped
from cohlab.platform.corpus.settings import ReadConfig

ROW = '{"text": "Hi."}\n'
SKIP = ReadConfig(on_error="skip")


def items(source, config=SKIP):
    return [item for part in source.parts for item in read_part(pickle.loads(pickle.dumps(part)), config)]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train-00000-of-00002.jsonl", "train"),
        ("arxiv_VALID.jsonl", "dev"),
        ("Validation/0.jsonl", "dev"),
        ("test-perm/a.jsonl", "test"),
        ("test/val2.jsonl", "dev"),
        ("latest.jsonl", None),
        ("train_test.jsonl", None),
    ],
)
def test_names_give_splits(save, tmp_path, name, split):
    save(name, ROW)
    assert [part.split for part in locate(str(tmp_path / "corpus")).parts] == [split]


def test_names_above_the_root_do_not_count(save):
    path = save("test/test_corpus/a.jsonl", ROW)
    for data in (path, path.parent, path.parent / "*.jsonl"):
        assert locate(str(data)).parts[0].split is None
    assert locate(str(path.parent.parent)).parts[0].split == "test"


def test_a_folder_lists_what_it_passes_over(save):
    for name in ("README.md", "LICENSE", ".DS_Store", "load.py", "dataset_info.json", "a-10.jsonl"):
        save(name, ROW)
    source = locate(str(save("a-2.jsonl", ROW).parent))
    assert [each.id for each in items(source)] == ["a-2.jsonl:1", "a-10.jsonl:1"]
    assert source.ignored == (".DS_Store", "LICENSE", "README.md", "dataset_info.json", "load.py")


def test_a_glob_takes_what_it_matches(save, tmp_path):
    for name in ("train/a.out", "dev/deep/b.out", "train/c.jsonl"):
        save(name, ROW)
    parts = locate(f"{tmp_path}/corpus/**/*.out").parts
    assert [(part.label, part.split) for part in parts] == [
        ("dev/deep/b.out", "dev"),
        ("train/a.out", "train"),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("acidents", "Did you mean 'accidents'"),
        ("arxiv", "Kaggle.*Put its files in .*arxiv"),
        ("earthquakes", "people.csail.mit.edu"),
        ("a/b.csv", "no file or folder a/b.csv"),
        ("*.csv", "No file matches"),
        (".", "holds no data files"),
        ("ftp://127.0.0.1/a", "Cannot read ftp://"),
    ],
)
def test_data_that_is_not_there(tmp_path, monkeypatch, data, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COHLAB_DATA", str(tmp_path))
    with pytest.raises(UserError, match=cause):
        locate(data)


def test_the_fingerprint_follows_content_and_split_but_not_place(save):
    def fingerprint(name, content):
        return locate(str(save(name, content).parent)).fingerprint()

    first = fingerprint("a/train.jsonl", ROW)
    assert fingerprint("b/train-0.jsonl", ROW) == first
    assert fingerprint("c/test.jsonl", ROW) != first
    assert fingerprint("a/train.jsonl", ROW.replace("Hi", "Ho")) != first


def test_a_large_file_is_hashed_again_only_when_its_time_or_size_changes(save, home):
    path = save("a.jsonl", ROW * 70_000)
    first, stamp = locate(str(path)).fingerprint(), path.stat().st_mtime_ns
    path.write_text(ROW.replace("Hi", "Ho") * 70_000)
    os.utime(path, ns=(stamp, stamp))
    assert locate(str(path)).fingerprint() == first
    os.utime(path, ns=(stamp, stamp + 10**9))
    assert locate(str(path)).fingerprint() != first


@pytest.mark.parametrize("part_bytes", [1, 17, 64, 300])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_cutting_json_lines_changes_no_id_or_line(save, part_bytes, line_end):
    lines = [json.dumps({"text": "é" * number}, ensure_ascii=False) for number in range(30)]
    lines[7:7] = ["", " ", "{broken", ""]
    lines[30:30] = ["x" * (2 * MAX_RECORD_BYTES + 5)]
    path = str(save("a.jsonl", "\ufeff" + line_end.join(lines)))
    whole, cut = locate(path), locate(path, part_bytes)
    assert len(cut.parts) > len(whole.parts) == 1
    assert items(cut) == items(whole)
    assert cut.fingerprint() == whole.fingerprint()
    assert sum(part.size for part in cut.parts) == whole.parts[0].size
    assert Skipped("malformed JSON", "a.jsonl, line 10") in items(cut)


def test_cutting_parquet_changes_no_id_or_row(tmp_path):
    pq.write_table(pa.table({"text": [f"Text {n}." for n in range(1, 26)]}), tmp_path / "a", row_group_size=4)
    source = locate(str(tmp_path / "a"), 200)
    assert len(source.parts) > 1
    expected = [(str(n), f"Text {n}.", f"a, row {n}") for n in range(1, 26)]
    assert [(each.id, each.text, each.where) for each in items(source)] == expected


@pytest.fixture
def permuted(save):
    sentences = ["Same.", "Middle.", "Same.", "End."]
    for suffix, order in {"": "0123", ".perm-1-p": "0123", ".perm-2-p": "3012", ".perm-10-p": "1230"}.items():
        lines = [f"apwsE950424.0128-{index}: {sentences[int(index)]} \n" for index in order]
        path = save(f"dev-perm/story{suffix}", "".join(lines))
    return path.parent


def test_permutations_are_orders_of_the_untagged_original(permuted, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "gztar", permuted.parent)
    for data in (permuted, permuted.parent, permuted / "*", archive):
        source = locate(str(data))
        (record,) = items(source)
        assert (source.parts[0].split, record.text) == ("dev", ["Same.", "Middle.", "Same.", "End."])
        assert record.permutations == [[3, 0, 1, 2], [1, 0, 3, 2]]


def test_a_file_that_is_no_permutation_is_reported(permuted):
    (permuted / "story.perm-3-p").write_text("apwsE950424.0128-0: Other.\n")
    with pytest.raises(UserError, match=r"story\.perm-3-p: not a permutation"):
        items(locate(str(permuted)), ReadConfig())
    skipped, record = items(locate(str(permuted)))
    assert (skipped.reason, len(record.permutations)) == ("not a permutation", 2)


@pytest.fixture
def server(tmp_path, home, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            target.write(source.read(10 if "cut" in self.path else None))

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "corpus")) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://me:secret@127.0.0.1:{http.server_port}"
        http.shutdown()


def test_a_url_is_downloaded_once_for_each_version(server, save, home):
    path = save("train.jsonl.gz", gzip.compress(ROW.encode()))
    url = f"{server}/train.jsonl.gz?token=secret"
    source = locate(url)
    assert (source.name, source.parts[0].split, items(source)[0].text) == ("train.jsonl.gz", "train", "Hi.")
    assert "secret" not in repr(source)
    assert source.fingerprint() == locate(str(path)).fingerprint()
    assert locate(url) == source  # the copy's time included
    save("train.jsonl.gz", gzip.compress(ROW.encode() * 2))
    assert len(items(locate(url))) == 2


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "404"), ("cut.jsonl", "cut off")])
def test_a_failed_download_names_the_cause_and_no_secret(server, save, home, name, cause):
    save("cut.jsonl", ROW)
    with pytest.raises(UserError, match=cause) as failure:
        locate(f"{server}/{name}?token=secret")
    assert "secret" not in str(failure.value)
    assert not list(home.glob("inputs/downloads/*"))


def test_lee_is_read_without_heavy_imports():
    script = (
        "import sys; from cohlab.platform.corpus.reading import read_records;"
        "from cohlab.platform.corpus.settings import ReadConfig;"
        "print(len(list(read_records('lee', ReadConfig()))),"
        "*{'ray', 'torch', 'gensim', 'nltk', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "300\n"


@pytest.mark.parametrize(("name", "tests", "pairs"), [("accidents", 100, 1986), ("earthquakes", 99, 1956)])
def test_barzilay_lapata(corpora, name, tests, pairs):
    splits = {part.split: list(read_part(part, ReadConfig())) for part in locate(name).parts}
    assert {split: len(records) for split, records in splits.items()} == {
        "train": 100,
        "dev": 10,
        "test": tests,
    }
    assert sum(len(record.permutations or []) for record in splits["test"]) == pairs
    text = " ".join(" ".join(record.text) for records in splits.values() for record in records)
    assert "apwsE" not in text
    assert "txt-" not in text


def test_real_samples(corpora):
    samples = corpora.parent / "samples"
    if not samples.is_dir():
        pytest.skip("there are no samples beside the corpora")
    records = list(read_records(str(samples), ReadConfig()))
    counts = Counter(record.where.partition(",")[0] for record in records)
    assert list(counts.values()) == [10, 10, 100, 200, 129, 200, 100, 60]
    assert all(record.text.strip() and record.categories and ":" not in record.id for record in records)
