"""A file of `papers/`: an experiment with published scores, and a section for the keys of `reproduce`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.config.yaml_files import read_yaml
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.report import PAPER_LENGTHS
from cohlab.platform.experiments.stripped_corpus import stripped_copy
from cohlab.platform.runtime.runtime import Runtime

FOLDER = Path(__file__).with_name("papers")
SAME_SIZE = 0.02  # a copy of a corpus may lose this share of its test documents as duplicates or single sentences


@dataclass(frozen=True)
class Size:
    """What a value of `size=` adds to the experiment."""

    note: str | None = None
    corpus: dict[str, Any] = field(default_factory=dict)  # keys of every corpus
    fields: dict[str, Any] = field(default_factory=dict)  # `model.*` keys of every system whose model has them
    published_rows: dict[str, Any] = field(default_factory=dict)  # keys of every system with a published score
    systems: dict[str, dict[str, Any]] = field(default_factory=dict)  # keys of single systems


@dataclass(frozen=True)
class PaperCorpus:
    """A corpus that the rows run on, and how it relates to the paper's."""

    name: str
    data: dict[str, Any]  # its `data.*` values
    counterpart: str | None  # the paper's corpus whose scores stand beside this one's
    mismatch: str | None  # how it differs from that
    remark: str | None


@dataclass(frozen=True)
class PublishedPaper:
    """A published table, and the experiment that reproduces it."""

    experiment: dict[str, Any]  # the file without its section `reproduce`, which holds the fields below
    test_documents: dict[str, int]  # of each of the paper's corpora
    labels: dict[str, str]  # of the rows in the paper's table; one of our own has none
    notes: dict[str, str]
    sizes: dict[str, dict[str, Any]]  # the fields of a `Size`, by its name
    giveaways: str | None = None  # a pattern for the sentences that `stripped=true` removes
    by_length: dict[str, Any] = field(default_factory=dict)  # a published curve; with one, scores are weighted too
    own_permutations: bool = False  # whether its corpora bring the permutations of their test documents

    @classmethod
    def named(cls, name: str) -> Self:
        """Read the paper's file."""
        content = read_yaml(FOLDER / f"{name}.yaml", typed=True)
        return cls(experiment=content, **content.pop("reproduce"))

    def chosen(self, listed: str | None) -> list[str]:
        """Return the names of the rows that `rows=` lists, or else of all, in the table's order."""
        known = list(self.experiment["systems"])
        wanted = known if listed is None else listed.lower().strip("[]").replace(",", " ").split()
        for name in wanted:
            if name not in known:
                raise unknown("row", name, known)
        if not wanted:
            raise UserError(f"rows= names no row. Choose from: {', '.join(known)}.")
        return [name for name in known if name in wanted]

    def prepare(self, runtime: Runtime[Any], source: str, settings: ReproductionSettings) -> PaperCorpus:
        """Prepare a corpus with the keys of the size and of the command, and compare it with the paper's."""
        size_data = {key.removeprefix("data."): value for key, value in self.size(settings).corpus.items()}
        data = size_data | runtime.request.data | {"source": source}
        corpus = runtime.prepare(data).corpus
        counterpart, mismatch = self.counterpart(corpus), self.mismatch(corpus)
        remark = None
        if left_out := sum(corpus.manifest["left_out"].values()):
            used = corpus.manifest["documents"]["train"]
            remark = f"Training uses {used:,} of the {used + left_out:,} documents of {corpus.name}."
        if settings.stripped:
            copy = stripped_copy(corpus, str(self.giveaways))  # it holds only the categories that were chosen
            data |= {"source": str(copy), "text_field": None, "categories": None}
            corpus = runtime.prepare(data).corpus
            mismatch = "disclaimers and wire slugs are removed (datelines stay), and the permutations drawn anew"
        return PaperCorpus(corpus.name, data, counterpart, mismatch, remark)

    def size(self, settings: ReproductionSettings) -> Size:
        """Return what the command's `size=` adds."""
        return Size(**self.sizes[settings.size])

    def as_experiment(self, settings: ReproductionSettings, corpora: Sequence[PaperCorpus]) -> dict[str, Any]:
        """Return the experiment that the command's keys make of the file."""
        return self.experiment | {
            "title": f"{self.experiment['title']}, size={settings.size}",
            "seeds": settings.seeds or self.experiment["seeds"],
            "within": settings.within,
            "workers": settings.workers,
            "corpora": {corpus.name: _as_data_keys(corpus.data) for corpus in corpora},
            "systems": {name: self._system(name, self.size(settings), corpora) for name in self.chosen(settings.rows)},
        }

    def _system(self, name: str, size: Size, corpora: Sequence[PaperCorpus]) -> dict[str, Any]:
        keys = dict(self.experiment["systems"][name])
        fields = model_type(keys["model"]).config_type.options()
        keys |= {key: value for key, value in size.fields.items() if key.removeprefix("model.") in fields}
        if published := keys.get("published"):
            keys |= size.published_rows
            keys["published"] = {corpus.name: published[corpus.counterpart] for corpus in corpora if corpus.counterpart}
        return keys | size.systems.get(name, {})

    def counterpart(self, corpus: Corpus) -> str | None:
        """Return the name of the paper's corpus whose scores stand beside those of `corpus`."""
        if len(self.test_documents) == 1:
            return next(iter(self.test_documents))
        return next((name for name in self.test_documents if name in corpus.name.lower()), None)

    def mismatch(self, corpus: Corpus) -> str | None:
        """Return how `corpus` differs from the paper's, or None if no difference shows."""
        name = self.counterpart(corpus)
        if name is None:
            return f"the paper used {' and '.join(self.test_documents)}"
        test_size = corpus.manifest["documents"]["test"]
        published_size = self.test_documents[name]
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


def _as_data_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    return {f"data.{name}": value for name, value in data.items()}
