"""The package versions that a job's run is logged with: those that trained it, which may not be today's."""

from cohlab.platform.store.versions import versions
from cohlab.platform.training import outcomes
from cohlab.platform.training.ensembles import EnsembleJob
from cohlab.platform.training.inventory import WEIGHTS_REMOVED
from cohlab.platform.training.job import Job

UNKNOWN = "unknown"


def training_versions(job: Job) -> dict[str, str]:
    """Return the version of each package that trained the job, or today's if its training is still to come.

    An outcome of an earlier release recorded none, so each is `UNKNOWN`. If the members of an ensemble were trained
    with different versions, all are given, with commas between.
    """
    members = [_of_one_training(member) for member in (job.members if isinstance(job, EnsembleJob) else [job])]
    packages = dict.fromkeys(package for member in members for package in member)
    return {
        package: ", ".join(dict.fromkeys(member.get(package, UNKNOWN) for member in members)) for package in packages
    }


def is_one_version(recorded: str) -> bool:
    """Whether an entry of `training_versions` is a version that can be installed."""
    return recorded != UNKNOWN and "," not in recorded


def _of_one_training(job: Job) -> dict[str, str]:
    if recorded := outcomes.versions(job):
        return recorded
    was_trained = outcomes.is_trained(job) or (job.folder / WEIGHTS_REMOVED).exists()
    return dict.fromkeys(versions(), UNKNOWN) if was_trained else versions()
