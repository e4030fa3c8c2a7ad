"""Which words move a sentence earlier or later, and whether removing them really moves it."""

import re
from collections.abc import Collection, Sequence
from math import ceil
from typing import Literal

import numpy as np
import torch
from captum.attr import FeatureAblation, ShapleyValueSampling
from numpy.typing import NDArray
from torch import Tensor

from cohlab.models.parts.devices import seeded
from cohlab.platform.explanation.probe import Copy, Probe, expected_places

Method = Literal["occlusion", "shapley"]

WORD = re.compile(r"\w(?:\S*\w)?")  # what stands between spaces, without the punctuation around it
SHAPLEY_SAMPLES = 10
MASKS_AT_ONCE = 64
REMOVED_SHARE = 0.2
RANDOM_DRAWS = 3


def removing(sentence: str, words: Collection[int]) -> str:
    """Return the sentence without the words of these indices."""
    if not words:
        return sentence
    numbers = iter(range(len(sentence)))
    return " ".join(WORD.sub(lambda match: "" if next(numbers) in words else match[0], sentence).split())


def word_effects(probe: Probe, text: Copy, order: Sequence[int], scale: float, method: Method) -> list[list[float]]:
    """Return, for each word of each sentence, the places by which it moves that sentence; later is positive.

    To Captum each sentence is an example, and its features are a mask of the words that are kept.
    """
    counts = [len(WORD.findall(sentence)) for sentence in text.sentences]
    known: dict[tuple[int, str], float] = {}  # masks that differ only in their padding are one question

    def places(masks: Tensor, indices: Tensor) -> Tensor:
        asked = [
            (index, removing(text.sentences[index], set(np.flatnonzero(mask[: counts[index]] == 0).tolist())))
            for index, mask in zip(indices.tolist(), masks.numpy(), strict=True)
        ]
        new = [question for question in dict.fromkeys(asked) if question not in known]
        if new:
            copies = [text.having(index, sentence) for index, sentence in new]
            scores = probe.place_scores(copies, [index for index, _ in new], order)
            known.update(zip(new, expected_places(scores, scale).tolist(), strict=True))
        return torch.tensor([known[question] for question in asked], dtype=torch.float64)

    whole = torch.ones(len(counts), max(1, *counts), dtype=torch.float64)
    arguments = {"baselines": 0, "additional_forward_args": torch.arange(len(counts))}
    with seeded(0, whole.device):
        if method == "shapley":
            arguments["n_samples"] = SHAPLEY_SAMPLES
        explainer = ShapleyValueSampling(places) if method == "shapley" else FeatureAblation(places)
        effects = explainer.attribute(whole, perturbations_per_eval=MASKS_AT_ONCE, **arguments)
    return [row[:count] for row, count in zip(effects.tolist(), counts, strict=True)]


def removal_shifts(
    probe: Probe, text: Copy, order: Sequence[int], effects: Sequence[Sequence[float]]
) -> NDArray[np.float64]:
    """Return how far each sentence of two or more words moves in the predicted order without a fifth of them.

    The result is [sentences, 2]: without the words of the largest effects, and without as many at random.
    The order is the model's own decoding, which the effects were not computed from.
    """
    random = np.random.default_rng(text.seed)
    moved, copies = [], []
    for index, sentence_effects in enumerate(effects):
        if len(sentence_effects) > 1:
            rankings = [np.argsort(-np.abs(sentence_effects), kind="stable")]
            rankings += [random.permutation(len(sentence_effects)) for _ in range(RANDOM_DRAWS)]
            for ranking in rankings:
                removed = set(ranking[: ceil(len(sentence_effects) * REMOVED_SHARE)].tolist())
                copies.append(text.having(index, removing(text.sentences[index], removed)))
                moved.append(index)
    if not copies:
        return np.empty((0, 2))
    new_orders = probe.orders(copies)
    shifts = [abs(new.index(index) - order.index(index)) for index, new in zip(moved, new_orders, strict=True)]
    table = np.reshape(shifts, (-1, 1 + RANDOM_DRAWS))
    return np.stack([table[:, 0], table[:, 1:].mean(axis=1)], axis=1)
