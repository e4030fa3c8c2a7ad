"""Simulate `seeds=auto`: how often its verdicts are wrong, how good `needs` is, and how many trainings it saves.

    python benchmarks/sequential_ablation.py [REPEATS]

The rounds and verdicts are the product's own; only the scores are drawn.
"""

import sys
from dataclasses import dataclass

import numpy as np

from cohlab.platform.ablation.design import against_baseline
from cohlab.platform.ablation.rounds import Family, ScoreTables, seeds_by_variant
from cohlab.platform.stats.looks import FIRST_LOOK
from cohlab.platform.stats.power import sample_size_needed
from cohlab.platform.stats.scales import Scale
from cohlab.platform.stats.verdicts import OPEN

WITHIN = 0.01
COLUMNS = 100  # documents that are drawn; their noise is scaled to stand for any number


@dataclass(frozen=True)
class Noise:
    """Standard deviations in one run's mean score."""

    seed: float  # shared by all documents
    documents: float  # of this variant on these documents, whatever the seed
    rest: float  # of the seed on these documents
    count: float = 4959  # the documents that the columns stand for

    def with_documents(self, times: float) -> "Noise":
        return Noise(self.seed, self.documents / times**0.5, self.rest / times**0.5, self.count * times)


WORLDS = {
    "as on arXiv": Noise(0.0018, 0.0007, 0.0022),  # context and first_next, tau on 4,959 documents
    "seeds only": Noise(0.004, 0, 0.001),
    "mostly documents": Noise(0.0005, 0.003, 0.001),
    "as on accidents": Noise(0.02, 0.007, 0.012, count=100),  # dcm, discrimination on 100 documents
}


def drawn(random, noise, effects, seeds):
    """Each variant has noise of its own, and so has the baseline, which all rows share."""
    shape = (len(effects) + 1, seeds, COLUMNS)
    cells = random.normal(0, noise.documents, (shape[0], 1, COLUMNS)) + random.normal(0, noise.rest, shape)
    scores = np.reshape([0, *effects], (-1, 1, 1)) + random.normal(0, noise.seed, (*shape[:2], 1))
    scale = Scale(-1, 1, surprise=COLUMNS / noise.count)  # so that the rule of three gives 3 / count
    return ScoreTables(dict(enumerate(scores + cells * COLUMNS**0.5)), np.ones(COLUMNS), scale, np.arange(COLUMNS))


def family(scores, seeds, most_seeds=None):
    contrasts = against_baseline([str(each) for each in scores.numerators])
    return Family(contrasts, [seeds] * len(contrasts), WITHIN, most_seeds)


def to_the_end(scores, most_seeds):
    now = family(scores, FIRST_LOOK, most_seeds)
    while (following := now.next_round(scores)) != now:
        now = following
    return now


def error_rate(noise, effects, wrong, repeats, most_seeds=30):
    """The share of ablations with a verdict among `wrong`."""
    random, count = np.random.default_rng(0), 0
    for _ in range(repeats):
        scores = drawn(random, noise, effects, most_seeds)
        count += any(each.verdict in wrong for each in to_the_end(scores, most_seeds).judged(scores))
    return count / repeats


def forecasts(noise, effect, seeds, repeats):
    """The `needs` of the pilot experiments that were left open: seeds, and documents as a multiple of the pilot's."""
    random = np.random.default_rng(1)
    pilots = (drawn(random, noise, [effect], seeds) for _ in range(repeats))
    found = [sample_size_needed(family(each, seeds).judged(each)[0]) for each in pilots]
    return np.array([(each["seeds"], each["documents"] / COLUMNS) for each in found if each])


def settled(noise, effect, seeds, repeats):
    random = np.random.default_rng(2)
    experiments = (drawn(random, noise, [effect], seeds) for _ in range(repeats))
    return np.mean([family(each, seeds).judged(each)[0].verdict != OPEN for each in experiments])


def true_need(chance, sizes):
    """The first of `sizes` that gives a verdict four times in five."""
    return next(each for each in sizes if chance(each) >= 0.8)


def need_ratios(repeats):
    """Forecast over truth, for a row that lacks seeds and one that lacks documents."""
    noise, steps = Noise(0.01, 0.0007, 0.003), 1.2 ** np.arange(40)
    seeds = true_need(lambda each: settled(noise, 0.007, each, repeats), (round(10 * each) for each in steps))
    few = Noise(0.0005, 0.007, 0.003)
    documents = true_need(lambda each: settled(few.with_documents(each), 0.007, 10, repeats), 2 * steps)
    return {
        "seeds": forecasts(noise, 0.007, 10, repeats)[:, 0] / seeds,
        "documents": forecasts(few, 0.007, 10, repeats)[:, 1] / documents,
    }


def trainings(noise, effects, repeats, most_seeds=30):
    """How often all rows are settled, the mean trainings, and those of a fixed number of seeds that does as well."""
    random = np.random.default_rng(3)
    worlds = [drawn(random, noise, effects, most_seeds) for _ in range(repeats)]

    def share_settled(families):
        judged = (each.judged(scores) for each, scores in zip(families, worlds, strict=True))
        return np.mean([all(row.verdict != OPEN for row in rows) for rows in judged])

    ended = [to_the_end(each, most_seeds) for each in worlds]
    share = share_settled(ended)
    fixed = next(
        seeds for seeds in range(2, most_seeds + 1) if share_settled([family(each, seeds) for each in worlds]) >= share
    )
    return share, np.mean([sum(seeds_by_variant([each]).values()) for each in ended]), fixed * (len(effects) + 1)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| noise | rows | nothing called helps or hurts | margin called negligible |")
    for name, noise in WORLDS.items():
        for rows in (1, 6):
            alarms = error_rate(noise, [0] * rows, {"helps", "hurts"}, repeats)
            misses = error_rate(noise, ([-WITHIN, WITHIN] * 3)[:rows], {"negligible"}, repeats)
            print(f"| {name} | {rows} | {alarms:.1%} | {misses:.1%} |", flush=True)
    for name, ratios in need_ratios(repeats).items():
        near = np.mean((ratios >= 0.5) & (ratios <= 2))
        print(f"needs, {name}: median {np.median(ratios):.2f} of the truth; {near:.0%} within a factor of 2")
    for effects in ([-0.6, -0.014, -0.012, -0.005, -0.003, -0.003, -0.001, 0, 0], [-0.6, -0.1, -0.05, -0.03, -0.005]):
        share, used, fixed = trainings(WORLDS["as on arXiv"], effects, repeats // 10)
        print(f"effects {effects}: all settled in {share:.0%}; {used:.0f} trainings against {fixed}", flush=True)
