"""`trials=`: a search for each variant, so that none wins by settings that were chosen for it alone."""

import logging
from collections.abc import Sequence, Set
from typing import Any

from cohlab.platform.ablation.design import Design, Variant
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.model_yaml import fields_written_by_user, space_entries
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.config.training_settings import WatchedSettings
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.runtime import Runtime, objective, unused_fields
from cohlab.platform.runtime.training_data import TrainingData
from cohlab.platform.search.search import Search
from cohlab.platform.search.space import Space
from cohlab.platform.search.study_group import StudyGroup
from cohlab.platform.store.storage import digest
from cohlab.platform.tracking.tracker import Run
from cohlab.platform.training.job import Job


def search_spaces(runtime: Runtime[AblationSettings], design: Design, corpus: Corpus | None) -> list[Space]:
    """Return each variant's space, if they are tuned. The fields that tell them apart, or were typed, stay fixed."""
    settings = runtime.settings
    if not settings.trials:
        return []
    metric = objective(design.variants[0].model, settings, corpus)
    fixed_fields = design.fields.union(runtime.request.model)
    spaces = [variant_space(variant, metric, settings.space, fixed_fields) for variant in design.variants]
    if runtime.starting_model:
        users_fields = fields_written_by_user(settings.model, settings.space)
        return [space.for_fine_tuning(runtime.starting_model, users_fields) for space in spaces]
    return spaces


def variant_space(variant: Variant, metric: str, space_file: str | None, fixed_fields: Set[str]) -> Space:
    """Return the space of `space_file`, or else the model's own, with `fixed_fields` held at the variant's values."""
    fixed = {name: value for name, value in variant.config.values().items() if name in fixed_fields}
    unused = unused_fields(variant.model, variant.data)
    entries = {name: entry for name, entry in space_entries(variant.model, space_file).items() if name not in unused}
    return Space.build(variant.config, metric, entries, fixed)


def variant_search(name: str, job: Job, space: Space, data: TrainingData, settings: AblationSettings) -> Search:
    """Describe one variant's search. Its study is named by its content, so a repeated command finds it again."""
    study = f"search for {name} {digest([job.key, space.describe(), settings.trials])[:8]}"
    keys: dict[str, Any] = {key: getattr(settings, key) for key in (*WatchedSettings.options(), "trials", "space")}
    keys |= {"model": job.model, "study": study, "gain": False}
    return Search(template=job, space=space, settings=SearchSettings(**keys), data=data.settings)


def tuned_jobs(searches: Sequence[Search], resources: Resources, parent: Run) -> list[Job]:
    """Run the searches together under the MLflow run `parent`, and return the winner of each.

    A search that fails gives its default configuration. That will fail again, and its row then shows why.
    """
    for search in searches:
        settings = search.settings
        logging.getLogger("cohlab").info(f"Searching {settings.trials} trials, in the study '{settings.study}'")
    with StudyGroup.open(searches, resources, parent.tracker, under=parent) as group:
        group.run_trials()
        group.select_winners()
    return [
        study.search.trial_job(study.search.space.default()) if study.failure else study.winner
        for study in group.studies
    ]
