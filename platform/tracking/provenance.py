"""The package versions that a job's run is logged with: those that trained it, which may not be today's."""

from cohlab.platform.store.versions import versions
from cohlab.platform.training import outcomes
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.inventory import WEIGHTS_REMOVED
from cohlab.platform.training.job import Job

UNKNOWN = "unknown"


def training_versions(job: Job) -> dict[str, str]:
    """Return the version of each package that trained the job, or today's if its training is still to come.

    Each is `UNKNOWN` if the outcome holds no record of them. If the members of an ensemble were trained with
    different versions, all are given, with commas between.
    """
    members = job.members if isinstance(job, EnsembleJob) else [job]
    recorded = [_of_one_training(member) for member in members]
    packages = dict.fromkeys(package for of_member in recorded for package in of_member)
    joined = {}
    for package in packages:
        distinct = dict.fromkeys(of_member.get(package, UNKNOWN) for of_member in recorded)
        joined[package] = ", ".join(distinct)
    return joined


def is_one_version(recorded: str) -> bool:
    """Return whether an entry of `training_versions` is a version that can be installed."""
    return recorded != UNKNOWN and "," not in recorded


def _of_one_training(job: Job) -> dict[str, str]:
    if recorded := outcomes.versions(job):
        return recorded
    was_trained = outcomes.is_trained(job) or (job.folder / WEIGHTS_REMOVED).exists()
    return dict.fromkeys(versions(), UNKNOWN) if was_trained else versions()
