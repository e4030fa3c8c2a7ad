"""The explanation of a model: a sample of texts, each one explained, and what they show together."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any, Literal

from cohlab.models.errors import UserError
from cohlab.models.parts.ensemble import members_of
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import Record
from cohlab.platform.explanation import aggregates
from cohlab.platform.explanation.encoder_cache import sentence_encoders
from cohlab.platform.explanation.probe import Probe
from cohlab.platform.explanation.texts import Explanation, explain_text
from cohlab.platform.explanation.transitions import MarkedText, mark_weak_transitions
from cohlab.platform.explanation.words import WORD, Method
from cohlab.platform.trained.predictor import Predictor

# The model reads a text once for each of its words, so the work is quadratic in its length.
LIMITS = {"sentences": 40, "words": 1000, "characters": 20_000}

Analysis = Method | Literal["transitions"]  # a way to weigh words, or only the weak transitions


@dataclass(frozen=True)
class Sample:
    """The texts that were drawn to be explained."""

    texts: list[tuple[str, list[str]]]  # ids and sentences, in the input's order
    eligible: int  # how many they were drawn from
    skipped: dict[str, int]  # by reason
    seen: frozenset[int] = frozenset()  # indices of the texts that the model was trained on
    in_true_order: bool = True  # judged texts are not, so no tau is measured on them


@dataclass(frozen=True)
class ModelExplanation:
    """All that `explain` reports."""

    faithfulness: dict[str, Any] | None
    cues: dict[str, list[dict[str, Any]]] | None  # these two need `aggregates.FEWEST_TEXTS`
    context: list[dict[str, Any]] | None
    texts: list[Explanation]  # empty if no word was weighed
    transitions: list[MarkedText]


def default_analysis(predictor: Predictor) -> Analysis:
    """Return "occlusion", unless a pretrained network would read the whole text for each word and each place."""
    model = members_of(predictor.model)[0]
    reads_whole_texts = model.reads(model.config) == {"text"} and not sentence_encoders(model)
    return "transitions" if reads_whole_texts and model.downloads(model.config) else "occlusion"


def sample(records: Iterable[Record], most: int, skip_long: bool = False, any_length: bool = False) -> Sample:
    """Return all the texts, or a seeded random `most` of them. Nothing else is held in memory.

    A text that is past the `LIMITS` is refused, unless it is to be skipped or `any_length` will do.
    """
    kept: list[tuple[int, str, list[str]]] = []  # a reservoir sample of (position, id, sentences)
    random = Random(0)
    eligible = 0
    in_true_order = True
    skipped: Counter[str] = Counter()
    for record in records:
        unit = None if any_length else _exceeded_limit(record)
        if unit:
            if not skip_long:
                raise UserError(
                    f"{record.where} has over {LIMITS[unit]:,} {unit}, the most that can be explained. "
                    "Divide it, pass over such texts with data.on_error=skip, or use method=transitions."
                )
            skipped[f"over {LIMITS[unit]:,} {unit}"] += 1
            continue
        sentences = sentences_of(record)
        if len(sentences) < 2:
            skipped["under two sentences"] += 1
            continue
        in_true_order = in_true_order and not record.judgement
        if eligible < most:
            kept.append((eligible, record.id, sentences))
        elif (slot := random.randint(0, eligible)) < most:
            kept[slot] = (eligible, record.id, sentences)
        eligible += 1
    if not kept:
        reasons = "".join(f" Skipped {number:,}: {reason}." for reason, number in skipped.items())
        raise UserError(f"There is no text of two or more sentences to explain.{reasons}")
    texts = [(name, sentences) for _, name, sentences in sorted(kept)]
    return Sample(texts, eligible, dict(skipped), in_true_order=in_true_order)


def _exceeded_limit(record: Record) -> str | None:
    """Return the first of the `LIMITS` that the text exceeds, or None."""
    parts = [record.text] if isinstance(record.text, str) else record.text
    if sum(map(len, parts)) > LIMITS["characters"]:
        return "characters"
    if sum(len(WORD.findall(part)) for part in parts) > LIMITS["words"]:
        return "words"
    return "sentences" if len(sentences_of(record)) > LIMITS["sentences"] else None


def explain(
    predictor: Predictor,
    chosen: Sample,
    method: Analysis = "occlusion",
    most: int | None = None,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> ModelExplanation:
    """Explain a model on a sample. Transitions and word effects are computed for at most `most` of its texts.

    Context costs much less. It reports a tau, so it is measured on all the texts that the model was not trained on.
    """
    probe = Probe(predictor)
    size = len(chosen.texts)
    rows = sorted(Random(0).sample(range(size), min(size, most or size)))
    unseen = [sentences for row, (_, sentences) in enumerate(chosen.texts) if row not in chosen.seen]
    has_context = method != "transitions" and chosen.in_true_order and len(unseen) >= aggregates.FEWEST_TEXTS
    steps = len(rows) + len(unseen) if has_context else len(rows)
    done = count(1)

    def tick() -> None:
        watch(next(done), steps)

    explanations, fits = [], []
    for row in rows:
        name, sentences = chosen.texts[row]
        fits.append((name, predictor.sentence_fits([sentences])[0]))
        if method != "transitions":
            explanations.append(explain_text(probe, name, sentences, method))
        tick()
    cues = aggregates.cues(explanations) if len(explanations) >= aggregates.FEWEST_TEXTS else None
    context = aggregates.context_by_length(probe, unseen, tick) if has_context else None
    return ModelExplanation(
        aggregates.faithfulness(explanations), cues, context, explanations, mark_weak_transitions(fits)
    )
