"""The `compare` command."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import short_name
from cohlab.platform.ablation.analysis import VariantResults, analyse
from cohlab.platform.ablation.design import MAX_VARIANTS, against_baseline
from cohlab.platform.ablation.over_seeds import Method, advice_over_seeds
from cohlab.platform.ablation.paired_result import PairedResult, unchanged
from cohlab.platform.ablation.recording import record
from cohlab.platform.ablation.rounds import Family
from cohlab.platform.config.command_settings import CompareSettings
from cohlab.platform.config.grammar import parse, single_values
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.notices import warn
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.tracking.tracker import Tracker
from cohlab.platform.trained.choosing import Input, choose
from cohlab.platform.trained.exported import ExportedRun, open_run
from cohlab.platform.trained.held_out import Policy, held_out
from cohlab.platform.trained.using import training_warnings

CHANGES = re.compile(r"(:[\w.]+=[^:/]+)+$")
MOST_COMMAS = 8  # in the path of one folder


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(PairedResult):
    runs: list[str]  # the id or folder of each row
    scored: str  # in words, such as "the test split of nips"
    skipped: int
    skipped_by_reason: dict[str, int]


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
    def method(self) -> Method:
        logged = self.run.config()
        return Method(logged["model"], logged["config"] | self.changes, self.run.data_settings())

    @property
    def place(self) -> str:
        return str(self.run.folder) if isinstance(self.run, ExportedRun) else self.run.id


def compare(request: Request[CompareSettings]) -> CompareResult:
    """Score finished runs on the same documents, which none of them has seen, and test each against the first."""
    settings = request.settings
    entries = [_Entry.of(each) for each in _listed(settings.runs or "")]
    metric = settings.metric or entries[0].run.config()["metric"] or "tau"
    data = Input.of(request.data, [entry.run for entry in entries])
    choice = choose(data, settings.split)  # once, so that all meet the same sentences
    policy = replace(Policy.of(request, choice.part), keeps_train=False, refuses_train=settings.on_overlap == "fail")
    held = held_out(data, choice, [(entry.name, entry.run) for entry in entries], policy)
    if len(held.documents) < 2:
        raise UserError(
            "A comparison needs at least 2 unseen documents of two or more sentences; "
            f"got {len(held.documents)}. {held.skipped_in_words}"
        )

    cautions = list(held.warnings)
    results = []
    with request.progress("run") as update:
        for entry in entries:
            model = entry.run.predictor(**entry.changes, model_file=settings.model)
            cautions += training_warnings(entry.run, model)
            results.append(VariantResults(entry.name, [model.evaluate(held.documents)]))
            update(len(results), len(entries), "")
    rows = Family(against_baseline([each.name for each in entries]), [1] * (len(entries) - 1), settings.within)
    table = analyse(results, rows, Family([], [], settings.within), metric, held.part, data.name)
    table = replace(table, warnings=warn([*dict.fromkeys(cautions), *unchanged(table)]))
    table = replace(table, over_seeds=advice_over_seeds([entry.method for entry in entries], metric))
    with Tracker.session() as tracker:
        parent = tracker.open(f"comparison of {len(entries)} runs on {data.name}", kind="comparison")
        parent.log_dict({"settings": settings.values()}, "settings.json")
        record(parent, table, results, [each.run.config()["seed"] for each in entries])
        best = entries[int(np.argmax([each.mean or 0 for each in table.rows]))].run
        parent.set_tags({} if isinstance(best, ExportedRun) else {"best_run": best.id})
        parent.end("complete")
    result = CompareResult.of(
        table,
        parent.id,
        runs=[entry.place for entry in entries],
        scored=held.description,
        skipped=sum(held.skipped.values()),
        skipped_by_reason=held.skipped,
    )
    return replace(result, blocks=[f"{held.summary}\n", *result.blocks])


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
