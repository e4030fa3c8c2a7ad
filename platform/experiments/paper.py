"""A file of `papers/`: what a paper published, and the keys with which each row is run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cohlab.models.errors import UserError, unknown
from cohlab.platform.config.yaml_files import read_yaml
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.report import PAPER_LENGTHS

FOLDER = Path(__file__).with_name("papers")
SAME_SIZE = 0.02  # a copy of a corpus may lose this share of its test documents as duplicates or single sentences


@dataclass(frozen=True)
class PaperRow:
    """One row. Keys are written as for `cohlab train`."""

    name: str
    model: str
    label: str | None = None  # in the paper's table; None for a row of our own
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by corpus and metric
    keys: str = ""
    small: str = ""  # further keys of each size
    paper: str = ""
    seeded: bool = True  # false if every seed gives the same result
    note: str = ""


@dataclass(frozen=True)
class Paper:
    """A published table, and how to train its rows."""

    title: str
    metrics: list[str]  # the first is the objective
    seeds: int
    corpora: dict[str, int]  # the test documents of each
    entries: list[PaperRow]
    sizes: dict[str, dict[str, str]] = field(default_factory=dict)  # `keys` for each row that has them, and a `note`
    giveaways: str | None = None  # a pattern for the sentences that `stripped=true` removes
    by_length: dict[str, Any] = field(default_factory=dict)  # a published curve; with one, scores are weighted too
    own_permutations: bool = False  # whether its corpora bring the permutations of their test documents

    @classmethod
    def named(cls, name: str) -> "Paper":
        """Read the paper's file."""
        content = read_yaml(FOLDER / f"{name}.yaml", typed=True)
        entries = [PaperRow(row_name, **fields) for row_name, fields in content.pop("rows").items()]
        return cls(entries=entries, **content)

    def chosen(self, listed: str | None) -> list[PaperRow]:
        """Return the rows that `rows=` lists, or else all, in the table's order."""
        known = [entry.name for entry in self.entries]
        wanted = known if listed is None else listed.lower().strip("[]").replace(",", " ").split()
        for name in wanted:
            if name not in known:
                raise unknown("row", name, known)
        if not wanted:
            raise UserError(f"rows= names no row. Choose from: {', '.join(known)}.")
        return [entry for entry in self.entries if entry.name in wanted]

    def counterpart(self, corpus: Corpus) -> str | None:
        """Return the name of the paper's corpus whose scores stand beside those of `corpus`."""
        if len(self.corpora) == 1:
            return next(iter(self.corpora))
        return next((name for name in self.corpora if name in corpus.name.lower()), None)

    def mismatch(self, corpus: Corpus) -> str | None:
        """Return how `corpus` differs from the paper's, or None if no difference shows."""
        name = self.counterpart(corpus)
        if name is None:
            return f"the paper used {' and '.join(self.corpora)}"
        test_size = corpus.manifest["documents"]["test"]
        published_size = self.corpora[name]
        if abs(test_size - published_size) > SAME_SIZE * published_size:
            return f"it has {test_size:,} test documents, and the paper's {name} has {published_size:,}"
        test = corpus.split("test")
        if self.own_permutations and not any(test.column("permutations").to_pylist()):
            return "it lacks the published permutations of its test documents"
        if self.by_length:
            counts = np.bincount(test.sizes, minlength=max(PAPER_LENGTHS) + 1)
            if sum(abs(counts[size] - count) for size, count in PAPER_LENGTHS.items()) > SAME_SIZE * published_size:
                return "its test documents differ from the paper's in their numbers of sentences"
        return None
