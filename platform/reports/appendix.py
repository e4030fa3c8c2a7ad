"""What the ACL's checklist asks a paper to report: data, search, chosen settings, cost and software."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cohlab.platform.reports.expected_best import ExpectedBest, expected_best, expected_best_figure
from cohlab.platform.reports.labels import Label, first_names, joined, without_folders
from cohlab.platform.reports.latex import latex_tables
from cohlab.platform.reports.metric_words import axis_label
from cohlab.platform.reports.tables import Section, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_FILE = "expected_best.png"
PACKAGES_IN_A_ROW = 4
SAMPLERS = {"tpe": "TPE"}


@dataclass(frozen=True)
class CorpusSize:
    """How large a prepared corpus is."""

    name: str
    documents: dict[str, int]  # by split
    sentences: int | None = None
    vocabulary: int | None = None


@dataclass(frozen=True)
class Tuning:
    """How one system was tuned and trained on one corpus. Without trials, its settings were given."""

    system: str
    corpus: str
    model: str
    objective: str  # the documents and the metric, such as "dev tau"
    ranges: dict[str, str] = field(default_factory=dict)  # of the searched fields
    chosen: dict[str, Any] = field(default_factory=dict)  # the winner's values of the searched and the given fields
    scores: list[float] = field(default_factory=list)  # of the complete trials
    pruned_scores: list[float] = field(default_factory=list)  # when they were pruned
    failed: int = 0  # trials
    sampler: str = "tpe"
    seeds: int = 0
    parameters: int | None = None
    core_hours: float | None = None
    gpu_hours: float | None = None

    @property
    def trials(self) -> int:
        """The number of trials, however they ended."""
        return len(self.scores) + len(self.pruned_scores) + self.failed

    def curve(self) -> ExpectedBest | None:
        """Return the expected best score by budget, if a trial was completed.

        Every trial used up budget, and leaving out those that did badly would flatter the search. So a pruned trial
        counts with the score that it had reached, and a failed one with the lowest of all.
        """
        if not self.scores:
            return None
        scores = [*self.scores, *self.pruned_scores]
        return expected_best(scores + [min(scores)] * self.failed)


@dataclass(frozen=True)
class Appendix:
    """The appendix of an experiment, or of one study. It is a `PaperTable`."""

    corpora: list[CorpusSize]
    tunings: list[Tuning]
    hardware: list[str]  # a line for each kind of machine
    versions: dict[str, str]
    total_hours: tuple[float | None, float | None] | None = None  # core and GPU hours of all that an experiment trained

    @property
    def caption(self) -> str:
        """Its title."""
        return "Appendix"

    def sections(self) -> list[Section]:
        """Return the tables that have any rows."""
        sections = [self._corpus_sizes(), self._searches(), self._settings(), self._costs(), self._environment()]
        return [section for section in sections if section.rows]

    @property
    def notes(self) -> list[str]:
        """How to read the curve, if there is one."""
        return [self.curve_caption] if self._searched else []

    @property
    def curve_caption(self) -> str:
        """What the curve shows, and where these searches depart from its assumptions."""
        sentences = ["Expected best score of n trials drawn from those that ran, ± sd (Dodge et al., 2019)."]
        if any(tuning.pruned_scores for tuning in self._searched):
            sentences.append("Pruned trials count with the score at which they stopped.")
        if any(tuning.failed for tuning in self._searched):
            sentences.append("Failed trials count as the lowest score.")
        if any(tuning.sampler == "tpe" for tuning in self._searched):
            sentences.append(
                "TPE's trials are not independent draws, so the curve may overstate what a shorter search would find."
            )
        return " ".join(sentences)

    def figures(self) -> "dict[str, Figure | None]":
        """Return the curve by its file name, or None in its place if nothing was searched."""
        panels: dict[tuple[str, str], dict[str, ExpectedBest]] = {}
        for tuning in self.tunings:
            if curve := tuning.curve():
                documents, _, metric = tuning.objective.rpartition(" ")
                panel = panels.setdefault((tuning.corpus, f"{documents} {axis_label(metric)}".strip()), {})
                panel[Label(tuning.system)] = curve
        return {CURVE_FILE: expected_best_figure(panels) if panels else None}

    def latex(self) -> str:
        """Return the tables as LaTeX."""
        return latex_tables(self.sections())

    def records(self) -> list[list[Any]]:
        """Return a header and the points of the curves, for CSV."""
        records: list[list[Any]] = [["system", "corpus", "objective", "trials", "expected_best", "std"]]
        for tuning in self.tunings:
            if curve := tuning.curve():
                for budget, point in enumerate(zip(curve.means, curve.stds, strict=True), 1):
                    records.append([tuning.system, tuning.corpus, tuning.objective, budget, *point])
        return records

    @property
    def _searched(self) -> list[Tuning]:
        return [tuning for tuning in self.tunings if tuning.scores]

    def _caption(self, subject: str, rest: str = "") -> str:
        """Return a caption that names the system, or counts the systems, and names the corpora."""
        systems = list(dict.fromkeys(tuning.system for tuning in self.tunings))
        corpora = list(dict.fromkeys(tuning.corpus for tuning in self.tunings))
        whose = Label(systems[0]) if len(systems) == 1 else "each system"
        return joined(f"{subject} of ", whose, f" on {first_names(corpora)}{rest}.")

    def _corpus_sizes(self) -> Section:
        splits = list(dict.fromkeys(split for corpus in self.corpora for split in corpus.documents))
        rows = [
            [corpus.name, *map(corpus.documents.get, splits), corpus.sentences, corpus.vocabulary]
            for corpus in self.corpora
        ]
        header = ["Corpus", *(split.capitalize() for split in splits), "Sentences", "Vocabulary"]
        return Section("Corpus sizes: documents in each split, sentences in all, and word types.", header, rows)

    def _searches(self) -> Section:
        rows = []
        for tuning in self.tunings:
            if tuning.trials:
                sampler = SAMPLERS.get(tuning.sampler, tuning.sampler)
                counts = [tuning.trials, len(tuning.pruned_scores), tuning.failed]
                rows.append([Label(tuning.system), tuning.corpus, sampler, *counts, max(tuning.scores, default=None)])
        objectives = " or ".join(dict.fromkeys(tuning.objective for tuning in self.tunings if tuning.trials))
        header = ["System", "Corpus", "Sampler", "Trials", "Pruned", "Failed", "Best trial"]
        return Section(self._caption("The search", f", scored by {objectives}"), header, rows, text_columns=2)

    def _settings(self) -> Section:
        """Return a row for each field of each system, with its range, and the value that each corpus got."""
        corpora = list(dict.fromkeys(tuning.corpus for tuning in self.tunings))
        shown = without_folders(short(value) for tuning in self.tunings for value in tuning.chosen.values())
        values: dict[str, dict[tuple[str, str], dict[str, str]]] = {}  # by system, then field and range, then corpus
        for tuning in self.tunings:
            of_system = values.setdefault(tuning.system, {})
            for name in dict.fromkeys([*tuning.ranges, *tuning.chosen]):
                by_corpus = of_system.setdefault((name, _shown_range(tuning.ranges.get(name, "fixed"))), {})
                if name in tuning.chosen:
                    value = tuning.chosen[name]
                    by_corpus[tuning.corpus] = "none" if value is None else shown[short(value)]
        rows = [
            [Label(system), name, searched, *map(by_corpus.get, corpora)]
            for system, of_system in values.items()
            for (name, searched), by_corpus in of_system.items()
        ]
        caption = self._caption("Search ranges and chosen settings")
        return Section(caption, ["System", "Setting", "Range", *corpora], rows, text_columns=3)

    def _costs(self) -> Section:
        rows: list[list[Any]] = []
        for tuning in self.tunings:
            model = without_folders([tuning.model])[tuning.model]
            hours = [_hours(tuning.core_hours), _hours(tuning.gpu_hours)]
            rows.append([Label(tuning.system), tuning.corpus, model, tuning.parameters, tuning.seeds or None, *hours])
        if self.total_hours:
            rows.append(["Total, with any ablation", "", "", "", "", *map(_hours, self.total_hours)])
        header = ["System", "Corpus", "Model", "Parameters", "Seeds", "Core hours", "GPU hours"]
        return Section(self._caption("Size and training cost"), header, rows, text_columns=3)

    def _environment(self) -> Section:
        rows = [["Hardware", machine] for machine in self.hardware]
        packages = [f"{name} {version}" for name, version in self.versions.items()]
        for start in range(0, len(packages), PACKAGES_IN_A_ROW):
            rows.append(["" if start else "Software", ", ".join(packages[start : start + PACKAGES_IN_A_ROW])])
        return Section("Hardware and software.", ["Kind", "Description"], rows, text_columns=2)


def _shown_range(described: str) -> str:
    """Return a range without the folders of any files among its choices."""
    choices = described.split(", ")
    shown = without_folders(choices)
    return ", ".join(shown[choice] for choice in choices)


def _hours(hours: float | None) -> str | None:
    if hours is None:
        return None
    if hours == 0:
        return "0"
    return "<0.001" if hours < 0.001 else f"{hours:,.3f}"
