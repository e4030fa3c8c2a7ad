"""The questions that another tool is asked about a document: the very shuffle and rival orders that models meet."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from cohlab.models.batch import scramble
from cohlab.platform.corpus.pieces import text_keys
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.permutations import shuffles

RIVAL_MARK = "#rival-"  # in a rival's id, between its document's id and a hash of its text


def shuffle_of(document: Record) -> list[int]:
    """Return the true position of each sentence of the shuffled document, as `batches.for_prediction` shuffles it."""
    keys = text_keys(document.text)
    seed = keys.sum(keepdims=True)
    tie_breaks = scramble(seed + np.arange(len(keys), dtype=np.uint64))
    return [int(position) for position in np.lexsort((tie_breaks, scramble(seed + keys)))]


def rivals_of(document: Record) -> list[tuple[str, list[str]]]:
    """Return the id and the sentences of each rival order. Its id fits no other text, so a stale score cannot count."""
    seed = int(text_keys(document.text).sum())
    rivals = []
    for order in document.permutations or shuffles(len(document.text), seed):
        sentences = [document.text[position] for position in order]
        text_hash = blake2b("\n".join(sentences).encode(), digest_size=6).hexdigest()
        rivals.append((f"{document.id}{RIVAL_MARK}{text_hash}", sentences))
    return rivals


def texts_to_order(documents: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """Yield each document's id, with its sentences shuffled."""
    for document in documents:
        yield {"id": document.id, "sentences": [document.text[position] for position in shuffle_of(document)]}


def texts_to_score(documents: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """Yield each document as it stands, and then its rivals, each text once. A judged text has no rivals."""
    for document in documents:
        yield {"id": document.id, "sentences": list(document.text)}
        if document.judgement:
            continue
        for rival_id, sentences in dict(rivals_of(document)).items():
            yield {"id": rival_id, "sentences": sentences}
