import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.reading import locate
from cohlab.platform.corpus.records import SPLITS, Record
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.split_records import split_records
from cohlab.platform.corpus.stages import blocks, tokenized_input
from cohlab.platform.execution.preparing import RayCluster, prepare

pytestmark = pytest.mark.usefixtures("local_ray")

NOUNS = ["stars", "rivers", "proofs", "atoms", "graphs", "cells", "waves", "rocks"]


def abstract(number):
    first, second = random.Random(number).sample(NOUNS, 2)
    return f"We study {first} in case {number}. The {second} matter most. It works."


def write(path, texts):
    path.parent.mkdir(exist_ok=True)
    rows = [{"id": text, "text": text, "categories": ["cs.CL", "math.CO"][len(text) % 2]} for text in texts]
    path.write_text("".join(json.dumps(each | {"id": each["id"] or "blank"}) + "\n" for each in rows))
    return path


def settings(source, **changes):
    return DataConfig(source=str(source), word2vec_passes=2, dimensions=8, leaks="keep", **changes)


def texts(corpus, split):
    return corpus.split(split).column("id").to_pylist()


def featurizer(corpus):
    return Featurizer(corpus.featurizer, corpus.vocabulary, corpus.embeddings)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    records = [*map(abstract, range(200)), abstract(0).replace(" ", "  "), "Only one.", ""]
    return settings(write(tmp_path_factory.mktemp("input") / "abstracts.jsonl", records))


@pytest.fixture(scope="module")
def corpus(config, local_ray):
    return prepare(config).corpus


@pytest.fixture
def no_tokenizing(corpus, monkeypatch):
    monkeypatch.delattr(tokenized_input, "_write_folder")


def test_every_record_is_accounted_for(corpus):
    manifest = corpus.manifest
    assert manifest["skipped"] == {"one sentence": 1, "empty": 1, "duplicate": 1}
    assert manifest["skipped_examples"]["duplicate"] == ["abstracts.jsonl, line 201"]
    assert [each["records"] for each in manifest["read"]] == [203]
    assert (manifest["lengths"], manifest["sentences"]) == ({"3": 200}, 600)
    assert sorted(each for split in SPLITS for each in texts(corpus, split)) == sorted(map(abstract, range(200)))
    assert 10 <= manifest["documents"]["dev"] <= 30
    assert 10 <= manifest["documents"]["test"] <= 30


def test_vocabulary_and_vectors(corpus):
    assert corpus.vocabulary[:3] == ["<pad>", "<unk>", "."]
    assert not any(word.isdigit() for word in corpus.vocabulary)  # each occurs once
    assert corpus.embeddings.shape == (len(corpus.vocabulary), 8)
    assert not corpus.embeddings[:2].any()
    assert corpus.embeddings[2:].std() == pytest.approx(0.4)
    assert corpus.manifest["coverage"]["tokens"] == pytest.approx(14 / 15)
    last = corpus.split("dev").column("tokens")[0].as_py()[-1]
    assert [corpus.vocabulary[row] for row in last] == ["it", "works", "."]


