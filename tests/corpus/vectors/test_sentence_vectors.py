"""Sentence vectors say how far they have come, and go on from the blocks that a stopped run finished."""

import json
import os
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import toy

from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages import progress, sentence_vectors
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.execution.preparing import RayCluster, prepare
from cohlab.platform.store.failure import RunFailed

BLOCK = 20  # sentences


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory, local_ray):
    """A home in which `prepare` was stopped after three blocks, and its settings."""
    folder = tmp_path_factory.mktemp("stopped")
    (folder / "toy.jsonl").write_text("\n".join(json.dumps({"sentences": text}) for text in toy.texts(60)))
    config = DataConfig(source=str(folder / "toy.jsonl"), dimensions=8, word2vec_passes=1, leaks="keep")
    config = replace(config, sentence_vectors="mean")
    finished = []

    def stop_at_the_third(_, sentences):
        finished.append(sentences)
        if len(finished) == 3:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("COHLAB_HOME", str(folder / "home"))
        monkeypatch.setattr(sentence_vectors, "_SENTENCES_PER_MEAN_TASK", BLOCK)
        monkeypatch.setattr(progress.ProgressLog, "advance", stop_at_the_third)
        with pytest.raises(KeyboardInterrupt):
            prepare(config)
    return folder / "home", config, sum(finished)


@pytest.fixture
def stopped(stopped_once, home, monkeypatch):
    """The settings of that `prepare` in a copy of its home, and the number of sentences that it finished."""
    original, config, finished = stopped_once
    shutil.copytree(original, home)
    monkeypatch.setattr(sentence_vectors, "_SENTENCES_PER_MEAN_TASK", BLOCK)
    return config, finished


@pytest.fixture
def computed(monkeypatch):
    """The size of each block that is computed from now on."""
    sizes = []
    monkeypatch.setattr(progress.ProgressLog, "advance", lambda _, sentences: sizes.append(sentences))
    return sizes


def check_vectors(corpus):
    featurizer = Featurizer(corpus.featurizer, corpus.vocabulary, corpus.embeddings)
    for split in SPLITS:
        expected = featurizer.documents(prepared_records(corpus, split)).vectors
        np.testing.assert_allclose(corpus.split(split).vectors, expected, atol=1e-6)


def test_only_the_missing_blocks_are_computed(stopped, computed, home, cli_json):
    config, finished = stopped
    assert "unfinished/" in json.dumps(cli_json("stored", "kind=unfinished"))
    corpus = prepare(config).corpus
    assert sum(computed) == corpus.manifest["sentences"] - finished
    check_vectors(corpus)
    assert not list((home / "unfinished").iterdir())


def test_the_blocks_of_a_damaged_file_are_computed_again(stopped, computed, home):
    for file in home.glob("unfinished/*/*.npy"):
        file.write_bytes(file.read_bytes()[:200])
    corpus = prepare(stopped[0]).corpus
    assert sum(computed) == corpus.manifest["sentences"]
    check_vectors(corpus)


def test_an_encoder_that_dies_is_started_again_but_not_for_ever(toy_corpus, local_ray, home, monkeypatch, capfd):
    fatal = home.with_name("fatal")

    def load(*_):
        if fatal.exists():
            fatal.unlink(missing_ok=True)
            os._exit(1)
        return lambda task: [(task.block, np.ones((task.block.size, 2), np.float32))]

    monkeypatch.setattr(sentence_vectors, "_load_transformer", load)
    fatal.touch()
    with patch.object(sentence_vectors, "_MAX_DEATHS_IN_A_ROW", 1), pytest.raises(RunFailed, match="lack of memory"):
        sentence_vectors.add_sentence_vectors(Corpus(toy_corpus), "ones", home.parent, RayCluster())

    fatal.touch()
    sentence_vectors.add_sentence_vectors(Corpus(toy_corpus), "ones", home.parent, RayCluster())
    assert all((np.load(home.parent / f"{split}.vectors.npy") == 1).all() for split in SPLITS)
    assert "max_restarts" not in capfd.readouterr().err


def test_the_time_left_is_estimated_from_this_run_alone(monkeypatch):
    clock = iter([0, 5, 60, 7200, 7205])
    lines = []
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    monkeypatch.setattr(progress.log, "info", lines.append)
    counter = progress.ProgressLog("sentences", 10_000, done=4000)
    for amount in (500, 500, 2000, 3000):
        counter.advance(amount)
    assert lines == ["  5,000 of 10,000 sentences, about 5 min left", "  7,000 of 10,000 sentences, about 2.0 h left"]
