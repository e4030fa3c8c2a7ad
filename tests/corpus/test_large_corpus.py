"""What `prepare` does for a large corpus, on a small one that is declared to be large."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import ray

from cohlab.platform.corpus import sizes
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages import ray_data, sharded_word2vec, tokenized_input
from cohlab.platform.corpus.stages.sharded_word2vec import as_if_in_turn, rounds
from cohlab.platform.execution.preparing import prepare

TOPICS = [[f"{topic}{letter}" for letter in "abcdefghij"] for topic in ("star", "cell", "rock", "wave")]


def document(number):
    """Each sentence has the words of one topic."""
    draw = random.Random(number)
    return [" ".join(draw.choices(draw.choice(TOPICS), k=12)) for _ in range(4)]


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for index, numbers in enumerate(np.array_split(np.arange(900), files)):
        rows = [{"id": f"d{number}", "sentences": document(number)} for number in numbers.tolist()]
        (folder / f"{index}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return DataConfig(source=str(folder), dimensions=8, word2vec_passes=6, max_tokens=10, leaks="keep")


def declare_large(patch):
    patch.setattr(sizes, "SMALL_INPUT_BYTES", 0)
    patch.setattr(sizes, "SMALL_TRAIN_DOCUMENTS", 100)
    patch.setattr(sizes, "SMALL_TRAIN_TOKENS", 10_000)
    patch.setattr(sharded_word2vec, "_SHARD_ROWS", 5000)


@pytest.fixture(scope="module")
def config(tmp_path_factory, local_ray):
    return write(tmp_path_factory.mktemp("topics"), files=1)


@pytest.fixture(scope="module")
def small(config):
    return prepare(config).corpus


@pytest.fixture(scope="module")
def large(config):
    with pytest.MonkeyPatch.context() as patch:
        declare_large(patch)
        return prepare(config).corpus


def test_only_the_word_vectors_and_the_key_differ_from_those_of_one_process(small, large):
    assert large.fingerprint != small.fingerprint
    assert not np.allclose(large.embeddings, small.embeddings, atol=0.01)
    assert large.manifest | {"fingerprint": None} == small.manifest | {"fingerprint": None}
    assert large.vocabulary == small.vocabulary
    assert all(large.split(split).table.equals(small.split(split).table) for split in SPLITS)


def test_the_shards_learn_which_words_belong_together(large):
    vectors = large.embeddings[[large.vocabulary.index(word) for topic in TOPICS for word in topic]]
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarities = directions @ directions.T
    topic_of = np.repeat(np.arange(len(TOPICS)), len(TOPICS[0]))
    same_topic = topic_of[:, None] == topic_of
    assert similarities[same_topic].min() > similarities[~same_topic].max()


def test_the_corpus_is_the_same_from_other_files_and_one_shard_at_a_time(large, tmp_path, monkeypatch):
    declare_large(monkeypatch)
    monkeypatch.setattr(tokenized_input, "_TASK_BYTES", 1)
    monkeypatch.setattr(ray_data, "_ITEMS_PER_CORE", 1)
    on_all_cores = sharded_word2vec._train_shard.options(num_cpus=ray.cluster_resources()["CPU"])
    monkeypatch.setattr(sharded_word2vec, "_train_shard", on_all_cores)
    other = prepare(write(tmp_path / "parts", files=3)).corpus
    np.testing.assert_array_equal(other.embeddings, large.embeddings)
    assert all(other.split(split).table.equals(large.split(split).table) for split in SPLITS)


def test_a_small_part_of_a_large_input_keeps_its_key(config, monkeypatch):
    limited = replace(config, limit=100, word2vec_passes=1)
    before = prepare(limited).corpus
    declare_large(monkeypatch)
    assert prepare(limited).corpus.path == before.path


@pytest.mark.parametrize("size", ["SMALL_TRAIN_DOCUMENTS", "SMALL_TRAIN_TOKENS"])
def test_a_large_input_with_a_small_train_gets_the_vectors_of_one_process(size, small, config, monkeypatch):
    declare_large(monkeypatch)
    monkeypatch.setattr(sizes, size, 1_000_000)
    monkeypatch.setattr("cohlab.platform.corpus.pipeline._SHARDS_VERSION", size)  # as the sizes have changed
    prepared = prepare(config)
    assert not prepared.cached
    np.testing.assert_array_equal(prepared.corpus.embeddings, small.embeddings)


def test_rounds_take_each_shard_once_and_grow_to_64():
    planned = list(rounds(1000))
    assert [shard for numbers in planned for shard in numbers] == list(range(1000))
    assert [len(numbers) for numbers in planned[:10]] == [1] * 8 + [2, 2]
    assert max(map(len, planned)) == 64


def test_on_a_quadratic_loss_the_combined_change_is_that_of_training_in_turn():
    draw = np.random.default_rng(0)
    directions, _ = np.linalg.qr(draw.normal(size=(4, 4)))
    curvature = directions * [0, 1e-5, 1e-4, 1e-2] @ directions.T
    updates = np.array([1, 100, 5000])  # a rare word, a common one and a very frequent one
    start = draw.normal(size=(3, 4))

    def change_after(shards):
        step = np.eye(4) - curvature  # of gradient descent towards zero
        after = [np.linalg.matrix_power(step, shards * n) @ vector for n, vector in zip(updates, start, strict=True)]
        return np.array(after) - start

    combined = as_if_in_turn(8 * change_after(1), 8, updates, curvature)
    np.testing.assert_allclose(combined, change_after(8), atol=1e-3)
