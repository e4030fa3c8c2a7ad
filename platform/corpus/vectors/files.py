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

LazyVector = tuple[str, Callable[[], NDArray[np.floating]]]  # a word, and the parsing of its vector put off

_MAX_LINE = 1 << 20
_MAX_DIMENSIONS = 16_384
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_FASTTEXT_SETTINGS = struct.Struct("<8i")
_FORMATS = "Give word2vec (binary or text), GloVe text, or a file saved by gensim."
_OTHER_FORMATS = {
    b"PK\x03\x04": "is a zip archive. Unpack it and name one of its files.",
    b"\xba\x16\x4f\x2f": "is a fastText model. Give its .vec file.",
    b"\x1f\x8b": "is compressed with gzip. Give it a name that ends in .gz.",
    codecs.BOM_UTF16_LE: "is in UTF-16. Save it as UTF-8.",
    codecs.BOM_UTF16_BE: "is in UTF-16. Save it as UTF-8.",
}


class _Malformed(Exception):
    """Its message continues a sentence that starts with the file's name."""


def read_vectors(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The words for which `wanted` is true, in the file's order. The format is told from the content."""
    try:
        with io.BufferedReader(pa.input_stream(path), _MAX_LINE) as file:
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
    start = file.peek(4)
    for magic, problem in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise _Malformed(problem)
    if _is_old_fasttext(start):
        raise _Malformed("is a fastText model in the old format. Give the .vec file that fastText wrote beside it.")
    if start.startswith(pickle.PROTO):
        return _gensim(file, path)
    numbered = enumerate(iter(partial(file.readline, _MAX_LINE), b""), 1)
    lines = ((number, line.removeprefix(codecs.BOM_UTF8)) for number, line in numbered if line.strip())
    if (first := next(lines, None)) is None:
        raise _Malformed(f"is empty. {_FORMATS}")
    if not (header := _HEADER.fullmatch(first[1])):
        return _text(chain([first], lines), None, len(first[1].split()) - 1)
    count, size = int(header[1]), int(header[2])
    if not (count and 0 < size <= _MAX_DIMENSIONS):
        raise _Malformed(f"declares {count} vectors of size {size}. {_FORMATS}")
    # Text has a digit or more for each number, and none of these control or high bytes after its first word.
    values = file.peek().lstrip().partition(b" ")[2][: 4 * size].partition(b"\n")[0]
    is_text = len(values) >= 2 * size - 1 and re.fullmatch(rb"[\t\r -~]+", values)
    return _text(lines, count, size) if is_text else _binary(file, count, size)


def _is_old_fasttext(start: bytes) -> bool:
    """It has no magic number, and opens with its settings as 32-bit integers: the size first, loss and model later."""
    if len(start) < _FASTTEXT_SETTINGS.size:
        return False
    size, *_, loss, model = _FASTTEXT_SETTINGS.unpack_from(start)
    return 0 < size <= _MAX_DIMENSIONS and 1 <= loss <= 4 and 1 <= model <= 3


def _text(lines: Iterator[tuple[int, bytes]], count: int | None, size: int) -> Iterator[LazyVector]:
    found = 0
    for number, line in lines:
        word, *values = line.strip().rsplit(None, size)  # a few of GloVe's words hold spaces
        if not size or len(values) != size:
            raise _Malformed(f"has no word with {size or 'its'} numbers on line {number}. {_FORMATS}")
        found += 1
        yield word.decode(errors="replace"), partial(_numbers, values, number)
    if count is not None and found != count:
        raise _Malformed(f"declares {count:,} vectors but holds {found:,}. Is it cut off?")


def _numbers(values: list[bytes], line: int) -> NDArray[np.float32]:
    try:
        return np.array(values, np.float32)
    except ValueError as error:
        raise _Malformed(f"has something other than numbers on line {line}. {_FORMATS}") from error


def _binary(file: io.BufferedReader, count: int, size: int) -> Iterator[LazyVector]:
    buffer, position = b"", 0
    for found in range(count):
        if len(buffer) - position < _MAX_LINE:
            buffer, position = buffer[position:] + file.read(2 * _MAX_LINE), 0
        space = buffer.find(b" ", position)
        if space < 0 or space + 1 + 4 * size > len(buffer):
            raise _Malformed(f"declares {count:,} vectors but holds {found:,}. Is it cut off?")
        # The original tool cuts long words at a byte limit, even within a character.
        word = buffer[position:space].lstrip(b"\n").decode(errors="replace")
        yield word, partial(np.frombuffer, buffer, "<f4", size, space + 1)
        position = space + 1 + 4 * size


class _Inert:
    """Stands in for each class or function that a pickle names, and only holds the state that it is given."""

    state: Any = None

    def __init__(self, *arguments: object, **options: object) -> None: ...

    def __setitem__(self, key: object, value: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state


class _ArraysOnly(pickle.Unpickler):
    """gensim's files are pickles. Read this way, one cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return super().find_class("numpy._core.multiarray", name)
        if (module, name) in (("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")):
            return super().find_class(module, name)
        return type("Inert", (_Inert,), {})


def _gensim(file: io.BufferedReader, path: Path) -> Iterator[LazyVector]:
    """`KeyedVectors`, or a model that holds them as `wv`. Large arrays lie in files of their own."""
    try:
        state, stem = _ArraysOnly(file, encoding="latin1").load().state, str(path)
        if "wv" in state:
            state, stem = state["wv"].state, f"{stem}.wv"
        words, vectors = state.get("index_to_key") or state["index2word"], state.get("vectors")
        if "vectors" in state.get("__numpys", ()):
            plain = Path(f"{stem}.vectors.npy")
            packed = plain.with_suffix(".npz")
            vectors = np.load(packed)["val"] if packed.exists() else np.load(plain, mmap_mode="r")
    except (pickle.UnpicklingError, EOFError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise _Malformed(f"is cut off, or is a pickle that gensim did not save. {_FORMATS}") from error
    if not isinstance(vectors, np.ndarray) or vectors.ndim != 2 or len(vectors) != len(words):
        raise _Malformed("holds no finished word vectors. Export them with gensim's save_word2vec_format.")
    return ((str(word), partial(vectors.__getitem__, row)) for row, word in enumerate(words))
