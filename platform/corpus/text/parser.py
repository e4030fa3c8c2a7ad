"""spaCy's English dependency parser. It sees one sentence at a time, so no parse can tell of the order."""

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
_SENTENCES_A_PASS = 128

Word = tuple[str, str, str, str, str, int]  # as written, then the fields of PARSED_WORD after `rows`


def parser_name() -> str:
    """The installed model with its version, found without importing it."""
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
    """A list of `PARSED_WORD` for each sentence. `rows_of` looks words up in the vocabulary."""
    pipeline = _pipeline()
    given = [" ".join(each[:_MAX_CHARACTERS].split()) or "." for each in sentences.to_pylist()]
    distinct = {text: number for number, text in enumerate(sorted(set(given)))}
    tokenized = map(pipeline.make_doc, distinct)
    cut = (each if len(each) <= MAX_WORDS else each[:MAX_WORDS].as_doc() for each in tokenized)
    parsed = [_words(each) for each in pipeline.pipe(cut, batch_size=_SENTENCES_A_PASS)]
    words = [word for sentence in parsed for word in sentence]
    kinds = [pa.string(), *(field.type for field in list(PARSED_WORD)[1:])]
    written, *columns = (pa.array([word[at] for word in words], kind) for at, kind in enumerate(kinds))
    structs = pa.StructArray.from_arrays([pa.array(rows_of(written), pa.int32()), *columns], fields=list(PARSED_WORD))
    offsets = pa.array(np.cumsum([0, *map(len, parsed)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, structs).take(pa.array([distinct[each] for each in given], pa.int64()))


def _words(sentence: Any) -> list[Word]:
    """Where the parser finds several trees, as in a dateline and its sentence, the later hang from the first."""
    root = next(word.i for word in sentence if word.head == word)
    return [
        (word.text, word.lower_, word.lemma_.lower(), word.tag_, word.dep_, root if word.head == word else word.head.i)
        for word in sentence
    ]
