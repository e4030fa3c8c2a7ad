"""An ablation: a design's variants, trained on the same seeds and compared with the baseline."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from time import time
from typing import Any

from cohlab.platform.ablation.analysis import VariantResults, analyse, curves, score_tables, score_warnings
from cohlab.platform.ablation.design import Design, against_baseline
from cohlab.platform.ablation.paired_result import unchanged
from cohlab.platform.ablation.rounds import Family, seeds_by_variant
from cohlab.platform.ablation.searches import search_spaces, tuned_jobs, variant_search
from cohlab.platform.ablation.table_artifacts import record
from cohlab.platform.ablation.trainings import OutOfTime, Trainings, scored_job
from cohlab.platform.ablation.tuned_baseline import first_fresh_seed, unseen_documents
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.progress import Update
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.ablation_table import AblationTable, Stopped
from cohlab.platform.reports.labels import first_names, math_mistake, without_folders
from cohlab.platform.reports.notices import warn
from cohlab.platform.runtime.plan import DryRunResult, Plan
from cohlab.platform.runtime.runtime import Runtime, make_job, objective
from cohlab.platform.search.dry_run import add_search
from cohlab.platform.search.folds import TINY_DEV, choose_folds
from cohlab.platform.search.search import Search
from cohlab.platform.search.stored_study import Winner
from cohlab.platform.stats.looks import FIRST_LOOK
from cohlab.platform.stats.power import seeds_for_significance
from cohlab.platform.stats.verdicts import OPEN
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.tracking.tracker import Run, metric_name
from cohlab.platform.training.job import Job

logger = logging.getLogger("cohlab")


class Ablation:
    """The jobs of a design, the rounds of seeds in which they train, and the MLflow run that holds their table.

    A fixed number of seeds is one round. The rounds follow from the scores alone, so a repeated command replays them
    from the stored outcomes. Every list here has an entry for each variant, the baseline first.
    """

    def __init__(self, runtime: Runtime[AblationSettings], design: Design, winner: Winner | None) -> None:
        """Prepare each variant's corpus and make its job; nothing trains yet. `winner` is that of `baseline=`."""
        self.runtime = runtime
        self.design = design
        self.names = [variant.name for variant in design.variants]
        self.settings = _with_defaults(runtime.request, design)
        design.check_trainings((self.settings.most_seeds or self.first_round_seeds) + (self.settings.trials or 0))
        search_spaces(runtime, design, None)  # so that a mistake in one shows before a corpus is prepared

        # The corpora share their tokenized input, and so the documents of dev and test.
        self.data = [runtime.prepare(variant.data.values()) for variant in design.variants]
        corpus = self.data[0].corpus
        metric = objective(design.variants[0].model, self.settings, corpus)
        self.settings = self.settings.from_values(self.settings.values() | {"metric": metric})
        jobs = [
            make_job(variant.model, variant.config, data, self.settings)
            for variant, data in zip(design.variants, self.data, strict=True)
        ]
        if design.can_fold(self.settings.judged_split):
            self.settings = replace(self.settings, folds=choose_folds(self.settings.folds, jobs))
        self.jobs = [replace(job, folds=self.settings.folds or None) for job in jobs]
        self.metric = self.jobs[0].metric
        self.searches: list[Search] = [
            variant_search(self.names[variant], self.jobs[variant], space, self.data[variant], self.settings)
            for variant, space in enumerate(search_spaces(runtime, design, corpus))
        ]

        # What was chosen on some seeds and documents is judged on others.
        self.first_seed = first_fresh_seed(self.settings, winner)
        self.judged_documents = unseen_documents(self.jobs[0].corpus, self.settings, winner) if winner else None
        corpus_warnings = dict.fromkeys(warning for data in self.data for warning in data.corpus.warnings)
        self.warnings = [*warn(self._design_warnings()), *corpus_warnings]  # the latter were logged when prepared

        # The state of the latest round: the seeds of each row and of each factorial effect, and their results.
        self.families = [
            Family(contrasts, [self.first_round_seeds] * len(contrasts), self.settings.within, self.settings.most_seeds)
            for contrasts in (against_baseline(self.names), design.effects)
        ]
        self.results: list[VariantResults] = []
        self._deadline = inf
        self._ran_out_of_time = False

    @property
    def first_round_seeds(self) -> int:
        """The number of seeds on which every variant trains."""
        return FIRST_LOOK if self.settings.seeds == "auto" else self.settings.seeds

    @property
    def _model_names(self) -> list[str]:
        return list(without_folders(variant.model for variant in self.design.variants).values())

    def jobs_of_round(self, families: Sequence[Family]) -> list[list[Job]]:
        """Return each variant's jobs, one for each seed. Both the dry run and the training take them from here."""
        return [
            replace(self.jobs[variant], seed=self.first_seed).seeded(seeds)
            for variant, seeds in seeds_by_variant(families).items()
        ]

    def dry_run(self) -> DryRunResult:
        """List what `tune_variants` and `train_first_round` would train, and forecast the time."""
        if self.settings.seeds == "auto":
            logger.info("This is the first round; how many follow depends on its results")
        plan = Plan(self.runtime.resources)
        for variant, search in enumerate(self.searches):
            self.jobs[variant] = add_search(plan, search, prefix=f"{self.names[variant]}, ")
        for name, seed_jobs in zip(self.names, self.jobs_of_round(self.families), strict=True):
            for job in seed_jobs:
                scored = scored_job(job, self.settings.part)
                if scored != job:
                    plan.add(f"{name}, folds", job, "dev")
                plan.add(name, scored, self.settings.part)
        return plan.result()

    @cached_property
    def run(self) -> Run:
        """The ablation's MLflow run. With `study=`, a later command extends the same one."""
        study = self.settings.study
        name = study or f"ablation of {','.join(self._model_names)} on {self.data[0].corpus.name}"
        run = self.runtime.tracker.open(name, kind="ablation", key=f"ablation {study}" if study else None)
        run.log_dict({"settings": self.settings.values(), "data": self.data[0].settings}, "settings.json")
        return run

    @cached_property
    def variant_runs(self) -> list[Run]:
        """The MLflow run of each variant, under `run`. It shows the tuned settings, so read it only after tuning."""
        return [
            self.run.child(name, replace(job, seed=self.first_seed), kind="variant")
            for name, job in zip(self.names, self.jobs, strict=True)
        ]

    @cached_property
    def trainings(self) -> Trainings:
        """The jobs that have ended, over all rounds."""
        resources = self.runtime.resources
        return Trainings(self.names, self.variant_runs, self.settings.part, resources, self.judged_documents)

    def tune_variants(self) -> None:
        """Run each variant's search, and let its winner take the variant's place."""
        self.jobs = tuned_jobs(self.searches, self.runtime.resources, self.run)

    def train_first_round(self, update: Update) -> None:
        """Train every variant on the same seeds. This counts toward `time=`, but always ends: the table needs it."""
        trainings = self.trainings  # opens the MLflow runs, which is not part of `time=`
        self._deadline = time() + (self.settings.seconds or inf)
        self.results = trainings.run(self.jobs_of_round(self.families), update, self._deadline, must_end=True)

    def add_seeds_until_settled(self, update: Update) -> None:
        """Give the open comparisons more seeds, round by round, until none would gain by them or the time is up."""
        while True:
            scores = score_tables(self.results, self.metric)
            next_families = [family.next_round(scores) for family in self.families]
            if next_families == self.families:
                return
            try:
                self.results = self.trainings.run(self.jobs_of_round(next_families), update, self._deadline)
            except OutOfTime:
                self._ran_out_of_time = True
                return
            self.families = next_families

    def table(self) -> AblationTable:
        """Return the table of the last round that was completed."""
        settings = self.settings
        split: str = settings.judged_split
        if settings.folds and split == "dev":
            split = f"{settings.folds} folds of train"
        rows, effects = self.families
        table = analyse(self.results, rows, effects, self.metric, split, self.jobs[0].corpus.name)

        sequential = settings.seeds == "auto"
        factors = self.design.numeric_factors([job.corpus.manifest["documents"]["train"] for job in self.jobs])
        return replace(
            table,
            curves=curves(factors, score_tables(self.results, self.metric), sequential),
            stopped=self._why_seeds_stopped(table) if sequential else None,
            warnings=self.warnings + warn([*score_warnings(self.results), *unchanged(table)]),
            model=first_names(self._model_names),
            has_several_models=len(self._model_names) > 1,
            labels=list(self.design.labels),
        )

    def record(self, table: AblationTable) -> None:
        """Log the table to MLflow, and end the runs. Raise `RunFailed` if the baseline has no result."""
        means: dict[Run, float] = {}
        for run, row in zip(self.variant_runs, table.rows, strict=True):
            mean_name = metric_name(self.settings.part, self.metric)
            figures = {mean_name: row.mean, "std": row.std, "delta": row.delta, "p": row.p}
            run.log_metrics({name: value for name, value in figures.items() if value is not None})
            run.set_tags({"verdict": row.verdict})
            run.end("failed" if row.error else "complete", row.error)
            if row.mean is not None:
                means[run] = row.mean
        if means:
            self.run.name_best(max(means, key=lambda run: means[run]))
        record(self.run, table, self.results, [self.first_seed] * len(self.jobs))
        if table.rows[0].error:
            raise RunFailed(f"There is nothing to compare with, since {table.failures[0]}")
        self.run.end("complete")

    def _why_seeds_stopped(self, table: AblationTable) -> Stopped:
        if self._ran_out_of_time:
            return "time"
        open_rows = [row for row in (*table.rows, *table.effects) if row.verdict == OPEN]
        if not open_rows:
            return "settled"
        return "documents" if all(row.limited_by_documents for row in open_rows) else "max_seeds"

    def _design_warnings(self) -> list[str]:
        """Return what the table's reader must know of how it was made."""
        settings = self.settings
        mistakes = filter(None, map(math_mistake, self.design.labels))
        warnings = [f"{mistake} It is shown as text." for mistake in mistakes]
        seeds_needed = seeds_for_significance(len(self.names) - 1)
        if settings.seeds != "auto" and settings.seeds < seeds_needed:
            warnings.append(
                f"{settings.seeds} seeds are too few for a distribution-free test to reach significance; that takes "
                f"{seeds_needed} here. Only large effects can show, and the verdicts assume that the seeds' scores are "
                "about normally distributed."
            )
        dev_documents = self.data[0].corpus.manifest["documents"]["dev"]
        if settings.judged_split == "dev" and not settings.folds and dev_documents < TINY_DEV:
            warnings.append(f"{dev_documents} dev documents are too few to show any but large effects.")
        if settings.baseline and "," in settings.model and not settings.trials:
            warnings.append("Only the first model was tuned, which favours it.")
        judged = self.judged_documents
        if judged is not None and not judged.all():
            warnings.append(
                f"{(~judged).sum():,} of {len(judged):,} documents are left out, since the study '{settings.baseline}' "
                "trained on them or chose its winner by them."
            )
        return warnings


def _with_defaults(request: Request[AblationSettings], design: Design) -> AblationSettings:
    """Fill in the split, and enough seeds for this many comparisons."""
    settings = request.settings
    defaults: dict[str, Any] = {"split": settings.judged_split}
    if "seeds" not in request.given and settings.seeds != "auto":
        defaults["seeds"] = max(settings.seeds, seeds_for_significance(len(design.variants) - 1))
    if settings.split is None and settings.judged_split == "test":
        logger.info("Tuning sees train and dev, so the variants are judged on test, and on seeds that it did not use.")
    return settings.from_values(settings.values() | defaults)
