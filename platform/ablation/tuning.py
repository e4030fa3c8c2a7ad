"""Give every variant a search of its own, so that none wins by settings that were chosen for it alone."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cohlab.platform.ablation.design import Design
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.model_yaml import space_entries
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.search import NoTrialFinished, search
from cohlab.platform.search.space import Space
from cohlab.platform.store.storage import digest
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job


def spaces(design: Design, settings: AblationSettings, metric: str, typed: set[str]) -> list[Space]:
    """Return each variant's space. The fields that tell variants apart, and those that were `typed`, are fixed."""
    found = []
    for variant in design.variants:
        held = {name: value for name, value in variant.config.values().items() if name in design.fields | typed}
        entries = space_entries(variant.model, settings.space)
        found.append(Space.build(variant.config, metric, entries, held))
    return found


def tuned(
    design: Design,
    jobs: Sequence[Job],
    each_space: Sequence[Space],
    settings: AblationSettings,
    resources: Resources,
    parent: Run,
    data: Mapping[DataConfig, dict[str, Any]],
) -> list[Job]:
    """Return each variant's winner. The studies are named by their content, so a second call finds them.

    `data` holds the settings that a study records of each variant's corpus.
    """
    winners = []
    for variant, job, space in zip(design.variants, jobs, each_space, strict=True):
        name = f"search for {variant.name} {digest([job.key, space.describe(), settings.trials])[:8]}"
        logging.getLogger("cohlab").info(f"Searching {settings.trials} trials, in the study '{name}'")
        shared = {key: getattr(settings, key) for key in (*TrainSettings.options(), "trials", "space")}
        searching = SearchSettings(**shared | {"model": job.model, "study": name, "gain": False})
        try:
            found = search(job, space, searching, resources, parent.tracker, under=parent, data=data[variant.data])
        except NoTrialFinished:
            winners.append(replace(job, config=space.config(space.default())))  # it will fail again, in its own row
        else:
            found.parent.end("complete")
            winners.append(found.job)
    return winners