def test_a_cache_hit_is_silent_and_imports_nothing_heavy(corpus, config):
    script = f"""
import sys
from cohlab.platform.execution.preparing import DataConfig, prepare
assert prepare({config!r}).cached
assert not {{"ray", "torch", "gensim", "nltk"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_result_does_not_depend_on_how_the_work_is_divided(corpus, config, tmp_path, monkeypatch):
    with open(config.source) as file:
        lines = file.readlines()
    for number, part in enumerate([lines[:150], lines[150:170], lines[170:]]):
        (tmp_path / f"{number}.jsonl").write_text("".join(part))
    monkeypatch.setattr(tokenized_input, "_TASK_BYTES", 1)
    monkeypatch.setattr(tokenized_input, "_LARGE_PART_BYTES", 1)
    other = prepare(replace(config, source=str(tmp_path))).corpus
    assert other.path != corpus.path
    assert other.vocabulary == corpus.vocabulary
    np.testing.assert_array_equal(other.embeddings, corpus.embeddings)
    assert all(other.split(split).table.equals(corpus.split(split).table) for split in SPLITS)


def test_long_input_is_read_in_blocks(config, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 100)
    found = blocks.read_blocks(list(enumerate(locate(config.source).parts)), config)
    assert [(each.position, len(each.records)) for each in found] == [
        ((0, 0), 100),
        ((0, 1), 100),
        ((0, 2), 3),
    ]


@pytest.mark.usefixtures("no_tokenizing")
def test_limits_are_nested_parts_of_train(corpus, config):
    small, large = (prepare(replace(config, limit=limit)).corpus for limit in (10, 40))
    assert (len(small.split("train")), len(large.split("train"))) == (10, 40)
    assert set(texts(small, "train")) < set(texts(large, "train")) < set(texts(corpus, "train"))
    assert texts(small, "test") == texts(corpus, "test")
    assert small.manifest["left_out"] == {"data.limit": len(corpus.split("train")) - 10}


@pytest.mark.usefixtures("no_tokenizing")
def test_categories(corpus, config):
    chosen = prepare(replace(config, categories="CS")).corpus
    assert texts(chosen, "train") == [each for each in texts(corpus, "train") if len(each) % 2 == 0]
    with pytest.raises(UserError, match=r"no training document is in c\. Choose from: cs, math"):
        prepare(replace(config, categories="c"))


@pytest.mark.usefixtures("no_tokenizing")
def test_other_vectors_and_a_token_cap(config, tmp_path):
    (tmp_path / "glove.txt").write_text("We 1 2\nunseen 3 4\n")
    corpus = prepare(replace(config, vectors=str(tmp_path / "glove.txt"), max_tokens=5)).corpus
    assert corpus.embeddings[corpus.vocabulary.index("we")].tolist() == [1, 2]
    assert corpus.vocabulary[-1] == "unseen"
    assert corpus.manifest["truncated"] == 200
    assert [len(each) for each in corpus.split("test").column("tokens")[0]] == [5, 5, 3]


def test_given_splits_share_no_document_and_train_alone_makes_the_vocabulary(tmp_path):
    held_out = "Secret words here. Secret words there."
    write(tmp_path / "train.jsonl", map(abstract, range(8)))
    write(tmp_path / "dev.jsonl", [abstract(0), abstract(1), held_out])
    write(tmp_path / "test.jsonl", [abstract(1), abstract(2), abstract(2)])
    corpus = prepare(settings(tmp_path)).corpus
    assert texts(corpus, "train") == list(map(abstract, range(3, 8)))
    assert texts(corpus, "dev") == [abstract(0), held_out]
    assert texts(corpus, "test") == [abstract(1), abstract(2)]
    assert corpus.manifest["skipped"] == {"duplicate": 1, "duplicate of a dev or test document": 4}
    assert "secret" not in corpus.vocabulary


def test_kept_splits_lose_only_the_overlap_and_only_from_train(tmp_path):
    write(tmp_path / "train.jsonl", map(abstract, [0, 1, 2, 3, 3, 4]))
    write(tmp_path / "dev.jsonl", map(abstract, [0, 1]))
    write(tmp_path / "test.jsonl", map(abstract, [1, 2, 2]))
    config = settings(tmp_path, keep_splits=True)
    corpus = prepare(config).corpus
    for split, numbers in {"train": [3, 3, 4], "dev": [0, 1], "test": [1, 2, 2]}.items():
        assert texts(corpus, split) == list(map(abstract, numbers))
        assert [each.id for each in split_records(config.source, config, split, RayCluster())] == texts(corpus, split)
    assert corpus.warnings[0].partition(": ")[2].split("; ") == [
        "3 in train and also in dev or test, removed from train (train.jsonl, line 1)",
        "1 in both dev and test, kept (dev.jsonl, line 2)",
        "1 repeated within train, kept (train.jsonl, line 5)",
        "1 repeated within test, kept (test.jsonl, line 3).",
    ]
    assert prepare(replace(config, keep_splits=False)).corpus.manifest["documents"]["test"] == 2


@pytest.mark.usefixtures("no_tokenizing")
def test_keeping_splits_that_are_not_there_is_said(corpus, config):
    kept = prepare(replace(config, keep_splits=True)).corpus
    assert "no published splits" in kept.warnings[0]
    assert kept.manifest["documents"] == corpus.manifest["documents"]


def test_the_command_gives_the_stored_warnings(corpus, config, cli):
    words = ["prepare", f"data={config.source}", "data.word2vec_passes=2", "data.dimensions=8", "data.leaks=keep"]
    assert any("'It works.' occurs in the last sentence only" in each for each in corpus.warnings)
    assert json.loads(cli(*words, "format=json")[1])["warnings"] == corpus.warnings
    assert "Warning: Position leak in abstracts.jsonl" in cli(*words)[1]


def test_a_missing_dev_comes_out_of_train(tmp_path):
    write(tmp_path / "train.jsonl", map(abstract, range(2)))
    write(tmp_path / "test.jsonl", [abstract(9)])
    corpus = prepare(settings(tmp_path)).corpus
    assert corpus.manifest["documents"] == {"train": 1, "dev": 1, "test": 1}
    assert texts(corpus, "test") == [abstract(9)]


def test_three_documents_are_the_least(tmp_path):
    corpus = prepare(settings(write(tmp_path / "test.jsonl", map(abstract, range(3))))).corpus
    assert corpus.manifest["documents"] == {"train": 1, "dev": 1, "test": 1}
    with pytest.raises(UserError, match=r"has 0 distinct .*skipped: 1 one sentence"):
        prepare(settings(write(tmp_path / "one.jsonl", ["Alone."])))


def test_a_mistake_found_by_a_task_is_a_plain_error_or_a_skip(tmp_path, home):
    path = write(tmp_path / "a.jsonl", [*map(abstract, range(5)), "It goes on. " * 1001])
    with pytest.raises(UserError, match=r"^a\.jsonl, line 6: too many sentences") as caught:
        prepare(settings(path))
    assert type(caught.value) is UserError
    assert not list(home.rglob("*.arrow"))
    assert prepare(settings(path, on_error="skip")).corpus.manifest["skipped"] == {"too many sentences": 1}


@pytest.mark.parametrize(("name", "documents", "pairs"), [("accidents", 100, 1986), ("earthquakes", 99, 1956)])
def test_benchmark_test_sets_stay_whole(name, documents, pairs, corpora):
    test = prepare(settings(name)).corpus.split("test")
    assert (len(test), len(test.column("permutations").flatten())) == (documents, pairs)


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folder, pieces = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *NOUNS]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.mark.usefixtures("no_tokenizing")
@pytest.mark.parametrize("encoder", ["mean", "tiny_bert"])
def test_the_featurizer_repeats_what_prepare_stored(encoder, config, request):
    name = encoder if encoder == "mean" else request.getfixturevalue(encoder)
    corpus = prepare(replace(config, sentence_vectors=name)).corpus
    for split in SPLITS:
        stored = corpus.split(split)
        made = featurizer(corpus).documents(Record(text, text, "") for text in texts(corpus, split))
        assert made.column("sentences").equals(stored.column("sentences"))
        assert made.column("tokens").equals(stored.column("tokens"))
        np.testing.assert_allclose(made.vectors, stored.vectors, atol=1e-5)
        assert not np.allclose(stored.vectors[0], stored.vectors[1])


def test_the_featurizer_keeps_every_record():
    embeddings = np.array([[0], [0], [2], [5]], np.float32)
    options = {"max_tokens": 3, "lowercase": True, "sentence_vectors": "mean"}
    featurize = Featurizer(options, ["<pad>", "<unk>", "a", "b"], embeddings).documents
    records = [Record("1", " ", ""), Record("2", "A new b b", ""), Record("3", ["b", ""], "", (), [[1, 0]])]
    documents = featurize(records)
    assert documents.column("tokens").to_pylist() == [[], [[2, 1, 3]], [[3], [1]]]
    assert documents.column("permutations").to_pylist() == [None, None, [[1, 0]]]
    assert documents.vectors.tolist() == [[3.5], [5], [0]]
    assert len(featurize([])) == 0
    assert featurize(records[:1]).sizes.tolist() == [0]
