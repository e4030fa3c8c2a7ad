"""A toy corpus that needs no Ray: each sentence holds a word that tells its place."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa

from cohlab.models.base import Lexicon
from cohlab.models.registry import model_type
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.records import Record
from cohlab.platform.training.job import Job

CUES = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"]
FILLERS = [f"w{n}" for n in range(20)]
VOCABULARY = ["<pad>", "<unk>", ".", *CUES, *FILLERS]
SETTINGS = {"max_tokens": 64, "lowercase": True, "sentence_vectors": "mean"}
SMALL = {
    "filters": 16,
    "lstm_size": 8,
    "hidden_size": 24,
    "context_size": 8,
    "dropout": 0.0,
    "batch_size": 16,
    "learning_rate": 0.02,
    "epochs": 4,
    "unigrams": 40,
    "bigrams": 20,
    "trigrams": 10,
    "penalty": 1.0,
}


def embeddings():
    matrix = np.random.default_rng(0).normal(0, 0.5, (len(VOCABULARY), 12)).astype(np.float32)
    matrix[:2] = 0
    return matrix


def texts(count, seed=0, sizes=(2, 6), cues=True):
    random = np.random.default_rng(seed)

    def sentence(place):
        words = list(random.choice(FILLERS, random.integers(2, 6)))
        words.insert(random.integers(len(words)), CUES[place] if cues else "w0")
        return " ".join(words).capitalize() + "."

    return [[sentence(place) for place in range(random.integers(*sizes))] for _ in range(count)]


def documents(sentence_lists):
    records = [Record(str(n), each, "toy", ("cs.CL",)) for n, each in enumerate(sentence_lists)]
    return Featurizer(SETTINGS, VOCABULARY, embeddings()).documents(records)


def config(name, **changes):
    kind = model_type(name).config_type
    return kind(**{key: value for key, value in SMALL.items() if key in kind.options()} | changes)


def model(name, **changes):
    import torch

    torch.manual_seed(0)
    return model_type(name)(config(name, **changes), Lexicon(VOCABULARY, embeddings(), 12))


def write_corpus(folder, cues=True):
    folder.mkdir(parents=True)
    counts = {"train": 160, "dev": 60, "test": 60}
    for seed, (split, count) in enumerate(counts.items()):
        made = documents(texts(count, seed, cues=cues))
        for kind, table in (
            ("text", made.table.drop_columns("tokens")),
            ("tokens", made.table.select(["tokens"])),
        ):
            with pa.ipc.new_file(str(folder / f"{split}.{kind}.arrow"), table.schema) as writer:
                writer.write_table(table, max_chunksize=50)
        np.save(folder / f"{split}.vectors.npy", made.vectors)
    np.save(folder / "embeddings.npy", embeddings())
    (folder / "vocabulary.json").write_text(json.dumps(VOCABULARY))
    manifest = {
        "format": 1,
        "name": "toy",
        "fingerprint": f"toy{cues}",
        "featurizer": SETTINGS,
        "documents": counts,
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def job(name, corpus, metric="tau", seed=0, folds=None, workers=1, **changes):
    return Job(name, config(name, **changes), corpus, metric, seed, folds, workers)


def command(name, *words, prefix=(), **options):
    """Run a command as a user would, in a process of its own."""
    line = [*prefix, sys.executable, "-m", f"platform.{name}", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def result(name, *words, **options):
    done = command(name, *words, "format=json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
