"""`dry_run=true`: the runs that a command would make, and how long they should take."""

import logging
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from cohlab.platform.config.grammar import format_value
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.execution.forecast import cost, wall_seconds
from cohlab.platform.execution.resources import Resources, available
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Section
from cohlab.platform.search.finalists import rematch
from cohlab.platform.search.space import Space
from cohlab.platform.search.study import example_trials
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job

TIMED_TRIALS = 24  # a longer search is taken to cost as much for each further trial


@dataclass(frozen=True, kw_only=True, repr=False)
class DryRunResult(Result):
    dry_run: bool = True
    runs: list[dict[str, Any]]
    trainings: int
    seconds: float
    at_most: float


class Plan:
    def __init__(self, resources: Resources) -> None:
        logging.getLogger("cohlab").info("Timing a few steps of each configuration")
        self.resources = resources
        self.runs: list[dict[str, Any]] = []
        self._keys: set[str] = set()

    def add(self, name: str, job: Job, part: outcomes.Part, share: float = 1, epochs: int = 0) -> None:
        """`share` is the chance that the job is not pruned; if it is, that is after `epochs`."""
        trains = outcomes.must_train(job, [part]) and job.key not in self._keys
        if trains and job.base and job.base.key not in self._keys and not outcomes.is_trained(job.base):
            self.add(f"{name}: its base, {job.base.model}", job.base, "dev")
        self._keys.add(job.key)
        found = cost(job, self.resources, part)
        found = found if trains else replace(found, epoch=0)
        likely = share * found.seconds(found.likely_epochs) + (1 - share) * found.seconds(epochs)
        self.runs.append(
            {
                "name": name,
                "seed": job.seed,
                "trains": trains,
                "seconds": likely,
                "at_most": found.seconds(found.epochs),
            }
        )

    def add_search(self, template: Job, space: Space, settings: SearchSettings, prefix: str = "") -> None:
        """A sampler's later choices depend on results, so random ones stand in for them."""
        trials = example_trials(space, settings, TIMED_TRIALS)
        for number, chosen in enumerate(trials):
            name = f"{prefix}trial {number}: " + " ".join(
                f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={format_value(value)}"
                for key, value in chosen.items()
            )
            share = 1 if settings.pruner == "none" or settings.cost or number < 2 else 0.5
            self.add(name, replace(template, config=space.config(chosen)), "dev", share, settings.grace)
        default = replace(template, config=space.config(trials[0]))  # stands in for trials that are not known yet
        finalists = min(len(trials), (settings.finalists or 1) + 1) if (settings.finalists or 1) > 1 else 0
        fresh = [each for each in rematch(default, settings.seeds, settings.folds == 0) if each != default]
        for job in fresh[0].seeded(finalists * len(fresh) if finalists > 1 else 0):
            self.add(f"{prefix}a finalist", job, "dev")
        if default.folds:
            self.add(f"{prefix}the winner on all of train", default.on_all_of_train(default.epochs), "dev")

    def result(self, limit: float | None = None, fills: bool = False) -> DryRunResult:
        """`limit` is a time budget; a search with no other budget `fills` it."""
        slots = self.resources.slots(available())
        likely, most = (wall_seconds([each[key] for each in self.runs], slots) for key in ("seconds", "at_most"))
        likely, most = (limit if limit and fills else min(each, limit or each) for each in (likely, most))
        rows = [
            [each["name"], each["seed"], "train" if each["trains"] else "reuse", round(each["seconds"])]
            for each in self.runs
        ]
        trainings = sum(each["trains"] for each in self.runs)
        blocks: list[Section | str] = [
            Section("Runs", ["run", "seed", "weights", "seconds"], rows),
            f"{len(self.runs):,} runs, of which {trainings:,} train, {slots} at a time.",
            f"Forecast: {timedelta(seconds=round(likely))}; {timedelta(seconds=round(most))} if no run stops early.",
        ]
        return DryRunResult(
            runs=self.runs, trainings=trainings, seconds=likely, at_most=most, blocks=blocks, records=self.runs
        )
