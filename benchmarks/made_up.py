"""Made-up abstracts in the shape of real ones, for a machine that has no corpus. They serve for timing alone."""

from typing import Any

import numpy as np
import pyarrow as pa

from cohlab.models.base import Lexicon
from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents

GRAMMAR = [("NN", "nsubj"), ("NN", "dobj"), ("VBZ", "ccomp"), ("JJ", "amod"), ("IN", "prep"), ("DT", "det")]
TOPIC_WORDS, TOPIC_SHARE = 12, 0.2  # words that a document's sentences share


def lexicon(words: int, dimensions: int) -> Lexicon:
    spelt = ["".join(chr(ord("a") + row // 26**place % 26) for place in range(4)) for row in range(2, words)]
    embeddings = np.random.default_rng(0).normal(0, 0.3, (words, dimensions)).astype(np.float32)
    embeddings[:2] = 0
    return Lexicon(["<pad>", "<unk>", *spelt], embeddings)


def documents(count: int, known: Lexicon, words: int = 26) -> Documents:
    """About 6 sentences of this many `words`, whose frequencies follow Zipf's law. The first tells the place."""
    random, spelt = np.random.default_rng(1), known.vocabulary

    def sentence(place: int, topic: Any) -> list[int]:
        length = int(np.clip(random.normal(words, 0.4 * words), 4, 64))
        rows = 1 + ((len(spelt) - 1) ** random.random(length)).astype(int)
        return [
            2 + place,
            *np.where(random.random(length) < TOPIC_SHARE, random.choice(topic, length), rows)[1:].tolist(),
        ]

    def parsed(rows: list[int]) -> list[dict[str, Any]]:
        heads = (np.arange(len(rows)) - random.integers(1, 7, len(rows))).clip(0).tolist()
        return [
            {"rows": row, "words": spelt[row], "lemmas": spelt[row], "heads": head}
            | dict(zip(("tags", "relations"), GRAMMAR[row % len(GRAMMAR)], strict=True))
            for row, head in zip(rows, heads, strict=True)
        ]

    topics = random.integers(2, len(spelt), (count, TOPIC_WORDS))
    tokens = [[sentence(place, topic) for place in range(3 + random.negative_binomial(4, 0.55))] for topic in topics]
    text = {
        "id": [str(each) for each in range(count)],
        "categories": [[]] * count,
        "sentences": [[" ".join(spelt[row] for row in rows) for rows in each] for each in tokens],
        "permutations": [None] * count,
        "group": [None] * count,
    }
    parses = pa.table({"parses": [[parsed(rows) for rows in each] for each in tokens]}, PARSES_SCHEMA)
    return Documents.of(pa.table(text, TEXT_SCHEMA), pa.table({"tokens": tokens}, TOKENS_SCHEMA), parses=parses)
