"""Read the first stage's result a block at a time. It is shared by every vocabulary and part of train."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.stages.blocks import EXAMPLES, Skips
from cohlab.platform.store.storage import read_json

NO_SPLIT = -1
Mask = NDArray[np.bool_]  # one entry for each document, in reading order


class Tokenized:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with np.load(folder / "index.npz") as index:
            self._order, self._sizes = index["order"], index["sizes"]
            self.splits: NDArray[np.int8] = index["splits"]  # index into SPLITS, or NO_SPLIT
            self.hashes: NDArray[np.uint64] = index["hashes"]
            self.own_permutations: Mask = index["own_permutations"]
        report = read_json(folder / "report.json")
        self.records: list[int] = report["records"]  # of each part
        self.skips = Skips(Counter(report["skipped"]), report["examples"])
        self.warnings: list[str] = []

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

    def places(self, documents: Mask) -> list[str]:
        """The file and line of the first few of these documents."""
        first = documents & (np.cumsum(documents) <= EXAMPLES)
        return [place for batch, _ in self.blocks(first, "where") for place in batch["where"].to_pylist()]

    def skip(self, reason: str, documents: Mask) -> None:
        """Count these documents as skipped."""
        self.skips.add(reason, self.places(documents), int(documents.sum()))
