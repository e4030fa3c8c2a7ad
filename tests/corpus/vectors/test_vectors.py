import gzip
import os
import pickle
import struct

import numpy as np
import pyarrow as pa
import pytest
from gensim.models import KeyedVectors, Word2Vec

from cohlab.models.errors import UserError
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.vocabulary import coverage
from cohlab.platform.corpus.vectors.files import read_vectors
from cohlab.platform.corpus.vectors.pretrained import load_vectors, vectors_fingerprint

WORDS = ["</s>", "the", "Paris", "New_York", "café", "paris", "river", "rare"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)
COUNTS = pa.table({"word": ["the", "of", "paris", "rare", "typo"], "count": [10, 5, 3, 1, 1]})


@pytest.fixture
def keyed():
    vectors = KeyedVectors(5)
    vectors.add_vectors(WORDS, VECTORS)
    return vectors


def everything(path):
    words, vectors = zip(*read_vectors(path, lambda word: True), strict=True)
    return list(words), np.stack(vectors)


def save_as_notepad(keyed, path):
    keyed.save_word2vec_format(path)
    with open(path, "r+b") as file:
        text = b"\xef\xbb\xbf" + file.read().replace(b"\n", b" \r\n") + b"\r\n"
        file.seek(0)
        file.write(text)


def save_as_original_tool(keyed, path):
    rows = [word.encode() + b" " + keyed[word].tobytes() + b"\n" for word in WORDS]
    with open(path, "wb") as file:
        file.writelines([b"8 5\n", *rows])


SAVERS = {
    "a.bin": lambda keyed, path: keyed.save_word2vec_format(path, binary=True),
    "a.bin.gz": lambda keyed, path: keyed.save_word2vec_format(path, binary=True),
    "original.bin": save_as_original_tool,
    "a.vec": lambda keyed, path: keyed.save_word2vec_format(path),
    "notepad.txt": save_as_notepad,
    "glove.txt.bz2": lambda keyed, path: keyed.save_word2vec_format(path, write_header=False),
    "a.kv": lambda keyed, path: keyed.save(path),
    "large.kv": lambda keyed, path: keyed.save(path, sep_limit=1),
    "large.kv.gz": lambda keyed, path: keyed.save(path, sep_limit=1),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats(name, keyed, tmp_path):
    SAVERS[name](keyed, str(tmp_path / name))
    words, vectors = everything(tmp_path / name)
    assert words == WORDS
    np.testing.assert_array_equal(vectors, VECTORS)


@pytest.mark.parametrize("sep_limit", [1, 10**6])
def test_a_whole_gensim_model(sep_limit, tmp_path):
    model = Word2Vec([WORDS], vector_size=4, min_count=1, workers=1)
    model.save(str(tmp_path / "a.model"), sep_limit=sep_limit)
    words, vectors = everything(tmp_path / "a.model")
    assert words == model.wv.index_to_key
    np.testing.assert_array_equal(vectors, model.wv.vectors)


@pytest.mark.parametrize("values", [b"1 2\n", bytes(8)], ids=["text", "binary"])
def test_a_word_that_is_cut_within_a_character_is_left_out(values, tmp_path):
    (tmp_path / "a.vec").write_bytes(b"3 2\n" + b"".join(word + b" " + values for word in (b"a", b"caf\xc3", b"b")))
    assert everything(tmp_path / "a.vec")[0] == ["a", "b"]


def test_a_glove_word_may_hold_spaces(tmp_path):
    (tmp_path / "glove.txt").write_text("a 1 2\n. . . 3 4\n")
    assert everything(tmp_path / "glove.txt")[0] == ["a", ". . ."]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"", "is empty"),
        ("a.txt", b"a 1 2\nb 1\n", "line 2"),
        ("a.txt", b"some plain prose\n", "other than numbers on line 1"),
        ("a.txt", b"a 1 nan\n", "not finite"),
        ("a.txt", b"3 2\na 1 2\n", "declares 3 vectors but holds 1"),
        ("a.txt", "a 1 2".encode("utf-16"), "UTF-16"),
        ("a.bin", b"2 2\na " + bytes(8) + b"b \0", "declares 2 vectors but holds 1"),
        ("a.gz", gzip.compress(b"a 1 2\n" * 99, mtime=0)[:-9], "cut off"),
        ("a.bin", struct.pack("<12id", 100, 5, 5, 5, 5, 1, 2, 2, 2000, 3, 6, 100, 1e-4), r"fastText .* old .*\.vec"),
        ("a.gz", gzip.compress(b"a 1 2" + b"\n" * 2**21, mtime=0), "mostly blank lines"),
        ("a.zip", b"PK\x03\x04", "zip archive"),
        ("a.pkl", pickle.dumps({"a": 1}), "gensim did not save"),
    ],
)
def test_bad_files(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} .*{cause}"):
        everything(tmp_path / name)


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "a.kv").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(UserError):
        everything(tmp_path / "a.kv")
    assert not (tmp_path / "made").exists()


def test_training_words_come_first_and_then_frequent_others(keyed, tmp_path):
    keyed.save(str(tmp_path / "a.kv"))
    loaded = load_vectors(COUNTS, DataConfig(vectors=str(tmp_path / "a.kv"), extra_words=1))
    assert loaded.words == ["the", "of", "paris", "rare", "café"]
    np.testing.assert_array_equal(loaded.vectors[[0, 2, 3, 4]], keyed[["the", "Paris", "rare", "café"]])
    assert loaded.vectors[1].any()
    assert coverage(COUNTS, loaded) == {"tokens": 14 / 20, "types": 3 / 5}


def test_cased_text_falls_back_to_lower_case_vectors(keyed, tmp_path):
    keyed.save(str(tmp_path / "a.kv"))
    counts = pa.table({"word": ["The", "Paris", "paris"], "count": [1, 1, 1]})
    loaded = load_vectors(counts, DataConfig(vectors=str(tmp_path / "a.kv"), lowercase=False, extra_words=0))
    np.testing.assert_array_equal(loaded.vectors, keyed[["the", "Paris", "paris"]])


def test_a_downloaded_name_is_found_in_gensims_folder(keyed, tmp_path, monkeypatch):
    name = "glove-wiki-gigaword-50"
    (tmp_path / name).mkdir()
    keyed.save_word2vec_format(str(tmp_path / name / f"{name}.gz"))
    monkeypatch.setenv("GENSIM_DATA_DIR", str(tmp_path))
    np.testing.assert_array_equal(load_vectors(COUNTS, DataConfig(vectors=name)).vectors[0], keyed["the"])


def test_the_fingerprint_covers_arrays_saved_apart(keyed, tmp_path):
    path = str(tmp_path / "a.kv")
    keyed.save(path, sep_limit=1)
    before = vectors_fingerprint(path)
    np.save(f"{path}.vectors.npy", VECTORS.astype(np.float64) + 1)
    assert vectors_fingerprint(path) != before
