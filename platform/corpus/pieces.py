"""The hashed pieces by which a document, or another version of it, is recognised.

Only letters and digits count: a document's id, case, spacing and punctuation play no part. Its pieces are its whole
text, its distinctive sentences (those too long to recur by chance), and, where one changed word would leave too few of
those, its outlines: the text without one sentence or two neighbours, or with only an end of them.
"""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Sentences: TypeAlias = pa.Array | Sequence[Sequence[str]]  # of each document

_DISTINCTIVE = 40  # letters and digits; shorter sentences recur by chance
NO_GROUP = 0
_SENTENCE_END = 20  # letters and digits that an outline keeps of a distinctive sentence
# One sentence, or two neighbours, get outlines if the other distinctive ones are at most this share of the text.
_FRAGILE_SHARES = {1: 0.6, 2: 0.5}
_MAX_OUTLINED = 20  # sentences; the outlines of a document take time quadratic in its length
_PUNCTUATION = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))


@dataclass(frozen=True)
class Pieces:
    """The hashed pieces of some documents, one document after another. A document's first piece is its whole text."""

    hashes: Hashes
    weights: NDArray[np.int32]  # the letters and digits of its document that a piece vouches for
    counts: NDArray[np.int32]  # pieces of each document

    @classmethod
    def join(cls, parts: Sequence["Pieces"]) -> "Pieces":
        """Return the pieces of several sets of documents, one set after another."""
        return cls(
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The place of each document's first piece."""
        return np.cumsum(self.counts, dtype=np.int64) - self.counts


def text_keys(texts: Sequence[str]) -> Hashes:
    """Return a hash of each text."""
    return np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")


def group_keys(groups: Sequence[str | None]) -> Hashes:
    """Return a hash of each group's name, or NO_GROUP."""
    keys = np.full(len(groups), NO_GROUP, np.uint64)
    keys[[group is not None for group in groups]] = text_keys([group for group in groups if group is not None])
    return keys


def _letters_and_digits(documents: Sentences) -> list[list[str]]:
    """Return each sentence as its letters and digits, in lower case. ASCII takes a faster way to the same result."""
    listed: Sequence[Sequence[str]] = documents.to_pylist() if isinstance(documents, pa.Array) else documents
    sentences = [sentence for document in listed for sentence in document]
    not_ascii = pa.array([sentence for sentence in sentences if not sentence.isascii()], pa.string())
    by_arrow = iter(pc.replace_substring_regex(pc.utf8_lower(not_ascii), r"[^\pL\pN]+", "").to_pylist())
    bare = (
        sentence.encode().lower().translate(None, _PUNCTUATION).decode() if sentence.isascii() else next(by_arrow)
        for sentence in sentences
    )
    return [list(islice(bare, len(document))) for document in listed]


def whole_text_hashes(documents: Sentences) -> Hashes:
    """Return a hash of each document's letters and digits, however it is divided into sentences."""
    return text_keys(["".join(sentences) for sentences in _letters_and_digits(documents)])


def pieces_of(documents: Sentences) -> Pieces:
    """Hash the pieces of each document."""
    texts: list[str] = []
    weights: list[int] = []
    counts = []
    for sentences in _letters_and_digits(documents):
        whole = "".join(sentences)
        distinctive = [sentence for sentence in sentences if len(sentence) >= _DISTINCTIVE]
        outlines = list(_outlines(sentences, len(whole), sum(map(len, distinctive))))
        texts += [whole, *outlines, *distinctive]
        weights += [len(whole)] * (1 + len(outlines))
        weights += map(len, distinctive)
        counts.append(1 + len(outlines) + len(distinctive))
    return Pieces(text_keys(texts), np.array(weights, np.int32), np.array(counts, np.int32))


def _outlines(sentences: list[str], length: int, distinctive_length: int) -> Iterator[str]:
    """Yield outlines for each stretch without which the distinctive sentences would not identify the document.

    One of them stays the same when a word in that stretch changes. A stretch is one sentence, or two neighbours,
    as a changed word between them may join them.
    """
    if len(sentences) > _MAX_OUTLINED:
        return
    distinctive = [len(sentence) if len(sentence) >= _DISTINCTIVE else 0 for sentence in sentences]
    for count, fragile_share in _FRAGILE_SHARES.items():
        for start in range(len(sentences) - count + 1):
            stop = start + count
            known_without = distinctive_length - sum(distinctive[start:stop])
            if known_without > fragile_share * length or count == len(sentences):
                continue
            before = "".join(sentences[:start])
            changed = "".join(sentences[start:stop])
            after = "".join(sentences[stop:])
            rest = length - len(changed)
            if rest >= _DISTINCTIVE and rest > len(changed):
                yield f"{before}*{after}"
            if len(changed) >= _DISTINCTIVE:
                kept = max(_SENTENCE_END, _DISTINCTIVE - rest)  # so that the outline is distinctive too
                yield f"{before}{changed[:kept]}*{after}"
                yield f"{before}*{changed[-kept:]}{after}"
