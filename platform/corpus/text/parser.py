"""Parse sentences with spaCy's English model. It sees one at a time, so no parse can reveal their order."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import PARSED_WORD

MODEL = "en_core_web_sm"
INSTALL = f"pip install '.[parse]' && python -m spacy download {MODEL}"
MAX_WORDS = 200  # of a sentence; the rest is not parsed
_MAX_CHARACTERS = 2000
_BATCH_SIZE = 128

Word = tuple[str, str, str, str, str, int]  # its text, lower-case text, lemma, tag, relation, and the index of its head


def parser_name() -> str:
    """Return the name and version of the installed model, without importing it."""
    try:
        version("spacy")
        return f"{MODEL}-{version(MODEL)}"
    except PackageNotFoundError as error:
        raise UserError(
            f"This model reads parses, and {error.name} is not installed. In the checkout, run: {INSTALL}"
        ) from error


@cache
def _pipeline() -> Any:
    parser_name()
    import spacy

    return spacy.load(MODEL, exclude=["ner", "senter"])


def parse(sentences: pa.Array, rows_of: Callable[[pa.Array], NDArray[np.int32]]) -> pa.Array:
    """Return a list of `PARSED_WORD` for each sentence. `rows_of` looks words up in the vocabulary."""
    texts = [" ".join(sentence[:_MAX_CHARACTERS].split()) or "." for sentence in sentences.to_pylist()]
    distinct_texts = sorted(set(texts))
    parses = _to_arrow(_parse_texts(distinct_texts), rows_of)
    index_of = {text: index for index, text in enumerate(distinct_texts)}
    return parses.take(pa.array([index_of[text] for text in texts], pa.int64()))


def _parse_texts(texts: list[str]) -> list[list[Word]]:
    pipeline = _pipeline()
    tokenized = map(pipeline.make_doc, texts)
    truncated = (tokens if len(tokens) <= MAX_WORDS else tokens[:MAX_WORDS].as_doc() for tokens in tokenized)
    return [_words(sentence) for sentence in pipeline.pipe(truncated, batch_size=_BATCH_SIZE)]


def _words(sentence: Any) -> list[Word]:
    """Return the words of a parsed sentence as one tree.

    Where the parser finds several trees, as in a dateline and its sentence, the later ones hang from the first root.
    """
    root = next(word.i for word in sentence if word.head == word)
    words = []
    for word in sentence:
        head = root if word.head == word else word.head.i
        words.append((word.text, word.lower_, word.lemma_.lower(), word.tag_, word.dep_, head))
    return words


def _to_arrow(parses: list[list[Word]], rows_of: Callable[[pa.Array], NDArray[np.int32]]) -> pa.Array:
    """Convert parses to lists of `PARSED_WORD`, in which a word's vocabulary row takes the place of its text."""
    words = [word for sentence in parses for word in sentence]
    fields = list(PARSED_WORD)
    rows = rows_of(pa.array([word[0] for word in words], pa.string()))
    columns = [pa.array(rows, pa.int32())]
    for index, field in enumerate(fields[1:], start=1):
        columns.append(pa.array([word[index] for word in words], field.type))
    offsets = pa.array(np.cumsum([0, *map(len, parses)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(columns, fields=fields))
