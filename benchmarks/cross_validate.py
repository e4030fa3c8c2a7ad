"""Cross-validate variants of models on a corpus's training documents. Test is never read.

    python benchmarks/cross_validate.py CORPUS SEEDS "KEY=VALUE ..." "KEY=VALUE ..." ...

Each quoted group is one variant, in the keys of `cohlab train`; "" is the default. Unlike `cohlab ablate`, variants may
differ in their `data.*` keys. Each half of the held-out documents is scored at the epoch that the other half chose.
"""

import sys
from dataclasses import replace
from statistics import mean, median

from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import split_arguments
from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.execution.resources import Resources
from cohlab.platform.runtime.runtime import Runtime, make_job
from cohlab.platform.training import outcomes

METRIC = "discrimination"


def variant_row(corpus: str, seeds: int, variant: str) -> str:
    """Train a variant with each seed, and return its row of the table."""
    keys = [f"data={corpus}", f"metric={METRIC}", *variant.split()]
    if "folds=" not in variant:
        keys.append("folds=3")
    with Runtime.open(COMMANDS["train"].keys.request(split_arguments(keys))) as runtime:
        job = make_job(runtime.settings.model, runtime.model_config(), runtime.data, runtime.settings)
        jobs = [replace(job, seed=seed) for seed in range(seeds)]
        by_seed = sorted(run_jobs(jobs, Resources(), ["crossed"]), key=lambda outcome: outcome.job.seed)
    for outcome in by_seed:
        if outcome.error:
            return f"| `{variant}` | {outcome.error} |"
    scores = [outcomes.results(outcome.job, "crossed").value(METRIC) for outcome in by_seed]
    listed_scores = ", ".join(f"{score:.3f}" for score in scores)
    best_epoch = median(outcome.history[-1].best_number for outcome in by_seed)
    return f"| `{variant}` | {mean(scores):.3f} | {listed_scores} | {best_epoch:g} |"


def main() -> None:
    """Print a row for each variant."""
    corpus, seeds, *variants = sys.argv[1:]
    print(f"| variant | {METRIC} | by seed | best epoch |")
    for variant in variants:
        print(variant_row(corpus, int(seeds), variant), flush=True)


if __name__ == "__main__":
    main()
