"""Simulate `seeds=auto`: how often its verdicts are wrong, how good `needs` is, and how many trainings it saves.

    python benchmarks/sequential_ablation.py [REPEATS]

cohlab's code runs the rounds and gives the verdicts. Only the scores are simulated.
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

WITHIN = 0.01  # a smaller difference is negligible
COLUMNS = 100  # documents that are drawn; their noise is scaled to stand for any number


@dataclass(frozen=True)
class Noise:
    """The sources of noise in one job's mean score, as standard deviations."""

    seed: float  # shared by all documents
    documents: float  # of this variant on these documents, whatever the seed
    rest: float  # of the seed on these documents
    count: float = 4959  # the documents that the columns stand for

    def with_documents(self, times: float) -> "Noise":
        """Return the noise on this many `times` the documents."""
        return Noise(self.seed, self.documents / times**0.5, self.rest / times**0.5, self.count * times)


WORLDS = {
    "as on arXiv": Noise(0.0018, 0.0007, 0.0022),  # context and first_next, tau on 4,959 documents
    "seeds only": Noise(0.004, 0, 0.001),
    "mostly documents": Noise(0.0005, 0.003, 0.001),
    "as on accidents": Noise(0.02, 0.007, 0.012, count=100),  # dcm, discrimination on 100 documents
}


def drawn(random, noise, effects, seeds):
    """Draw the scores of a baseline, and of a variant for each of the true `effects`. All have independent noise."""
    variants = len(effects) + 1
    document_noise = random.normal(0, noise.documents, (variants, 1, COLUMNS))
    other_noise = random.normal(0, noise.rest, (variants, seeds, COLUMNS))
    means = np.reshape([0, *effects], (-1, 1, 1)) + random.normal(0, noise.seed, (variants, seeds, 1))
    scores = means + (document_noise + other_noise) * COLUMNS**0.5
    scale = Scale(-1, 1, surprise=COLUMNS / noise.count)  # so that the rule of three gives 3 / count
    return ScoreTables(dict(enumerate(scores)), np.ones(COLUMNS), scale, np.arange(COLUMNS))


def comparisons(scores, seeds, most_seeds=None):
    """Return the family that compares each variant with the baseline. With `most_seeds`, it may get more seeds."""
    contrasts = against_baseline([str(variant) for variant in scores.numerators])
    return Family(contrasts, [seeds] * len(contrasts), WITHIN, most_seeds)


def to_the_end(scores, most_seeds):
    """Run the rounds of `seeds=auto` until no comparison gets more seeds, and return the last family."""
    family = comparisons(scores, FIRST_LOOK, most_seeds)
    while (next_family := family.next_round(scores)) != family:
        family = next_family
    return family


def error_rate(noise, effects, wrong_verdicts, repeats, most_seeds=30):
    """Return the share of ablations that give at least one of the `wrong_verdicts`."""
    random = np.random.default_rng(0)
    errors = 0
    for _ in range(repeats):
        scores = drawn(random, noise, effects, most_seeds)
        if any(finding.verdict in wrong_verdicts for finding in to_the_end(scores, most_seeds).judged(scores)):
            errors += 1
    return errors / repeats


def single_findings(random, noise, effect, seeds, repeats):
    """Yield the findings of experiments that compare one variant with the baseline, on a fixed number of seeds."""
    for _ in range(repeats):
        scores = drawn(random, noise, [effect], seeds)
        yield comparisons(scores, seeds).judged(scores)[0]


def forecasts(noise, effect, seeds, repeats):
    """Return the `needs` of each pilot experiment with no verdict: seeds, and documents as a multiple of its own."""
    pilots = single_findings(np.random.default_rng(1), noise, effect, seeds, repeats)
    needs = [sample_size_needed(finding) for finding in pilots]
    return np.array([(need["seeds"], need["documents"] / COLUMNS) for need in needs if need])


def power(noise, effect, seeds, repeats):
    """Return the share of experiments that reach a verdict."""
    findings = single_findings(np.random.default_rng(2), noise, effect, seeds, repeats)
    return np.mean([finding.verdict != OPEN for finding in findings])


def need_ratios(repeats):
    """Return forecast needs over the true need for 80% power, where seeds are lacking and where documents are."""
    effect, pilot_seeds = 0.007, 10
    growth = 1.2 ** np.arange(40)

    noisy_seeds = Noise(0.01, 0.0007, 0.003)
    seed_counts = [round(pilot_seeds * factor) for factor in growth]
    true_seeds = next(seeds for seeds in seed_counts if power(noisy_seeds, effect, seeds, repeats) >= 0.8)

    noisy_documents = Noise(0.0005, 0.007, 0.003)
    true_multiple = next(
        times
        for times in 2 * growth
        if power(noisy_documents.with_documents(times), effect, pilot_seeds, repeats) >= 0.8
    )
    return {
        "seeds": forecasts(noisy_seeds, effect, pilot_seeds, repeats)[:, 0] / true_seeds,
        "documents": forecasts(noisy_documents, effect, pilot_seeds, repeats)[:, 1] / true_multiple,
    }


def trainings(noise, effects, repeats, most_seeds=30):
    """Compare the cost of `seeds=auto` with that of a fixed number of seeds.

    Return the share of ablations in which every row gets a verdict, their mean number of trainings, and the trainings
    of the fewest fixed seeds that reach the same share.
    """
    random = np.random.default_rng(3)
    ablations = [drawn(random, noise, effects, most_seeds) for _ in range(repeats)]

    def share_settled(families):
        settled = []
        for family, scores in zip(families, ablations, strict=True):
            settled.append(all(finding.verdict != OPEN for finding in family.judged(scores)))
        return np.mean(settled)

    final_families = [to_the_end(scores, most_seeds) for scores in ablations]
    share = share_settled(final_families)
    mean_trainings = np.mean([sum(seeds_by_variant([family]).values()) for family in final_families])
    for seeds in range(2, most_seeds + 1):
        if share_settled([comparisons(scores, seeds) for scores in ablations]) >= share:
            return share, mean_trainings, seeds * (len(effects) + 1)
    raise RuntimeError(f"No fixed number of seeds up to {most_seeds} settles as many ablations. Raise most_seeds.")


def main():
    """Print the error rates, the accuracy of `needs`, and the trainings saved."""
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| noise | rows | no effect, called helps or hurts | effect at the margin, called negligible |")
    for name, noise in WORLDS.items():
        for rows in (1, 6):
            false_effects = error_rate(noise, [0] * rows, {"helps", "hurts"}, repeats)
            false_negligibles = error_rate(noise, ([-WITHIN, WITHIN] * 3)[:rows], {"negligible"}, repeats)
            print(f"| {name} | {rows} | {false_effects:.1%} | {false_negligibles:.1%} |", flush=True)
    for name, ratios in need_ratios(repeats).items():
        near = np.mean((ratios >= 0.5) & (ratios <= 2))
        print(f"needs, {name}: median {np.median(ratios):.2f} of the truth; {near:.0%} within a factor of 2")
    for effects in ([-0.6, -0.014, -0.012, -0.005, -0.003, -0.003, -0.001, 0, 0], [-0.6, -0.1, -0.05, -0.03, -0.005]):
        share, auto, fixed = trainings(WORLDS["as on arXiv"], effects, repeats // 10)
        print(f"effects {effects}: all settled in {share:.0%}; {auto:.0f} trainings against {fixed}", flush=True)


if __name__ == "__main__":
    main()
