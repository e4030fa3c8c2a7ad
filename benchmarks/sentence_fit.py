"""Measure how well `score by=sentence` finds where a text breaks, beside the baselines of position and length.

    python benchmarks/sentence_fit.py RUN graph lm:pretrained=distilbert/distilgpt2 --part dev --sample 100

A model is named as in `compare runs=`. The folder that COHLAB_DATA names must hold, as JSON Lines:

    cohesentia/{train,test}.jsonl.gz   stories: `sentences`, and the indices of the `breaks` that most raters marked
    insted/wiki.jsonl.gz               passages: `better`, and `worse`, in which one sentence is an intruder

The dev part is CoheSentia's train and the first half of INSteD. The test part is the rest.

AUC is the chance that a break has a lower fit than a sound sentence, of any text. Top-1 is the share of passages whose
lowest fit is the intruder's. First sentences have no fit, and count in neither. Intervals resample texts.
"""

import argparse
import gzip
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from cohlab.platform.corpus.text.sentences import split_sentences
from cohlab.platform.trained.compared_models import open_model
from cohlab.platform.trained.predictor import Predictor

RESAMPLES = 1000

Fits = NDArray[np.float64]  # of one text's sentences after the first
Labels = NDArray[np.bool_]  # of the same sentences: true at a break
Measure = Callable[[Sequence[Fits], Sequence[Labels]], float]


@dataclass(frozen=True)
class LabelledText:
    """A text, and the indices of the sentences at which it breaks."""

    sentences: list[str]
    breaks: list[int]

    @property
    def labels(self) -> Labels:
        """Whether each sentence after the first is a break."""
        return np.isin(np.arange(1, len(self.sentences)), self.breaks)


# Each baseline gives a fit, so a lower one is the more suspect.
BASELINES: dict[str, Callable[[list[str]], Fits]] = {
    "chance": lambda sentences: np.zeros(len(sentences) - 1),
    "position: later is worse": lambda sentences: -np.arange(1.0, len(sentences)),
    "position: earlier is worse": lambda sentences: np.arange(1.0, len(sentences)),
    "length: longer is worse": lambda sentences: -word_counts(sentences[1:]),
    "length: shorter is worse": lambda sentences: word_counts(sentences[1:]),
}


def word_counts(sentences: Sequence[str]) -> Fits:
    """Return the number of words in each sentence."""
    return np.array([len(sentence.split()) for sentence in sentences], float)


def read_records(path: Path) -> list[dict[str, Any]]:
    """Read a gzipped file of JSON Lines."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def cohesentia(folder: Path, part: str) -> list[LabelledText]:
    """Return the stories of two or more sentences."""
    records = read_records(folder / "cohesentia" / ("train.jsonl.gz" if part == "dev" else "test.jsonl.gz"))
    return [LabelledText(record["sentences"], record["breaks"]) for record in records if len(record["sentences"]) > 1]


def insted(folder: Path, part: str) -> list[LabelledText]:
    """Return the `worse` passages whose intruder can be told."""
    records = read_records(folder / "insted" / "wiki.jsonl.gz")
    half = len(records) // 2
    records = records[:half] if part == "dev" else records[half:]
    passages = [passage for record in records if (passage := with_intruder(record["better"], record["worse"]))]
    print(f"INSteD: {len(passages):,} of {len(records):,} pairs differ in just one sentence, after the first.")
    return passages


def with_intruder(better: str, worse: str) -> LabelledText | None:
    """Return `worse` with its replaced sentence as the break, or None unless that is one sentence after the first."""
    original, changed = split_sentences(better), split_sentences(worse)
    if len(original) != len(changed):
        return None
    replaced = [index for index, sentence in enumerate(changed) if sentence != original[index]]
    return LabelledText(changed, replaced) if len(replaced) == 1 and replaced != [0] else None


def model_fits(predictor: Predictor, texts: Sequence[LabelledText]) -> list[Fits]:
    """Return each text's fits. A sentence that the model passes over, as a leak, is the least suspect."""
    by_text = predictor.sentence_fits([text.sentences for text in texts])
    return [np.array([np.inf if sentence.fit is None else sentence.fit for sentence in fits[1:]]) for fits in by_text]


def auc(fits: Sequence[Fits], labels: Sequence[Labels]) -> float:
    """Return the chance that a break has a lower fit than a sound sentence. A tie counts as half."""
    is_break = np.concatenate(labels)
    breaks, sound = is_break.sum(), (~is_break).sum()
    if not breaks or not sound:
        return np.nan
    ranks = rankdata(-np.concatenate(fits))
    return float((ranks[is_break].sum() - breaks * (breaks + 1) / 2) / (breaks * sound))


def top_1(fits: Sequence[Fits], labels: Sequence[Labels]) -> float:
    """Return the share of texts whose lowest fit is at a break. Sentences that tie for it share the credit."""
    return float(np.mean([is_break[fit == fit.min()].mean() for fit, is_break in zip(fits, labels, strict=True)]))


def with_interval(measure: Measure, fits: Sequence[Fits], labels: Sequence[Labels]) -> tuple[float, float, float]:
    """Return the measure, and the ends of its 95% bootstrap interval over texts."""
    draws = np.random.default_rng(0).integers(len(fits), size=(RESAMPLES, len(fits)))
    resampled = [measure([fits[row] for row in rows], [labels[row] for row in rows]) for rows in draws]
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return measure(fits, labels), float(low), float(high)


def print_row(name: str, columns: Sequence[tuple[Measure, Sequence[Fits], Sequence[LabelledText]]]) -> None:
    """Print a row of the table, with a cell for each measure of some fits of some texts."""
    figures = (with_interval(measure, fits, [text.labels for text in texts]) for measure, fits, texts in columns)
    cells = [f"{value:.3f} [{low:.3f}, {high:.3f}]" for value, low, high in figures]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def sampled(texts: list[LabelledText], most: int | None) -> list[LabelledText]:
    """Return all the texts, or a seeded random `most` of them."""
    return Random(0).sample(texts, most) if most and most < len(texts) else texts


def main() -> None:
    """Print a Markdown table with a row for each baseline and each model."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="run ids, exported folders, or models that need no training")
    parser.add_argument("--part", choices=["dev", "test"], default="dev")
    parser.add_argument("--sample", type=int, help="most texts of each corpus; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("COHLAB_DATA"), help="by default COHLAB_DATA")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("Set COHLAB_DATA, or give --data.")
    models = [open_model(entry) for entry in arguments.models]
    stories = sampled(cohesentia(arguments.data, arguments.part), arguments.sample)
    passages = sampled(insted(arguments.data, arguments.part), arguments.sample)

    def print_measures(name: str, story_fits: Sequence[Fits], passage_fits: Sequence[Fits]) -> None:
        print_row(name, [(auc, story_fits, stories), (auc, passage_fits, passages), (top_1, passage_fits, passages)])

    breaks = sum(story.labels.sum() for story in stories)
    print(
        f"The {arguments.part} part: {len(stories):,} stories with {breaks:,} breaks, and {len(passages):,} passages.\n"
    )
    print("| fit | CoheSentia AUC | INSteD AUC | INSteD top-1 |\n|---|--:|--:|--:|")
    for name, baseline in BASELINES.items():
        print_measures(
            name, [baseline(text.sentences) for text in stories], [baseline(text.sentences) for text in passages]
        )
    for name, model in models:
        predictor = model.load_predictor(None)
        print_measures(name, model_fits(predictor, stories), model_fits(predictor, passages))


if __name__ == "__main__":
    main()
