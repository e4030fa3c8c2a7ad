"""A toy corpus that needs no Ray: each sentence holds a word that tells its place."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from cohlab.models.base import Lexicon, Model
from cohlab.models.config import Config
from cohlab.models.loading.registry import checked_name, model_type
from cohlab.platform.corpus.documents import TEXT_SCHEMA, Documents
from cohlab.platform.corpus.featurizer import TEXT_RULES, Featurizer
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.training.job import Job

VECTOR_SIZE = 12  # of a word, and so of a sentence's mean
CUES = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"]
FILLERS = [f"w{n}" for n in range(20)]
VOCABULARY = ["<pad>", "<unk>", ".", *CUES, *FILLERS]
SETTINGS = {"max_tokens": 64, "lowercase": True, "sentence_vectors": "mean", "text_rules": TEXT_RULES}
NOUNS = ["farmer", "doctor", "pilot", "teacher", "sailor", "lawyer", "singer", "driver", "painter", "soldier"]
PLOTS = [  # a grammar of its own for each place
    "A {} first met a {}.",
    "The {} came second, and quickly followed a {}.",
    "Because it was third, the {} called a {}.",
    "Did the fourth {} really see a {}?",
    "The {}, who was fifth, has thanked a {}.",
    "Then the sixth {} would have paid a {} to leave.",
    "Sadly, the seventh {} does not like a {} who shouts.",
]
SMALL = {  # values that suit the toy corpus, for whichever of these fields a model has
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


def embeddings() -> NDArray[np.float32]:
    """Return [V, E] random word vectors, the same on every call."""
    matrix = np.random.default_rng(0).normal(0, 0.5, (len(VOCABULARY), VECTOR_SIZE)).astype(np.float32)
    matrix[:2] = 0  # padding and the unknown word
    return matrix


def texts(count: int, seed: int = 0, sizes: Sequence[int] = (2, 6), cues: bool = True) -> list[list[str]]:
    """Return texts of at least `sizes[0]` sentences and fewer than `sizes[1]`. Only `cues` tell their order."""
    random = np.random.default_rng(seed)

    def sentence(place: int) -> str:
        words = list(random.choice(FILLERS, random.integers(2, 6)))
        words.insert(random.integers(len(words)), CUES[place] if cues else "w0")
        return " ".join(words).capitalize() + "."

    return [[sentence(place) for place in range(random.integers(sizes[0], sizes[1]))] for _ in range(count)]


def stories(count: int, seed: int = 0, sizes: Sequence[int] = (2, 6), cues: bool = True) -> list[list[str]]:
    """Return English texts for a parser, in which each sentence's object is the next one's subject.

    Without `cues` their sentences are shuffled.
    """
    random = np.random.default_rng(seed)
    generated = []
    for size in random.integers(sizes[0], sizes[1], count):
        people = random.permutation(NOUNS)
        places = range(size) if cues else random.permutation(size)
        generated.append([PLOTS[place].format(*people[place : place + 2]) for place in places])
    return generated


def settings(parsed: bool) -> dict[str, Any]:
    """Return the featurizer's settings for the toy corpus."""
    return SETTINGS | {"parser": parser_name()} if parsed else SETTINGS


def documents(sentence_lists: Iterable[list[str]], parsed: bool = False) -> Documents:
    """Return texts as a prepared corpus would hold them, with tokens and sentence vectors."""
    records = [Record(str(row), sentences, "toy", ("cs.CL",)) for row, sentences in enumerate(sentence_lists)]
    return Featurizer(settings(parsed), VOCABULARY, embeddings()).documents(records)


def config(name: str, **changes: Any) -> Config:
    """Return a model's config with the values of `SMALL`, then `changes`."""
    config_type = model_type(name).config_type
    small = {field: value for field, value in SMALL.items() if field in config_type.options()}
    return config_type(**(small | changes))


def model(name: str, **changes: Any) -> Model[Any]:
    """Return a small untrained model, with the same weights on every call."""
    torch.manual_seed(0)
    return model_type(name)(config(name, **changes), Lexicon(VOCABULARY, embeddings(), VECTOR_SIZE))


@cache
def _parsed_stories(count: int, seed: int, cues: bool) -> Documents:
    return documents(stories(count, seed, cues=cues), parsed=True)


def write_corpus(folder: Path, cues: bool = True, parsed: bool = False) -> Path:
    """Write a prepared corpus of `texts`, or of `stories` if `parsed`, into a new folder. Return the folder."""
    folder.mkdir(parents=True)
    counts = {"train": 160, "dev": 60, "test": 60}
    columns_by_file = {"text": TEXT_SCHEMA.names, "tokens": ["tokens"]}
    if parsed:
        columns_by_file["parses"] = ["parses"]
    for seed, (split, count) in enumerate(counts.items()):
        featurized = _parsed_stories(count, seed, cues) if parsed else documents(texts(count, seed, cues=cues))
        for kind, columns in columns_by_file.items():
            table = featurized.table.select(columns)
            with pa.ipc.new_file(str(folder / f"{split}.{kind}.arrow"), table.schema) as writer:
                writer.write_table(table, max_chunksize=50)
        assert featurized.vectors is not None
        np.save(folder / f"{split}.vectors.npy", featurized.vectors)
    np.save(folder / "embeddings.npy", embeddings())
    (folder / "vocabulary.json").write_text(json.dumps(VOCABULARY))
    manifest = {
        "format": 1,
        "name": "toy",
        "fingerprint": f"{'stories' if parsed else 'toy'}{cues}",
        "featurizer": settings(parsed),
        "documents": counts,
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def job(
    name: str,
    corpus: Path,
    metric: str = "tau",
    seed: int = 0,
    folds: int | None = None,
    workers: int = 1,
    **changes: Any,
) -> Job:
    """Return a job that trains a small model on `corpus`."""
    return Job(checked_name(name), config(name, **changes), corpus, metric, seed, folds, workers)
