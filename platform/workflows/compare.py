"""The `compare` command."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import short_name
from cohlab.platform.ablation.analysis import VariantResults, analyse
from cohlab.platform.ablation.design import MAX_VARIANTS, against_baseline
from cohlab.platform.ablation.recording import record
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.leaks import Tap
from cohlab.platform.corpus.marks import among
from cohlab.platform.corpus.records import Record
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.search.grammar import parse, single_values
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.tracking.exported import ExportedRun, open_run
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.workflows.origins import trained_on
from cohlab.platform.workflows.paired import PairedResult, unchanged, warn
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.settings import CompareSettings
from cohlab.platform.workflows.using import corpus_records, training_warnings

CHANGES = re.compile(r"(:[\w.]+=[^:/]+)+$")
MOST_COMMAS = 8  # in the path of one folder


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(PairedResult):
    runs: list[str]  # the id or folder of each row
    skipped: int  # documents that a run trained on, or of under two sentences


@dataclass(frozen=True)
class _Entry:
    run: ModelRun
    changes: dict[str, Any]  # of decoding fields
    name: str

    @classmethod
    def of(cls, typed: str) -> "_Entry":
        named = typed if os.path.isdir(typed) else CHANGES.sub("", typed)
        words = [each.removeprefix("model.") for each in typed[len(named) :].split(":")[1:]]
        changes = {key: parse(key, text) for key, _, text in (each.partition("=") for each in words)}
        run = open_run(named)
        label = run.folder.resolve().name if isinstance(run, ExportedRun) else named[:8]
        return cls(run, single_values(changes), " ".join([short_name(run.config()["model"]), f"({label})", *words]))

    @property
    def place(self) -> str:
        return str(self.run.folder) if isinstance(self.run, ExportedRun) else self.run.id


def compare(request: Request[CompareSettings]) -> CompareResult:
    settings = request.settings
    entries = [_Entry.of(each) for each in _listed(settings.runs or "")]
    metric = settings.metric or entries[0].run.config()["metric"] or "tau"
    with keeping_ray():
        source, records = corpus_records(request, entries[0].run)
        texts = Tap(records)
        read = [replace(each, text=sentences_of(each)) for each in texts]  # once, so that all meet the same sentences
        documents, cautions = _unseen([each for each in read if len(each.text) > 1], entries, settings)
    if settings.split == "dev":
        cautions.append("A run's own dev documents chose its epoch, which flatters it. split=test is free of that.")
    cautions += texts.leaks("the texts compared on")

    results = []
    with request.progress("run") as update:
        for entry in entries:
            model = entry.run.predictor(**entry.changes)
            cautions += training_warnings(entry.run, model)
            results.append(VariantResults(entry.name, [model.evaluate(documents)]))
            update(len(results), len(entries), "")
    rows = Family(against_baseline([each.name for each in entries]), [1] * (len(entries) - 1), settings.within)
    corpus = os.path.basename(without_credentials(source).rstrip("/"))
    table = analyse(results, rows, Family([], [], settings.within), metric, settings.split, corpus)
    table = replace(table, warnings=warn([*dict.fromkeys(cautions), *unchanged(table)]))
    with Tracker.session() as tracker:
        parent = tracker.open(f"comparison of {len(entries)} runs on {corpus}", kind="comparison")
        parent.log_dict({"settings": settings.values()}, "settings.json")
        record(parent, table, results, [each.run.config()["seed"] for each in entries])
        best = entries[int(np.argmax([each.mean or 0 for each in table.rows]))].run
        parent.set_tags({} if isinstance(best, ExportedRun) else {"best_run": best.id})
        parent.end("complete")
    return CompareResult.of(table, parent.id, runs=[each.place for each in entries], skipped=len(read) - len(documents))


def _listed(runs: str) -> list[str]:
    """A comma parts two runs, unless it is in the name of a folder."""
    pieces, found = runs.removeprefix("[").removesuffix("]").split(","), []
    while pieces:
        joined = (",".join(pieces[:end]) for end in range(min(len(pieces), MOST_COMMAS + 1), 1, -1))
        first = next((each for each in joined if os.path.isdir(os.path.expanduser(CHANGES.sub("", each)))), pieces[0])
        found += [first.strip()] if first.strip() else []
        pieces = pieces[first.count(",") + 1 :]
    if not 2 <= len(found) <= MAX_VARIANTS:
        raise UserError(
            f"runs= needs 2 to {MAX_VARIANTS} ids or exported folders, as runs=A,B. The first is the baseline."
        )
    return found


def _unseen(
    documents: list[Record], entries: Sequence[_Entry], settings: CompareSettings
) -> tuple[list[Record], list[str]]:
    """Those that no run trained on, with warnings."""
    own, seen, warnings = [each.text for each in documents], np.zeros(len(documents), bool), []
    by_corpus = {each.run.config()["corpus"] or each.place: each for each in reversed(entries)}
    for entry in by_corpus.values():
        if (trained := trained_on(entry.run)) is None:
            warnings.append(f"The corpus of {entry.name} is gone, so it may have been trained on these documents.")
        elif (found := among(own, trained)).any():
            fault = (
                f"{entry.name} was trained on {found.sum():,} of these {len(documents):,} documents, "
                f"such as {documents[found.argmax()].where}."
            )
            if settings.on_overlap == "fail":
                remedy = "" if found.all() else ", or leave those out with on_overlap=skip"
                raise UserError(f"{fault} Compare on others{remedy}.")
            warnings.append(f"{fault} They are left out.")
            seen |= found
    kept = [each for each, was_seen in zip(documents, seen, strict=True) if not was_seen]
    if len(kept) < 2:
        raise UserError(f"A comparison needs at least 2 unseen documents of two or more sentences; got {len(kept)}.")
    return kept, warnings
