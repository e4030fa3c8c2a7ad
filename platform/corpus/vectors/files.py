"""Read word vectors one at a time, so that only the rows that are kept take memory."""

import codecs
import io
import pickle
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError

# A word, and a function that parses its vector. Most words are not wanted, and parsing is the slow part.
LazyVector = tuple[str, Callable[[], NDArray[np.floating]]]

_MAX_LINE_BYTES = 1 << 20
_MAX_DIMENSIONS = 16_384
_FLOAT_BYTES = 4
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_FASTTEXT_SETTINGS = struct.Struct("<8i")
_FORMATS_HINT = "Give word2vec (binary or text), GloVe text, or a file saved by gensim."
_UNSUPPORTED_FORMATS = {
    b"PK\x03\x04": "is a zip archive. Unpack it and name one of its files.",
    b"\xba\x16\x4f\x2f": "is a fastText model. Give its .vec file.",
    b"\x1f\x8b": "is compressed with gzip. Give it a name that ends in .gz.",
    codecs.BOM_UTF16_LE: "is in UTF-16. Save it as UTF-8.",
    codecs.BOM_UTF16_BE: "is in UTF-16. Save it as UTF-8.",
}


class _Malformed(Exception):
    """The file cannot be read as vectors. The message continues a sentence that starts with the file's name."""


