"""Read the first stage's result a block at a time. It is shared by every vocabulary and part of train."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import TEXT_SCHEMA
from cohlab.platform.corpus.stages.blocks import EXAMPLES, Skips
from cohlab.platform.store.storage import read_json

Mask = NDArray[np.bool_]  # one entry for each document, in reading order


class Tokenized:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with np.load(folder / "index.npz") as index:
            self._order, self._sizes = index["order"], index["sizes"]
            self.splits: NDArray[np.int8] = index["splits"]  # index into SPLITS, or NO_SPLIT
            self.hashes: NDArray[np.uint64] = index["hashes"]
            self.groups: NDArray[np.uint64] = index["groups"]  # a hash of the `group=` value, or NO_GROUP
            self.copies: NDArray[np.int64] = index["copies"]  # the same number for near copies
            self.own_permutations: Mask = index["own_permutations"]
        report = read_json(folder / "report.json")
        self.records: list[int] = report["records"]  # of each part
        self.skips = Skips(Counter(report["skipped"]), report["examples"])
        self.removal: Any = report["removal"]  # the position leaks that were taken out, as JSON, or None
        self.warnings: list[str] = report["warnings"]

    def blocks(self, chosen: Mask, *columns: str) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """These columns of the chosen documents, with the words that their `tokens` index."""
        masks = np.split(chosen, np.cumsum(self._sizes)[:-1])
        for number, mask in zip(self._order.tolist(), masks, strict=True):
            if mask.any():
                # Mapped anew for each block: pages that were read would otherwise count as this process's.
                documents, words = (
                    pa.ipc.open_file(pa.memory_map(str(self._folder / name))).get_batch(number)
                    for name in ("documents.arrow", "words.arrow")
                )
                yield documents.select(list(columns)).filter(mask), words["word"]

    def texts(self, chosen: Mask, groups: pa.Array, *columns: str) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """As `blocks`, with the text columns first. `groups` is the `group` column of the chosen documents."""
        start = 0
        for batch, words in self.blocks(chosen, *TEXT_SCHEMA.names, *columns):
            yield batch.set_column(TEXT_SCHEMA.names.index("group"), "group", groups.slice(start, len(batch))), words
            start += len(batch)

    def sample(self, count: int) -> list[list[str]]:
        """The sentences of up to `count` distinct documents, drawn and ordered by their hashes."""
        rows = np.unique(self.hashes, return_index=True)[1][:count]
        chosen = np.zeros(len(self.hashes), bool)
        chosen[rows] = True
        texts = [text for batch, _ in self.blocks(chosen, "sentences") for text in batch["sentences"].to_pylist()]
        return [texts[place] for place in np.argsort(self.hashes[chosen])]

    def places(self, documents: Mask) -> list[str]:
        """The file and line of the first few of these documents."""
        first = documents & (np.cumsum(documents) <= EXAMPLES)
        return [place for batch, _ in self.blocks(first, "where") for place in batch["where"].to_pylist()]

    def skip(self, reason: str, documents: Mask) -> None:
        """Count these documents as skipped."""
        self.skips.add(reason, self.places(documents), int(documents.sum()))
