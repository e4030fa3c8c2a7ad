"""A prepared corpus. Everything large is memory-mapped, so all processes of a node share one copy."""

import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.corpus.documents import TEXT_SCHEMA, Documents, group_numbers
from cohlab.platform.corpus.integrity import FORMAT, MANIFEST
from cohlab.platform.corpus.records import Split
from cohlab.platform.store.damage import reading
from cohlab.platform.store.migrations.corpora import upgraded_manifest, upgraded_text
from cohlab.platform.store.storage import check_format, read_json


@dataclass(frozen=True)
class Corpus:
    """A folder that `prepare` made. The manual describes its files."""

    path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """What the corpus holds, and how it was made."""
        manifest = self._read(MANIFEST, read_json)
        check_format(f"The corpus at {self.path}", manifest.get("format"), FORMAT)
        return upgraded_manifest(manifest, self.path)

    @property
    def name(self) -> str:
        """The name of the input."""
        return self.manifest["name"]

    @property
    def fingerprint(self) -> str:
        """A hash of the input and of every setting that the corpus depends on."""
        return self.manifest["fingerprint"]

    @property
    def featurizer(self) -> dict[str, Any]:
        """The settings that turn new text into the same tokens, sentence vectors and parses."""
        return self.manifest["featurizer"]

    @property
    def lineage(self) -> dict[str, Any] | None:
        """Which trained model the jobs on this corpus start from, if it was adapted to one."""
        return self.manifest.get("lineage")

    @property
    def judgements(self) -> str | None:
        """What people have said of the texts of dev and test: "ratings", "pairs", or None."""
        return self.manifest.get("judgements")

    @property
    def trains_on_other_texts(self) -> bool:
        """Whether train is a corpus in its true order, from `data.train=`, while dev and test are judged."""
        return bool(self.manifest.get("train_from"))

    @property
    def warnings(self) -> list[str]:
        """What `prepare` found that may make scores too good. Every result from the corpus repeats them."""
        return self.manifest["warnings"] or []

    @cached_property
    def vocabulary(self) -> list[str]:
        """The word of each row of `embeddings`."""
        return self._read("vocabulary.json", read_json)

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """The word vectors [V, E], mapped copy-on-write: a model that trains them gets pages of its own."""
        return self._read("embeddings.npy", partial(np.load, mmap_mode="c"))

    def text(self, split: Split) -> pa.Table:
        """Return a split's text, with the columns of `TEXT_SCHEMA`."""
        return upgraded_text(self._read(f"{split}.text.arrow", map_table), TEXT_SCHEMA)

    def split(self, name: Split) -> Documents:
        """Return a split's documents, with their sentence vectors and parses if the corpus has those."""
        vectors = parses = None
        if (self.path / f"{name}.vectors.npy").exists():
            vectors = self._read(f"{name}.vectors.npy", partial(np.load, mmap_mode="r"))
        if (self.path / f"{name}.parses.arrow").exists():
            parses = self._read(f"{name}.parses.arrow", map_table)
        return Documents.of(self.text(name), self._read(f"{name}.tokens.arrow", map_table), vectors, parses)

    def folds(self, count: int) -> NDArray[np.int64]:
        """Return the fold of each training document. Groups stay whole, and are dealt out from the largest down."""
        groups = group_numbers(self.text("train"))
        sizes = np.bincount(groups)
        if count > len(sizes):
            raise UserError(
                f"folds={count} is more than the {len(sizes)} groups of training documents, and a group or a set "
                "of near copies stays in one fold. Ask for fewer folds."
            )
        tie_breaks = np.random.default_rng(0).permutation(len(sizes))
        largest_first = np.lexsort((tie_breaks, -sizes))
        fold_of_group = np.argsort(largest_first) % count
        return fold_of_group[groups]

    def _read(self, file_name: str, parse: Callable[[Path], Any]) -> Any:
        remedy = f"`cohlab stored remove=corpora/{self.path.name}` has the next command prepare it again."
        with reading(self.path / file_name, remedy):
            return parse(self.path / file_name)


def link_files(corpus: Corpus, folder: Path, except_splits: Collection[Split] = ()) -> None:
    """Give `folder` all files of the corpus, but for its manifest and those of some splits."""
    for file in corpus.path.glob("[!.]*"):
        if file.name != MANIFEST and file.name.partition(".")[0] not in except_splits:
            try:
                os.link(file, folder / file.name)
            except OSError:  # a file system without hard links
                shutil.copyfile(file, folder / file.name)


def map_table(path: Path) -> pa.Table:
    """Return the table in an Arrow file, memory-mapped."""
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def map_batch(path: Path, number: int) -> pa.RecordBatch:
    """Return one batch of an Arrow file. It is mapped anew, so that pages read earlier no longer count as memory."""
    return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(number)
