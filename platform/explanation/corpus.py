"""What many explanations show together: position cues, the worth of context, and their own faithfulness."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, cycle, islice
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from cohlab.platform.evaluation.metrics import ordering_columns
from cohlab.platform.evaluation.report import ratio_intervals
from cohlab.platform.explanation.probing import Copy, Probe, expected_places, temperature
from cohlab.platform.explanation.texts import Explanation, influences

FEWEST_TEXTS = 10  # for a summary, and for any interval
FEWEST_USES = 5  # texts with the word, for a cue
CUES = 15  # in each direction
HOSTS = 4  # other texts in which each sentence is tried
LONGEST_GROUP = 9  # longer texts are grouped with these


def cues(explanations: Sequence[Explanation]) -> dict[str, list[dict[str, Any]]]:
    """The words of the strongest mean effect, as a share of the way from first to last.

    They are ranked by the end of the interval that is nearer to zero, so that a rare word needs a steady effect.
    """
    uses: dict[str, list[tuple[float, float]]] = defaultdict(list)  # a mean effect and given place for each text
    for each in explanations:
        own, last = defaultdict(list), len(each.sentences) - 1
        for index, sentence in enumerate(each.sentences):
            for word in sentence.words:
                own[word.word.lower()].append((word.effect / last, index / last))
        for name, found in own.items():
            uses[name].append((fmean(effect for effect, _ in found), fmean(place for _, place in found)))
    rows: list[dict[str, Any]] = []
    for name, found in uses.items():
        if len(found) >= FEWEST_USES:
            effects, places = np.transpose(found)
            mean = float(effects.mean())
            margin = float(stats.t.ppf(0.975, len(found) - 1) * effects.std(ddof=1) / len(found) ** 0.5)
            row = {"word": name, "effect": mean, "interval": [mean - margin, mean + margin]}
            rows.append(row | {"documents": len(found), "given_place": float(places.mean())})
    earlier = sorted((row for row in rows if row["interval"][1] < 0), key=lambda row: row["interval"][1])
    later = sorted((row for row in rows if row["interval"][0] > 0), key=lambda row: -row["interval"][0])
    return {"earlier": earlier[:CUES], "later": later[:CUES]}


def order_out_of_context(probe: Probe, sentences: Sequence[str], others: Sequence[Sequence[str]]) -> list[int]:
    """Sort the sentences by the places that each gets, by itself, among the sentences of other texts.

    The hosts are as long as the text, and all its sentences meet the same ones. So a model that places each sentence
    by itself gives its usual order.
    """
    size, random = len(sentences), np.random.default_rng(Copy.of(sentences).seed)
    nearest = np.lexsort((random.random(len(others)), np.abs([len(each) - size for each in others])))
    supply = cycle(chain.from_iterable(random.permutation(np.array(others[row], object)) for row in nearest))
    hosts = [Copy.of(list(islice(supply, size))) for _ in range(HOSTS)]
    visits = [host.having(0, each) for host in hosts for each in sentences]
    scores = probe.place_scores(visits, [0] * len(visits), np.repeat(probe.orders(hosts), size, axis=0))
    places = np.sum([expected_places(each, temperature(each)) for each in np.split(scores, HOSTS)], axis=0)
    return np.lexsort((random.random(size), places)).tolist()  # a tie must not fall back on the given order


def context_by_length(
    probe: Probe, texts: Sequence[Sequence[str]], tick: Callable[[], None] = lambda: None
) -> list[dict[str, Any]]:
    """Tau in and out of context, taking the given orders as true: for each length, then for all."""
    groups: dict[int, list[tuple[float, float, float]]] = defaultdict(list)
    for row, sentences in enumerate(texts):
        text = Copy.of(sentences)
        (order,) = probe.orders([text])
        alone = order_out_of_context(probe, sentences, [*texts[:row], *texts[row + 1 :]])
        moved = fmean(map(bool, influences(probe, text, order)))
        groups[min(len(order), LONGEST_GROUP)].append((_tau(order), _tau(alone), moved))
        tick()
    named = {f"{size}{'+' * (size == LONGEST_GROUP)}": groups[size] for size in sorted(groups)}
    rows = []
    for name, group in (named | {"all": list(chain(*groups.values()))}).items():
        within, outside, shares = np.transpose(group)
        rows.append(
            {
                "sentences": name,
                "documents": len(group),
                "tau": float(within.mean()),
                "tau_out_of_context": float(outside.mean()),
                "gain": float((within - outside).mean()),
                "interval": _interval(within - outside, np.ones(len(group))),
                "moved": float(shares.mean()),
            }
        )
    return rows


def faithfulness(explanations: Sequence[Explanation]) -> dict[str, Any] | None:
    """The mean places that a sentence moves without its `top` words and without `random` ones; None with no words."""
    removals = [each.removal for each in explanations if each.removal.sentences]
    if not removals:
        return None
    counts, top, random = np.transpose([(each.sentences, each.top, each.random) for each in removals])
    return {
        "sentences": int(counts.sum()),
        "top": float(top.sum() / counts.sum()),
        "random": float(random.sum() / counts.sum()),
        "difference": float((top - random).sum() / counts.sum()),
        "interval": _interval(top - random, counts),
    }


def _tau(order: list[int]) -> float:
    return float(ordering_columns(np.array([order]), np.arange(len(order))[None], np.array([len(order)]))["tau"][0])


def _interval(above: Any, below: Any) -> list[float] | None:
    return ratio_intervals([(above, below)])[0] if len(above) >= FEWEST_TEXTS else None