def read_vectors(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each word for which `wanted` is true, with its vector, in the file's order."""
    try:
        with io.BufferedReader(pa.input_stream(path), _MAX_LINE_BYTES) as file:
            for word, parse in _entries(file, path):
                if wanted(word):
                    vector = parse().astype(np.float32)
                    if not np.isfinite(vector).all():
                        raise _Malformed(f"has a vector for '{word}' that is not finite.")
                    yield word, vector
    except _Malformed as error:
        raise UserError(f"The vectors file {path} {error}") from error
    except OSError as error:
        raise UserError(f"The vectors file {path} cannot be read, or is cut off: {error}") from error


def _entries(file: io.BufferedReader, path: Path) -> Iterator[LazyVector]:
    """Tell the file's format from its first bytes, and read it."""
    start = file.peek(4)
    for magic, problem in _UNSUPPORTED_FORMATS.items():
        if start.startswith(magic):
            raise _Malformed(problem)
    if _is_old_fasttext(start):
        raise _Malformed("is a fastText model in the old format. Give the .vec file that fastText wrote beside it.")
    if start.startswith(pickle.PROTO):
        return _read_gensim(file, path)

    lines = _numbered_lines(file)
    first = next(lines, None)
    if first is None:
        raise _Malformed(f"is empty. {_FORMATS_HINT}")
    _, first_line = first
    header = _HEADER.fullmatch(first_line)
    if header is None:  # GloVe
        return _read_text(chain([first], lines), count=None, size=len(first_line.split()) - 1)
    count, size = int(header[1]), int(header[2])
    if count == 0 or not 0 < size <= _MAX_DIMENSIONS:
        raise _Malformed(f"declares {count} vectors of size {size}. {_FORMATS_HINT}")
    if _continues_as_text(file, size):
        return _read_text(lines, count, size)
    return _read_binary(file, count, size)


def _numbered_lines(file: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    lines = iter(partial(file.readline, _MAX_LINE_BYTES), b"")
    blank_excess = 0  # bytes of blank lines, less those of the others
    for number, line in enumerate(lines, 1):
        if line.strip():
            blank_excess -= len(line)
            yield number, line.removeprefix(codecs.BOM_UTF8)
        elif (blank_excess := blank_excess + len(line)) > _MAX_LINE_BYTES:
            raise _Malformed(f"is mostly blank lines, up to line {number}. Remove them.")


def _continues_as_text(file: io.BufferedReader, size: int) -> bool:
    """Return whether the first vector is written as text: printable, with at least a digit for each number."""
    _, _, after_word = file.peek().lstrip().partition(b" ")
    values, _, _ = after_word[: _FLOAT_BYTES * size].partition(b"\n")
    return len(values) >= 2 * size - 1 and bool(re.fullmatch(rb"[\t\r -~]+", values))


def _is_old_fasttext(start: bytes) -> bool:
    """Recognize fastText's old format, which has no magic number, by the settings with which it starts."""
    if len(start) < _FASTTEXT_SETTINGS.size:
        return False
    size, *_, loss, model = _FASTTEXT_SETTINGS.unpack_from(start)
    return 0 < size <= _MAX_DIMENSIONS and 1 <= loss <= 4 and 1 <= model <= 3


def _read_text(lines: Iterator[tuple[int, bytes]], count: int | None, size: int) -> Iterator[LazyVector]:
    """Read a word and `size` numbers from each line. `count` is how many the header declares, if there is one."""
    vectors_read = 0
    for number, line in lines:
        word_bytes, *values = line.strip().rsplit(None, size)  # a few of GloVe's words hold spaces
        if not size or len(values) != size:
            raise _Malformed(f"has no word with {size or 'its'} numbers on line {number}. {_FORMATS_HINT}")
        vectors_read += 1
        if (word := _decode(word_bytes)) is not None:
            yield word, partial(_parse_numbers, values, number)
    if count is not None and vectors_read != count:
        raise _Malformed(f"declares {count:,} vectors but holds {vectors_read:,}. Is it cut off?")


def _parse_numbers(values: list[bytes], line_number: int) -> NDArray[np.float32]:
    try:
        return np.array(values, np.float32)
    except ValueError as error:
        raise _Malformed(f"has something other than numbers on line {line_number}. {_FORMATS_HINT}") from error


def _read_binary(file: io.BufferedReader, count: int, size: int) -> Iterator[LazyVector]:
    """Read word2vec's binary format, in which each word is followed by a space and `size` floats."""
    buffer, position = b"", 0
    for vectors_read in range(count):
        if len(buffer) - position < _MAX_LINE_BYTES:
            buffer, position = buffer[position:] + file.read(2 * _MAX_LINE_BYTES), 0
        space = buffer.find(b" ", position)
        vector_start = space + 1
        vector_end = vector_start + _FLOAT_BYTES * size
        if space < 0 or vector_end > len(buffer):
            raise _Malformed(f"declares {count:,} vectors but holds {vectors_read:,}. Is it cut off?")
        if (word := _decode(buffer[position:space].lstrip(b"\n"))) is not None:
            yield word, partial(np.frombuffer, buffer, "<f4", size, vector_start)
        position = vector_end


def _decode(word: bytes) -> str | None:
    """Return a word as text, or None if it is not UTF-8, and so can be no token.

    Published files have a few such words, as word2vec cuts long ones at a byte limit, even within a character.
    """
    try:
        return word.decode()
    except UnicodeDecodeError:
        return None


class _Placeholder:
    """Stands in for each class or function that a pickle names, and only holds the state that it is given."""

    state: Any = None

    def __init__(self, *arguments: object, **options: object) -> None: ...

    def __setitem__(self, key: object, value: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state


class _ArraysOnlyUnpickler(pickle.Unpickler):
    """Reads gensim's pickles without running their code: only NumPy arrays are built."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return super().find_class("numpy._core.multiarray", name)
        if (module, name) in (("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")):
            return super().find_class(module, name)
        return type("Placeholder", (_Placeholder,), {})


def _read_gensim(file: io.BufferedReader, path: Path) -> Iterator[LazyVector]:
    """Read gensim's `KeyedVectors`, or a model that holds them as `wv`."""
    try:
        state = _ArraysOnlyUnpickler(file, encoding="latin1").load().state
        stem = str(path)
        if "wv" in state:
            state, stem = state["wv"].state, f"{stem}.wv"
        words = state.get("index_to_key") or state["index2word"]
        vectors = state.get("vectors")
        if "vectors" in state.get("__numpys", ()):  # gensim saves a large array in a file of its own
            uncompressed = Path(f"{stem}.vectors.npy")
            compressed = uncompressed.with_suffix(".npz")
            vectors = np.load(compressed)["val"] if compressed.exists() else np.load(uncompressed, mmap_mode="r")
    except (pickle.UnpicklingError, EOFError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise _Malformed(f"is cut off, or is a pickle that gensim did not save. {_FORMATS_HINT}") from error
    if not isinstance(vectors, np.ndarray) or vectors.ndim != 2 or len(vectors) != len(words):
        raise _Malformed("holds no finished word vectors. Export them with gensim's save_word2vec_format.")
    return ((str(word), partial(vectors.__getitem__, row)) for row, word in enumerate(words))
