"""Find the ended trials of a study whose results no longer hold, so that they run again."""

from dataclasses import replace

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import plugin_of
from cohlab.platform.search.records import TrialRecord
from cohlab.platform.search.study import Study
from cohlab.platform.store.migrations.studies import ran_todays_code
from cohlab.platform.training.job import Job


def job_of(trial: TrialRecord, study: Study, template: Job) -> Job:
    """Return the trial's job as it would run today. If the model refuses its values, the template stands for it."""
    try:
        return replace(template, config=study.space.config(trial.params))
    except UserError:
        return template


def outdated(study: Study, template: Job) -> list[TrialRecord]:
    """Return the trials that ended with other code or files than today's, be they complete, pruned or failed."""
    return [trial for trial in study.ended if not _is_current(trial, study, job_of(trial, study, template))]


def _is_current(trial: TrialRecord, study: Study, job: Job) -> bool:
    if trial.job_key is not None:
        return trial.job_key == job.key
    return ran_todays_code(study.stored.notes, job.identity, job.root, plugin_of(job.model, job.config))


def without_cost(study: Study) -> list[TrialRecord]:
    """Return the complete trials that ended before the study's cost was asked for."""
    if not study.goal.cost:
        return []
    return [trial for trial in study.ended if trial.state == "complete" and trial.cost is None]
