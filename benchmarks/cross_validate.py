"""Cross-validate variants of models on a corpus's training documents. Test is never read.

    python benchmarks/cross_validate.py CORPUS SEEDS "KEY=VALUE ..." "KEY=VALUE ..." ...

Each quoted group is one variant, in the keys of `cohlab train`; "" is the default. Unlike `cohlab ablate`, variants may
differ in their `data.*` keys. Each half of the held-out documents is scored at the epoch that the other half chose.
"""

import sys
from dataclasses import replace
from statistics import mean, median

from cohlab.models.registry import model_type
from cohlab.platform import train
from cohlab.platform.cli import setup
from cohlab.platform.cli.arguments import parse
from cohlab.platform.training import execution, runs
from cohlab.platform.training.resources import Resources


def row(corpus: str, seeds: int, variant: str) -> str:
    folds = [] if "folds=" in variant else ["folds=3"]
    arguments = parse(train.KEYS, [f"data={corpus}", "metric=discrimination", *folds, *variant.split()])
    name = arguments.settings.model
    config = model_type(name).config_type.from_values(setup.model_values(name, arguments), "model.")
    job = setup.Data.prepared(arguments).job(name, config, arguments.settings)
    outcomes = [execution.complete(replace(job, seed=seed), Resources(), ["crossed"]) for seed in range(seeds)]
    if errors := [each.error for each in outcomes if each.error]:
        return f"| `{variant}` | {errors[0]} |"
    scores = [runs.results(each.job, "crossed").value("discrimination") for each in outcomes]
    epoch = median(each.history[-1].best_number for each in outcomes)
    return f"| `{variant}` | {mean(scores):.3f} | {', '.join(f'{each:.3f}' for each in scores)} | {epoch:g} |"


if __name__ == "__main__":
    print("| variant | discrimination | by seed | best epoch |")
    for each in sys.argv[3:]:
        print(row(sys.argv[1], int(sys.argv[2]), each), flush=True)
