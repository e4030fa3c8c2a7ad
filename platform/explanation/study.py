"""From records to all that `explain` reports."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.records import Record
from cohlab.platform.explanation import corpus
from cohlab.platform.explanation.probing import Probe
from cohlab.platform.explanation.texts import Explanation, explain_text
from cohlab.platform.explanation.words import WORD, Method
from cohlab.platform.training.predictor import Predictor

# The model reads a text once for each of its words, so the work is quadratic in its length.
LIMITS = {"sentences": 40, "words": 1000, "characters": 20_000}


@dataclass(frozen=True)
class Sample:
    texts: list[tuple[str, list[str]]]  # ids and sentences, in the input's order
    eligible: int  # how many they were drawn from
    skipped: dict[str, int]  # by reason
    seen: frozenset[int] = frozenset()  # indices of the texts that the model was trained on


@dataclass(frozen=True)
class ModelExplanation:
    faithfulness: dict[str, Any] | None
    cues: dict[str, list[dict[str, Any]]] | None  # these two need `corpus.FEWEST_TEXTS`
    context: list[dict[str, Any]] | None
    texts: list[Explanation]


def sample(records: Iterable[Record], most: int, skip_long: bool = False) -> Sample:
    """All the texts, or a seeded random `most` of them. Nothing else is held in memory."""
    kept: list[tuple[int, str, list[str]]] = []
    random, eligible, skipped = Random(0), 0, Counter[str]()
    for record in records:
        if excess := _excess(record):
            if not skip_long:
                limit = f"{record.where} has over {LIMITS[excess]:,} {excess}, the most that can be explained"
                raise UserError(f"{limit}. Divide it, or pass over such texts with data.on_error=skip.")
            skipped[f"over {LIMITS[excess]:,} {excess}"] += 1
        elif len(sentences := sentences_of(record)) < 2:
            skipped["under two sentences"] += 1
        else:
            if eligible < most:
                kept.append((eligible, record.id, sentences))
            elif (place := random.randint(0, eligible)) < most:
                kept[place] = (eligible, record.id, sentences)
            eligible += 1
    if not kept:
        reasons = "".join(f" Skipped {number:,}: {reason}." for reason, number in skipped.items())
        raise UserError(f"There is no text of two or more sentences to explain.{reasons}")
    return Sample([(name, sentences) for _, name, sentences in sorted(kept)], eligible, dict(skipped))


def _excess(record: Record) -> str | None:
    """The first limit that the text is past."""
    parts = [record.text] if isinstance(record.text, str) else record.text
    if sum(map(len, parts)) > LIMITS["characters"]:
        return "characters"
    if sum(len(WORD.findall(each)) for each in parts) > LIMITS["words"]:
        return "words"
    return "sentences" if len(sentences_of(record)) > LIMITS["sentences"] else None


def explain(
    predictor: Predictor,
    chosen: Sample,
    method: Method = "occlusion",
    most: int | None = None,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> ModelExplanation:
    """Words are weighed in at `most` this many of the texts.

    Context costs much less. It is measured on all that the model was not trained on, since it reports a tau.
    """
    probe, size = Probe(predictor), len(chosen.texts)
    rows = sorted(Random(0).sample(range(size), min(size, most or size)))
    unseen = [sentences for row, (_, sentences) in enumerate(chosen.texts) if row not in chosen.seen]
    has_context = len(unseen) >= corpus.FEWEST_TEXTS
    steps = len(rows) + len(unseen) if has_context else len(rows)
    done, found = count(1), []

    def tick() -> None:
        watch(next(done), steps)

    for row in rows:
        found.append(explain_text(probe, *chosen.texts[row], method))
        tick()
    cues = corpus.cues(found) if len(found) >= corpus.FEWEST_TEXTS else None
    context = corpus.context_by_length(probe, unseen, tick) if has_context else None
    return ModelExplanation(corpus.faithfulness(found), cues, context, found)
