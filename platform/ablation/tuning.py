"""Give every variant a search of its own, so that none wins by settings that were chosen for it alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from cohlab.platform.ablation.design import Design
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.model_yaml import ENCODER, written_space
from cohlab.platform.search.search import NoTrialFinished, search
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.search.space import Space
from cohlab.platform.store.storage import digest
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job


def spaces(design: Design, settings: AblationSettings, metric: str, typed: set[str]) -> list[Space]:
    """The baseline's encoder, the fields that tell variants apart, and those that were `typed` are not searched."""
    found = []
    for variant in design.variants:
        held = {name: value for name, value in variant.config.values().items() if name in design.fields | typed}
        entries = written_space(variant.model, settings.space, about=[ENCODER])
        found.append(Space.build(variant.config, metric, entries, held))
    return found


def tuned(
    design: Design,
    jobs: Sequence[Job],
    each_space: Sequence[Space],
    settings: AblationSettings,
    resources: Resources,
    parent: Run,
) -> list[Job]:
    """Each variant's winner. The studies are named by their content, so a second call finds them."""
    winners = []
    for variant, job, space in zip(design.variants, jobs, each_space, strict=True):
        logging.getLogger("cohlab").info(f"Searching {settings.trials} trials for {variant.name}")
        name = f"search for {variant.name} {digest([job.key, space.describe(), settings.trials])[:8]}"
        budget = SearchSettings(study=name, trials=settings.trials, seed=settings.seed)
        try:
            found = search(job, space, budget, resources, parent.tracker, under=parent)
        except NoTrialFinished:
            winners.append(replace(job, config=space.config(space.default())))  # it will fail again, in its own row
        else:
            found.parent.end("complete")
            winners.append(found.job)
    return winners
