"""Load the pretrained vectors that `data.vectors` names, for the training words and the most frequent others."""

import logging
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs.files import content_key, local_file
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.vectors.files import read_vectors
from cohlab.platform.corpus.vectors.words import WordVectors

log = logging.getLogger("cohlab")

_DOWNLOADER_NAME = re.compile(r"(?:word2vec|glove|fasttext|conceptnet)(?:-[a-z0-9]+)+")
_NEVER_A_TOKEN = re.compile(r"[\s<>]|\w_\w|#.|.#")  # phrases, markers such as </s>, and numbers written ##
# Many frequent training words may have no vector, so this many times `data.max_words` are looked for.
_CANDIDATE_FACTOR = 10


def _is_downloader_name(vectors: str) -> bool:
    return bool(_DOWNLOADER_NAME.fullmatch(vectors)) and not Path(vectors).is_file()


def _existing_file(vectors: str) -> Path:
    path = Path(vectors).expanduser()
    if not path.is_file():
        raise UserError(
            f"data.vectors={vectors} is {'a folder' if path.is_dir() else 'not there'}. "
            "Give a file of word vectors, or a gensim-downloader name such as glove-wiki-gigaword-100."
        )
    return path


def vectors_fingerprint(vectors: str) -> str:
    """Return a key that changes whenever the content of the vectors does."""
    if _is_downloader_name(vectors):
        return vectors
    path = _existing_file(vectors)
    # gensim saves a large array beside the file, as NAME.vectors.npy or NAME.wv.vectors.npz.
    array_files = [
        sibling
        for sibling in path.parent.iterdir()
        if sibling.name.startswith(f"{path.name}.") and ".vectors.np" in sibling.name
    ]
    return "".join(content_key(local_file(file, str(file))) for file in [path, *sorted(array_files)])


def _vectors_file(vectors: str) -> Path:
    """Return the path of the vectors, after downloading them if need be."""
    if not _is_downloader_name(vectors):
        return _existing_file(vectors)
    # gensim's downloader asks its server for the catalogue even when the file is there, so look first.
    path = Path(os.environ.get("GENSIM_DATA_DIR", "~/gensim-data")).expanduser() / vectors / f"{vectors}.gz"
    if path.is_file():
        return path
    from gensim import downloader

    log.info("Downloading %s", vectors)
    try:
        with redirect_stdout(sys.stderr):
            return Path(downloader.load(vectors, return_path=True))
    except Exception as error:  # the downloader raises plain Exception for a wrong checksum
        raise UserError(f"data.vectors={vectors} is not a file, and gensim could not download it: {error}") from error


def check_vectors(vectors: str) -> None:
    """Refuse a file whose first vector cannot be read."""
    next(read_vectors(_vectors_file(vectors), lambda word: True), None)


def load_vectors(counts: pa.Table, config: DataConfig) -> WordVectors:
    """Choose the vocabulary and load its vectors. `counts` has the training words, most frequent first.

    Frequent training words that the file lacks get random vectors, so that a model can learn them.
    """
    assert config.vectors
    candidates = counts.slice(0, _CANDIDATE_FACTOR * config.max_words)
    training_counts = dict(zip(candidates["word"].to_pylist(), candidates["count"].to_pylist(), strict=True))
    log.info("Loading vectors from %s", config.vectors)
    vector_of, frequent_words = _read_needed(_vectors_file(config.vectors), set(training_counts), config)
    for word in training_counts.keys() - vector_of.keys():
        if word.lower() in vector_of:  # cased text, and vectors of lower-case words
            vector_of[word] = vector_of[word.lower()]
    if vector_of.keys().isdisjoint(training_counts):
        raise UserError(f"No word of the training text has a vector in {config.vectors}. Is it another language?")

    words = [word for word, count in training_counts.items() if word in vector_of or count >= config.min_count]
    words = words[: config.max_words]
    training_words = set(words)
    extra_words = [word for word in frequent_words if word not in training_words]
    words += extra_words[: config.extra_words]

    covered = [word for word in words if word in vector_of]
    # Random vectors get the spread of the loaded ones. If no word is covered, any loaded vectors give it.
    loaded = np.stack([vector_of[word] for word in covered or vector_of])
    shape = (len(words), loaded.shape[1])
    vectors = np.random.default_rng(0).normal(0, loaded.std(), shape).astype(np.float32)
    is_covered = [word in vector_of for word in words]
    vectors[is_covered] = loaded[: len(covered)]
    return WordVectors(words, vectors, covered)


def _read_needed(
    path: Path, training_words: set[str], config: DataConfig
) -> tuple[dict[str, NDArray[np.float32]], list[str]]:
    """Return the vectors of the training words and of the file's most frequent words, and those frequent words.

    Such files list words by falling frequency. Under `data.lowercase`, a word's first spelling gives its vector.
    """
    needed = training_words | {word.lower() for word in training_words}
    vector_of: dict[str, NDArray[np.float32]] = {}
    frequent_words: list[str] = []
    frequent_limit = 0
    if config.extra_words:  # enough are left even if every training word is among them
        frequent_limit = config.extra_words + min(config.max_words, len(training_words))
    spelling = str.lower if config.lowercase else str

    def is_frequent(word: str) -> bool:
        return len(frequent_words) < frequent_limit and not _NEVER_A_TOKEN.search(word)

    def is_wanted(word: str) -> bool:
        return spelling(word) not in vector_of and (spelling(word) in needed or is_frequent(word))

    for word, vector in read_vectors(path, is_wanted):
        vector_of[spelling(word)] = vector
        if is_frequent(word):
            frequent_words.append(spelling(word))
    return vector_of, frequent_words
