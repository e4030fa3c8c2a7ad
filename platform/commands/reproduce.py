"""The `reproduce` command."""

import json
import logging
import shlex
from dataclasses import dataclass, replace
from typing import Any

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.reproduction_settings import ReproductionSettings
from cohlab.platform.config.requests import Keys, Request, split_arguments
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.session import keeping_ray
from cohlab.platform.experiments.paper import Paper, PaperRow
from cohlab.platform.experiments.reproduction import Task, log_reproduction, rows_of, run_tasks
from cohlab.platform.experiments.stripping import stripped_copy
from cohlab.platform.experiments.table import Reproduction
from cohlab.platform.reports.results import TableResult
from cohlab.platform.reports.tables import Block
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.training_data import TrainingData
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Tracker

ROW_KEYS = Keys(TrainSettings, DataConfig, model="all")
INTERVALS = (
    "Intervals cover seeds and test documents; with one seed, the documents alone. The verdict says whether our score "
    "is higher or lower than the published figure, which is taken as exact. Negligible means that the interval of the "
    "difference lies within {within:g} of zero."
)
WEIGHTING = (
    "Weighted scores give documents of 2 to 10 sentences their shares in the paper's test set, and the difference "
    "is taken from them. The published scores also cover the 4% that are longer, which favours ours: weighted so, the "
    "paper's own context row gains .009 in tau. Nothing allows for field or era."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class ReproduceResult(TableResult):
    run: str
    rows: list[dict[str, Any]]
    notes: list[str]
    trainings: int
    warnings: list[str]


def reproduce(request: Request[ReproductionSettings]) -> ReproduceResult | DryRunResult:
    settings = request.settings
    paper = Paper.named(settings.paper)
    entries = paper.chosen(settings.rows)
    if settings.stripped and not paper.giveaways:
        raise UserError(f"stripped=true is for paper=dcm; paper={settings.paper} lists no sentences to remove.")
    asked = TrainSettings(workers=settings.workers, cpus=settings.cpus, gpus=settings.gpus)
    resources = runtime.resources_for(asked, alone=False)
    with keeping_ray():
        planner = RowPlanner(paper, request)
        sources = [request.data["source"]] if "source" in request.data else list(paper.corpora)
        tasks = [task for source in sources for task in planner.tasks(source, entries)]
        if all(each.error for each in tasks):
            raise UserError(str(tasks[0].error))
        for line in dict.fromkeys(f"{each.entry.name} cannot run: {each.error}" for each in tasks if each.error):
            logging.getLogger("cohlab").warning(line)
        if settings.dry_run:
            return _plan(tasks, resources).result()
        caption = f"{paper.title}, size={settings.size}"
        with Tracker.session() as tracker, request.progress("run") as update:
            # The same runs make the same table, so a repeated command continues its MLflow run.
            identity = [[each.name, each.keys, [job.key for job in each.jobs]] for each in tasks]
            parent = tracker.open(caption, kind="reproduction", key=json.dumps([caption, identity]))
            parent.log_dict(settings.values(), "settings.json")
            outcomes = run_tasks(tasks, resources, parent, update)
            weigh = {name: bool(paper.by_length and how) for name, how in planner.mismatches.items()}
            rows = rows_of(tasks, outcomes, paper, weigh, settings.within)
            if all(each.error for each in rows):
                raise RunFailed(f"No row has a result. {rows[0].model}: {rows[0].error}")
            weighted = any(score.weighted is not None for each in rows for score in each.metrics.values())
            warnings = list(dict.fromkeys(text for task in tasks for job in task.jobs for text in job.corpus.warnings))
            remarks = [*(f"Warning: {each}" for each in warnings), *planner.remarks]
            if weighted:
                remarks.append(WEIGHTING)
            remarks.append(INTERVALS.format(within=settings.within))
            table = Reproduction(caption, rows, planner.mismatches, remarks, settings.within)
            log_reproduction(parent, table, paper)
            parent.end("complete")
    blocks: list[Block] = [*table.sections(), *table.notes, "", f"Open the report: cohlab ui run={parent.id}"]
    trainings = len({each.job.key for each in outcomes.values() if not each.reused})
    listed = [each.as_json() for each in rows]
    return ReproduceResult(
        run=parent.id,
        rows=listed,
        notes=table.notes,
        trainings=trainings,
        warnings=warnings,
        table=table,
        blocks=blocks,
        records=listed,
    )


class RowPlanner:
    """Prepares each corpus and makes its tasks, noting what the table must say of it."""

    def __init__(self, paper: Paper, request: Request[ReproductionSettings]) -> None:
        self.paper, self.request = paper, request
        self.settings = request.settings
        size = paper.sizes.get(self.settings.size, {})
        self.shared = split_arguments(size.get("keys", "").split())
        self.remarks = [size["note"]] if "note" in size else []
        self.mismatches: dict[str, str | None] = {}
        self._prepared: dict[DataConfig, TrainingData] = {}

    def tasks(self, source: str, entries: list[PaperRow]) -> list[Task]:
        """A fault of the corpus ends the command; one of a single row, such as a missing extra, does not."""
        typed = self.request.data | {"source": source}
        common = ROW_KEYS.request({key: text for key, text in self.shared.items() if key.startswith("data.")})
        corpus = self._data(common.data | typed).corpus
        counterpart, mismatch = self.paper.counterpart(corpus), self.paper.mismatch(corpus)
        if left_out := sum(corpus.manifest["left_out"].values()):
            used = corpus.manifest["documents"]["train"]
            self.remarks.append(f"Training uses {used:,} of the {used + left_out:,} documents of {corpus.name}.")
        if self.settings.stripped:
            typed |= {"source": str(stripped_copy(corpus, str(self.paper.giveaways))), "text_field": None}
            typed |= {"categories": None}  # the copy holds only the documents that were chosen
            corpus = self._data(common.data | typed).corpus
            mismatch = "disclaimers and wire slugs are removed (datelines stay), and the permutations drawn anew"
        self.mismatches[corpus.name] = mismatch
        return [self._task(each, corpus.name, each.published.get(counterpart or "", {}), typed) for each in entries]

    def _data(self, values: dict[str, Any]) -> TrainingData:
        if (config := DataConfig(**values)) not in self._prepared:
            self._prepared[config] = TrainingData.prepared(values)
        return self._prepared[config]

    def _task(self, entry: PaperRow, corpus: str, published: dict[str, float], typed: dict[str, Any]) -> Task:
        kind = model_type(entry.model)
        fields = {f"model.{name}" for name in kind.config_type.options()}
        given = {"model": entry.model, "metric": self.paper.metrics[0]}
        given |= {key: text for key, text in self.shared.items() if key in fields or not key.startswith("model.")}
        given |= split_arguments(entry.keys.split()) | split_arguments(getattr(entry, self.settings.size).split())
        own = ROW_KEYS.request(given)
        config = runtime.config_for(own)
        substitutes = getattr(kind, "substitutes", "")
        note = " ".join(filter(None, [substitutes and f"Substitutes {substitutes}.", entry.note]))
        keys = shlex.join(f"{key}={text}" for key, text in given.items())
        task = Task(entry, corpus, published, keys, note=note)
        seeds = range((self.settings.seeds or self.paper.seeds) if entry.seeded else 1)
        try:
            data = self._data(own.data | typed)
            placed = replace(own.settings, workers=self.settings.workers, gpus=self.settings.gpus)
            settings = [replace(placed, seed=seed) for seed in seeds]
            return replace(task, jobs=[data.job(entry.model, config, each) for each in settings])
        except UserError as error:
            return replace(task, error=str(error))


def _plan(tasks: list[Task], resources: Resources) -> Plan:
    plan = Plan(resources)
    for task in tasks:
        for job in task.jobs:
            plan.add(task.name, job, "test")
    return plan
