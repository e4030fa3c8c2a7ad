"""The HTML page: one file, with no script and nothing fetched. Jinja escapes all of the users' text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cohlab.platform.explanation.model_explanation import ModelExplanation, Sample
from cohlab.platform.explanation.texts import Explanation, Sentence, Word

FAINTEST = 0.02  # places; a smaller effect is not marked
FULL_COLOUR = 0.25  # places; a text's strongest word gets the full colour only if it is this strong
NAMED = 3  # words in each direction, under a sentence


def render(findings: ModelExplanation, chosen: Sample, shown: int, warnings: Sequence[str] = (), **about: Any) -> str:
    """Return the page. `about` holds the `model`, `run`, `source` and `method` that the page names."""
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals.update(pieces=_pieces, strongest=_strongest)
    environment.filters.update(signed=signed, interval=interval, fit=_fit)
    return environment.get_template("page.html").render(
        findings=findings, sample=chosen, shown=shown, warnings=warnings, **about
    )


def signed(value: float, digits: int = 3) -> str:
    """Format a number with its sign."""
    return f"{value:+z.{digits}f}"


def interval(bounds: list[float] | None) -> str:
    """Format an interval with its signs, or a dash for none."""
    return "-" if bounds is None else f"[{signed(bounds[0])}, {signed(bounds[1])}]"


def _fit(value: float) -> str:
    """Format a fit with three significant digits, since models' scales differ."""
    return f"{value:z.3g}"


def _pieces(sentence: Sentence, text: Explanation) -> Iterator[tuple[str, float, float]]:
    """Yield the sentence's text in pieces, each with its effect and the strength of its colour, which is 0 for none."""
    effects = [abs(word.effect) for any_sentence in text.sentences for word in any_sentence.words]
    full_colour = max([FULL_COLOUR, *effects])
    end = 0
    for word in sentence.words:
        if abs(word.effect) >= FAINTEST:
            yield sentence.text[end : word.start], 0, 0
            yield word.word, word.effect, abs(word.effect) / full_colour
            end = word.start + len(word.word)
    yield sentence.text[end:], 0, 0


def _strongest(sentence: Sentence, direction: int) -> list[Word]:
    """Return the words that move the sentence furthest: earlier for a `direction` of -1, later for 1."""
    words = (word for word in sentence.words if word.effect * direction >= FAINTEST)
    return sorted(words, key=lambda word: -abs(word.effect))[:NAMED]
