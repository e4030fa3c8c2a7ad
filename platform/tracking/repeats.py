"""Tell when a command would log just what a run already holds, so that repeating it stores no second model."""

from typing import Any

from cohlab.platform.store.storage import digest, entries
from cohlab.platform.store.versions import versions
from cohlab.platform.tracking.requirements import own_wheel
from cohlab.platform.training.inventory import WEIGHTS
from cohlab.platform.training.job import Job
from cohlab.platform.training.repair import repair


def repeat_key(job: Job, also_logged: Any) -> str | None:
    """Return a hash of what the run of a trained job holds, or None if the job has yet to be trained.

    A second training gets another key, since it may end with other weights. So does another version of cohlab or of a
    library, which would save the model otherwise.
    """
    repair(job)  # which may discard the weights
    weights = [file for file in entries(job.folder) if file.name == WEIGHTS]
    if not weights:
        return None
    model = [job.identity, job.model, job.config.values(), weights]
    corpus = [job.corpus.name, job.corpus.warnings, job.corpus.lineage, job.test_corpus.fingerprint]
    return digest([model, corpus, own_wheel().path, versions(), also_logged])
