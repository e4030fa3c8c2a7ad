"""Score a configuration on test, on seeds that no trial or finalist had. A lucky seed is lucky on test too."""

from collections.abc import Mapping

from cohlab.platform.config.progress import Progress
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.search.search import SearchResult
from cohlab.platform.training import outcomes
from cohlab.platform.training.job import Job


def on_fresh_seeds(
    sides: Mapping[str, Job], seeds: int, resources: Resources, study: SearchResult, progress: Progress
) -> tuple[dict[str, list[Results]], list[str]]:
    """Return each side's test results by seed, and what went wrong. A side with a failed run has no results."""
    jobs = {side: job.seeded(seeds, skipping=seeds) for side, job in sides.items()}
    names = {job: f"{side} seed {job.seed}" for side, seeded in jobs.items() for job in seeded}
    failures: dict[Job, str] = {}
    for job in names:
        study.retention.hold(job)
    with progress("fresh seed") as update:
        for done, outcome in enumerate(run_jobs(list(names), resources, ["test"], holder=study.retention.holder), 1):
            name = names[outcome.job]
            study.parent.child(name, outcome.job).log_outcome(outcome, "test")
            if outcome.error:
                failures[outcome.job] = f"The run {name} failed: {outcome.error}"
            update(done, len(names), name)
    study.retention.settle_all()
    results = {
        side: [outcomes.results(job, "test") for job in seeded]
        for side, seeded in jobs.items()
        if failures.keys().isdisjoint(seeded)
    }
    return results, list(failures.values())
