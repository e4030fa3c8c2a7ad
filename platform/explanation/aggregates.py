"""What many explanations show together: position cues, the worth of context, and their own faithfulness."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, cycle, islice
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cohlab.platform.evaluation.metrics import ordering_columns
from cohlab.platform.explanation.probe import Copy, Probe, expected_places, temperature
from cohlab.platform.explanation.texts import Explanation, influences
from cohlab.platform.stats.intervals import Estimate
from cohlab.platform.stats.scales import CORRELATION, Scale
from cohlab.platform.stats.verdicts import discoveries

FEWEST_TEXTS = 10  # for a summary, and for any interval
FEWEST_USES = 5  # texts with the word, for a cue
CUES = 15  # in each direction
HOSTS = 4  # other texts in which each sentence is tried
LONGEST_GROUP = 9  # longer texts are grouped with these


class WordUse(NamedTuple):
    """A word's effect, and the given place of its sentence. Both are shares of the way from first to last."""

    effect: float
    place: float


def cues(explanations: Sequence[Explanation]) -> dict[str, list[dict[str, Any]]]:
    """Return the words with the strongest mean effect, as a share of the way from the first place to the last.

    They are ranked by the end of the interval that is nearer to zero, so that a rare word needs a steady effect.
    The intervals are corrected for selecting these words from many.
    """
    uses: dict[str, list[WordUse]] = defaultdict(list)  # one for each text that has the word
    for explanation in explanations:
        for word, use in _word_uses(explanation).items():
            uses[word].append(use)
    words = [word for word in uses if len(uses[word]) >= FEWEST_USES]
    effects = [_mean_effect([use.effect for use in uses[word]]) for word in words]
    rows: list[dict[str, Any]] = [
        {
            "word": words[index],
            "effect": effects[index].value,
            "interval": interval,
            "documents": effects[index].documents,
            "given_place": fmean(use.place for use in uses[words[index]]),
        }
        for index, interval in discoveries(effects).items()
    ]
    earlier = sorted((row for row in rows if row["interval"][1] < 0), key=lambda row: row["interval"][1])
    later = sorted((row for row in rows if row["interval"][0] > 0), key=lambda row: -row["interval"][0])
    return {"earlier": earlier[:CUES], "later": later[:CUES]}


def _word_uses(explanation: Explanation) -> dict[str, WordUse]:
    """Return each word's mean use in one text."""
    last_place = len(explanation.sentences) - 1
    occurrences: dict[str, list[WordUse]] = defaultdict(list)
    for place, sentence in enumerate(explanation.sentences):
        for word in sentence.words:
            occurrences[word.word.lower()].append(WordUse(word.effect / last_place, place / last_place))
    return {
        word: WordUse(fmean(use.effect for use in uses), fmean(use.place for use in uses))
        for word, uses in occurrences.items()
    }


def _mean_effect(effects: list[float]) -> Estimate:
    """Average one word's effects. In a text that was not seen, it may be off by as much as its largest effect."""
    return Estimate.of(effects, np.ones(len(effects)), Scale(-1, 1, surprise=max(map(abs, effects))))


def order_out_of_context(probe: Probe, sentences: Sequence[str], others: Sequence[Sequence[str]]) -> list[int]:
    """Sort the sentences by the places that each gets, by itself, among the sentences of other texts.

    The hosts are as long as the text, and all its sentences meet the same ones. So a model that places each sentence
    by itself gives its usual order.
    """
    size = len(sentences)
    random = np.random.default_rng(Copy.of(sentences).seed)
    nearest = np.lexsort((random.random(len(others)), np.abs([len(other) - size for other in others])))
    supply = cycle(chain.from_iterable(random.permutation(np.array(others[row], object)) for row in nearest))
    hosts = [Copy.of(list(islice(supply, size))) for _ in range(HOSTS)]
    visits = [host.having(0, sentence) for host in hosts for sentence in sentences]
    scores = probe.place_scores(visits, [0] * len(visits), np.repeat(probe.orders(hosts), size, axis=0))
    scores_by_host = np.split(scores, HOSTS)
    places = np.sum([expected_places(in_host, temperature(in_host)) for in_host in scores_by_host], axis=0)
    return np.lexsort((random.random(size), places)).tolist()  # a tie must not fall back on the given order


def context_by_length(
    probe: Probe, texts: Sequence[Sequence[str]], tick: Callable[[], None] = lambda: None
) -> list[dict[str, Any]]:
    """Return Kendall's tau in and out of context, for each length and then for all. The given orders count as true."""
    groups: dict[int, list[tuple[float, float, float]]] = defaultdict(list)
    for row, sentences in enumerate(texts):
        text = Copy.of(sentences)
        (order,) = probe.orders([text])
        alone = order_out_of_context(probe, sentences, [*texts[:row], *texts[row + 1 :]])
        moved = fmean(map(bool, influences(probe, text, order)))
        groups[min(len(order), LONGEST_GROUP)].append((_tau(order), _tau(alone), moved))
        tick()
    named_groups = {f"{size}+" if size == LONGEST_GROUP else str(size): groups[size] for size in sorted(groups)}
    named_groups["all"] = list(chain(*groups.values()))
    rows = []
    for name, group in named_groups.items():
        in_context, out_of_context, moved_shares = np.transpose(group)
        rows.append(
            {
                "sentences": name,
                "documents": len(group),
                "tau": float(in_context.mean()),
                "tau_out_of_context": float(out_of_context.mean()),
                "gain": float((in_context - out_of_context).mean()),
                "interval": _interval(in_context - out_of_context, np.ones(len(group)), CORRELATION),
                "moved": float(moved_shares.mean()),
            }
        )
    return rows


def faithfulness(explanations: Sequence[Explanation]) -> dict[str, Any] | None:
    """Return how many places a sentence moves without its `top` words and without `random` ones; None with no words."""
    removals = [explanation.removal for explanation in explanations if explanation.removal.sentences]
    if not removals:
        return None
    counts, top, random = np.transpose([(removal.sentences, removal.top, removal.random) for removal in removals])
    places_moved = Scale(0, max(len(explanation.sentences) for explanation in explanations) - 1)
    return {
        "sentences": int(counts.sum()),
        "top": float(top.sum() / counts.sum()),
        "random": float(random.sum() / counts.sum()),
        "difference": float((top - random).sum() / counts.sum()),
        "interval": _interval(top - random, counts, places_moved),
    }


def _tau(order: list[int]) -> float:
    return float(ordering_columns(np.array([order]), np.arange(len(order))[None], np.array([len(order)]))["tau"][0])


def _interval(differences: ArrayLike, denominators: NDArray[Any], scale: Scale) -> list[float] | None:
    """Return the interval of a paired difference between two measures on this `scale`."""
    if len(denominators) < FEWEST_TEXTS:
        return None
    return Estimate.of(differences, denominators, scale.of_contrast([1, -1])).interval()
