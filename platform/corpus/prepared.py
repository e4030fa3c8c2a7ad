"""Open a prepared corpus. Everything large is mapped, so all processes of a node share one copy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import Documents, group_numbers
from cohlab.platform.corpus.integrity import FORMAT, warnings_file
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.damage import flaws, reading
from cohlab.platform.store.storage import check_format, read_json

__all__ = ["FORMAT", "Corpus", "map_table"]


def map_table(path: Path) -> pa.Table:
    return _read(path, lambda path: pa.ipc.open_file(pa.memory_map(str(path))).read_all())


def _read(path: Path, parse: Callable[[Path], Any]) -> Any:
    with reading(path, f"`cohlab stored remove=corpora/{path.parent.name}` has the next command prepare it again."):
        return parse(path)


@dataclass(frozen=True)
class Corpus:
    """A folder that `prepare` made; docs/store.md describes its files."""

    path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = _read(self.path / "manifest.json", read_json)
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
    def lineage(self) -> dict[str, Any] | None:
        """Of the run that jobs on this corpus start from, if it was adapted to one."""
        return self.manifest.get("lineage")

    @property
    def warnings(self) -> list[str]:
        """What `prepare` found that may make scores too good. Every result from the corpus repeats them."""
        if "warnings" in self.manifest:
            return self.manifest["warnings"]
        return read_json(warnings_file(self.path)) if self.is_checked else []

    @property
    def is_checked(self) -> bool:
        """Whether it has been searched for leaks. The first release did not; the second kept its findings beside it."""
        beside = warnings_file(self.path)
        return "warnings" in self.manifest or not flaws(beside.parent, [beside.name])

    @cached_property
    def vocabulary(self) -> list[str]:
        return _read(self.path / "vocabulary.json", read_json)

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """[V, E], mapped copy-on-write: a model that trains them gets pages of its own."""
        return _read(self.path / "embeddings.npy", partial(np.load, mmap_mode="c"))

    def folds(self, count: int) -> NDArray[np.int64]:
        """The fold of each training document. Groups stay whole, and are dealt out from the largest down."""
        groups = group_numbers(map_table(self.path / "train.text.arrow"))
        sizes = np.bincount(groups)
        if count > len(sizes):
            raise UserError(
                f"folds={count} is more than the {len(sizes)} groups of training documents, and a group or a set "
                "of near copies stays in one fold. Ask for fewer folds."
            )
        order = np.lexsort((np.random.default_rng(0).permutation(len(sizes)), -sizes))
        return (np.argsort(order) % count)[groups]

    def split(self, name: Split) -> Documents:
        vectors, parses = self.path / f"{name}.vectors.npy", self.path / f"{name}.parses.arrow"
        return Documents.of(
            map_table(self.path / f"{name}.text.arrow"),
            map_table(self.path / f"{name}.tokens.arrow"),
            _read(vectors, partial(np.load, mmap_mode="r")) if vectors.exists() else None,
            map_table(parses) if parses.exists() else None,
        )
