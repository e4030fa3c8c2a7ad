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


def row(corpus: str, seeds: int, variant: str) -> str:
    folds = [] if "folds=" in variant else ["folds=3"]
    words = [f"data={corpus}", "metric=discrimination", *folds, *variant.split()]
    request = COMMANDS["train"].keys.request(split_arguments(words))
    with Runtime.open(request) as runtime:
        job = make_job(runtime.settings.model, runtime.model_config(), runtime.data, runtime.settings)
    jobs = [replace(job, seed=seed) for seed in range(seeds)]
    ended = sorted(run_jobs(jobs, Resources(), ["crossed"]), key=lambda each: each.job.seed)
    if errors := [each.error for each in ended if each.error]:
        return f"| `{variant}` | {errors[0]} |"
    scores = [outcomes.results(each.job, "crossed").value("discrimination") for each in ended]
    epoch = median(each.history[-1].best_number for each in ended)
    return f"| `{variant}` | {mean(scores):.3f} | {', '.join(f'{each:.3f}' for each in scores)} | {epoch:g} |"


if __name__ == "__main__":
    print("| variant | discrimination | by seed | best epoch |")
    for each in sys.argv[3:]:
        print(row(sys.argv[1], int(sys.argv[2]), each), flush=True)
