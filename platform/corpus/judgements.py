"""Texts that people have judged: each has a rating, or is the better or the worse of a pair.

A judged text is taken as it is. It may have a single sentence, and its order is not held to be the true one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Literal

from cohlab.models.errors import UserError
from cohlab.platform.corpus.ratings import Rating, alike_groups, read_rated
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import MAX_SENTENCES, Source, read_records
from cohlab.platform.corpus.reading.columns.layouts import PAIRS
from cohlab.platform.corpus.reading.faults import too_many_sentences
from cohlab.platform.corpus.records import Judgement, Record, Skipped
from cohlab.platform.corpus.settings import ReadConfig

JudgementKind = Literal["ratings", "pairs"]


@dataclass(frozen=True)
class JudgedTexts:
    """The judged texts of an input, in sentences. The better text of a pair stands just before the worse."""

    records: list[Record]
    skipped: Counter[str]  # records that gave no text, by reason
    warnings: list[str]


def judgement_kind(source: Source, rating: str | None) -> JudgementKind | None:
    """Return what people have said of an input's texts, or None if these are simply texts in their true order."""
    holds_pairs = any(part.layout == PAIRS for part in source.parts)
    if holds_pairs and rating:
        raise UserError(
            f"{source.name} holds pairs of `better` and `worse` texts. Leave out rating=, "
            "or name the column that was rated with data.text_field=."
        )
    if holds_pairs:
        return "pairs"
    return "ratings" if rating else None


def read_judged(source: str, reading: ReadConfig, rating: str | None) -> JudgedTexts:
    """Read the texts with their ratings in the column `rating`, or without one the pairs."""
    skipped = Counter[str]()
    if not rating:
        return JudgedTexts(list(_distinct_pairs(source, reading, skipped)), skipped, [])
    rated = read_rated(source, reading, rating, skipped)
    records = []
    for record in rated:
        judged = replace(record, cells=(), judgement=Judgement(Rating(*record.cells).mean, record.group))
        records += _in_sentences([judged], reading, skipped)
    return JudgedTexts(records, skipped, _rating_warnings(rated))


def _distinct_pairs(source: str, reading: ReadConfig, skipped: Counter[str]) -> Iterator[Record]:
    """Yield both texts of each pair, named by a hash of the two. A pair that is repeated counts once."""
    names = set()
    items = read_records(source, reading)
    for better in items:
        if isinstance(better, Skipped):
            skipped[better.reason] += 1
            continue
        if not better.judgement:
            raise UserError(f"{better.where} is a single text among pairs. Give the two kinds as separate inputs.")
        worse = next(items)
        assert isinstance(worse, Record), "the reader yields both texts of a pair, or neither"
        pair = _in_sentences([better, worse], reading, skipped)
        if not pair:
            continue
        name = blake2b(repr([text.text for text in pair]).encode(), digest_size=8).hexdigest()
        if pair[0].text == pair[1].text:
            skipped["the same text twice"] += 1
        elif name in names:
            skipped["duplicate"] += 1
        else:
            names.add(name)
            yield replace(pair[0], judgement=Judgement(1.0, pair=name))
            yield replace(pair[1], judgement=Judgement(0.0, pair=name))


def _in_sentences(records: Sequence[Record], reading: ReadConfig, skipped: Counter[str]) -> list[Record]:
    """Return all of the records in sentences, or none if one of them is blank or too long."""
    texts = [replace(record, text=sentences_of(record)) for record in records]
    for text in texts:
        if not any(sentence.strip() for sentence in text.text):
            skipped["empty"] += 1
            return []
        if len(text.text) > MAX_SENTENCES:
            fault = too_many_sentences(text.where)
            if reading.on_error == "fail":
                raise fault.error(skippable=True)
            skipped[fault.reason] += 1
            return []
    return texts


def _rating_warnings(rated: Sequence[Record]) -> list[str]:
    warnings = []
    rows = sum(Rating(*record.cells).rows for record in rated)
    if rows > len(rated):
        warnings.append(f"{rows:,} rated rows hold {len(rated):,} documents. Each counts once, with its mean rating.")
    if alike := alike_groups(record.group for record in rated):
        warnings.append("{!r:.60} and {!r:.60} count as two groups. If they are one, write them alike.".format(*alike))
    return warnings
