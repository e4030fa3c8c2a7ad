"""Open a prepared corpus. Everything large is mapped, so all processes of a node share one copy."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.storage import check_format, read_json

FORMAT = 1


def map_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


@dataclass(frozen=True)
class Corpus:
    """A folder that `prepare` made; docs/store.md describes its files."""

    path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self.path / "manifest.json")
        check_format(f"The corpus at {self.path}", manifest.get("format"), FORMAT)
        return manifest

    @property
    def name(self) -> str:
        return self.manifest["name"]

    @property
    def fingerprint(self) -> str:
        return self.manifest["fingerprint"]

    @property
    def featurizer(self) -> dict[str, Any]:
        """The settings that turn new text into the same tokens, sentence vectors and parses."""
        return self.manifest["featurizer"]

    @property
    def warnings(self) -> list[str]:
        """What `prepare` found that may make scores too good. Every result from the corpus repeats them."""
        return self.manifest.get("warnings", [])

    @cached_property
    def vocabulary(self) -> list[str]:
        return read_json(self.path / "vocabulary.json")

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """[V, E], mapped copy-on-write: a model that trains them gets pages of its own."""
        return np.load(self.path / "embeddings.npy", mmap_mode="c")

    def split(self, name: Split) -> Documents:
        vectors, parses = self.path / f"{name}.vectors.npy", self.path / f"{name}.parses.arrow"
        return Documents.of(
            map_table(self.path / f"{name}.text.arrow"),
            map_table(self.path / f"{name}.tokens.arrow"),
            np.load(vectors, mmap_mode="r") if vectors.exists() else None,
            map_table(parses) if parses.exists() else None,
        )
