"""`data.vectors`: keep the rows that the training text needs, and the most frequent others."""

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
from cohlab.platform.corpus.reading.files import content_key, local_file
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.vectors.files import read_vectors
from cohlab.platform.corpus.vectors.words import WordVectors

log = logging.getLogger("cohlab")

_DOWNLOADER_NAME = re.compile(r"(?:word2vec|glove|fasttext|conceptnet)(?:-[a-z0-9]+)+")
_NEVER_A_TOKEN = re.compile(r"[\s<>]|\w_\w|#.|.#")  # phrases, markers such as </s>, and numbers written ##
_CANDIDATES_A_WORD = 10  # rare training words are looked for too, as many frequent ones may have no vector


def _is_downloader_name(vectors: str) -> bool:
    return bool(_DOWNLOADER_NAME.fullmatch(vectors)) and not Path(vectors).is_file()


def _existing(vectors: str) -> Path:
    path = Path(vectors).expanduser()
    if not path.is_file():
        raise UserError(
            f"data.vectors={vectors} is {'a folder' if path.is_dir() else 'not there'}. "
            "Give a file of word vectors, or a gensim-downloader name such as glove-wiki-gigaword-100."
        )
    return path


def vectors_fingerprint(vectors: str) -> str:
    if _is_downloader_name(vectors):
        return vectors
    path = _existing(vectors)
    arrays = [
        each for each in path.parent.iterdir() if each.name.startswith(f"{path.name}.") and ".vectors.np" in each.name
    ]
    return "".join(content_key(local_file(each, str(each))) for each in [path, *sorted(arrays)])


def _vectors_file(vectors: str) -> Path:
    if not _is_downloader_name(vectors):
        return _existing(vectors)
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
    """Frequent training words that the file lacks get random vectors, so that a model can learn them."""
    assert config.vectors
    candidates = counts.slice(0, _CANDIDATES_A_WORD * config.max_words)
    training = dict(zip(candidates["word"].to_pylist(), candidates["count"].to_pylist(), strict=True))
    log.info("Loading vectors from %s", config.vectors)
    found, others = _scan(_vectors_file(config.vectors), set(training), config)
    for word in training.keys() - found.keys():
        if word.lower() in found:  # cased text, and vectors of lower-case words
            found[word] = found[word.lower()]
    if found.keys().isdisjoint(training):
        raise UserError(f"No word of the training text has a vector in {config.vectors}. Is it another language?")

    words = [word for word, count in training.items() if word in found or count >= config.min_count]
    words = words[: config.max_words]
    kept = set(words)
    words += [word for word in others if word not in kept][: config.extra_words]
    covered = [word for word in words if word in found]
    loaded = np.stack([found[word] for word in covered or found])
    vectors = np.random.default_rng(0).normal(0, loaded.std(), (len(words), loaded.shape[1])).astype(np.float32)
    vectors[[word in found for word in words]] = loaded[: len(covered)]
    return WordVectors(words, vectors, covered)


def _scan(path: Path, training: set[str], config: DataConfig) -> tuple[dict[str, NDArray[np.float32]], list[str]]:
    """The vectors of the training words and of the file's first words, and those first words.

    Such files list words by falling frequency. Where letter case is folded, the first spelling wins.
    """
    needed = training | {word.lower() for word in training}
    found: dict[str, NDArray[np.float32]] = {}
    first: list[str] = []
    enough = config.extra_words and config.extra_words + min(config.max_words, len(training))
    key = str.lower if config.lowercase else str

    def is_early(word: str) -> bool:
        return len(first) < enough and not _NEVER_A_TOKEN.search(word)

    def wanted(word: str) -> bool:
        return key(word) not in found and (key(word) in needed or is_early(word))

    for word, vector in read_vectors(path, wanted):
        found[key(word)] = vector
        if is_early(word):
            first.append(key(word))
    return found, first
