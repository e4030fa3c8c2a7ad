"""Another tool's predictions, as results on our documents.

Orders give the ordering metrics. Scores give discrimination, if the rival orders of questions.py have them too.
On texts that people have judged, scores give the agreement with them.
A metric that a file cannot give has no column in its results.
"""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohlab.models.errors import UserError
from cohlab.platform.config.metric_names import Metric
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.metrics import (
    DEFINITIONS,
    Results,
    columns_of_records,
    discrimination_columns,
    metrics_for,
    ordering_columns,
)
from cohlab.platform.evaluation.prediction_files import FORMS, Row, read_rows
from cohlab.platform.evaluation.questions import RIVAL_MARK, rivals_of, shuffle_of

BEYOND_CHANCE = 3.5  # standard deviations of tau; random orders go above it once in about 4,000 files

_WRITES_QUESTIONS = "`cohlab prepare data=CORPUS to=FOLDER` writes"

Order = list[int]  # the true position of each sentence, in predicted order
Columns = dict[str, NDArray[Any]]


class MissingPredictions(UserError):
    """A file has nothing for some of the documents."""


@dataclass(frozen=True)
class Predictions:
    """A file of predicted orders, of scores, or of both."""

    name: str  # of the file, without its folder
    fingerprint: str  # a hash of its content
    orders: dict[str, Row]  # by id
    scores: dict[str, Row]  # by id; empty if no row has a score. A row without one is a text that the tool passed over
    has_rivals: bool  # whether rival orders are among the scored texts

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Read a file, and check all that can be checked without the documents."""
        name = os.path.basename(path)
        try:
            content = Path(os.path.expanduser(path)).read_bytes()
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        rows = read_rows(content, name)

        scored = [row for row in rows if row.score is not None]
        has_rivals = any(RIVAL_MARK in row.id for row in scored)
        ordered = [row for row in rows if _is_ordering(row, has_rivals)]
        if not scored and not ordered:
            raise UserError(f"{name} has no predictions. {FORMS}")
        passed_over = {_id_key(row.id): row for row in rows if scored and not has_rivals}
        return cls(name, sha256(content).hexdigest()[:16], _by_id(ordered), passed_over | _by_id(scored), has_rivals)

    def metrics(self, judgements: str | None) -> tuple[Metric, ...]:
        """Return the metrics that it gives on texts with these `judgements`. Raise a `UserError` if there are none."""
        can_do = {"ordering": bool(self.orders), "discrimination": self.has_rivals, "scoring": bool(self.scores)}
        metrics = tuple(metric for metric in metrics_for(judgements) if can_do[DEFINITIONS[metric].task])
        if metrics:
            return metrics
        if judgements:
            raise UserError(f"{self.name} has orders, but texts with {judgements} need a `score` for each.")
        raise UserError(
            f"{self.name} has one score for each text, which gives no metric without rating=: discrimination needs the "
            f"scores of rival orders too. {_WRITES_QUESTIONS} them all to to_score.jsonl."
        )

    def results(self, documents: Sequence[Record]) -> Results:
        """Return its results on documents that are in sentences. It may hold others too."""
        if documents and documents[0].judgement:
            self._check_documents(documents)
            self._require([document.id for document in documents], self.scores, "score", "to_score.jsonl")
            return Results.of_scores(documents, (self.scores[_id_key(document.id)].score for document in documents))
        self.metrics(None)  # which refuses scores without rivals
        rows = [row for row, document in enumerate(documents) if len(document.text) > 1]
        documents = [documents[row] for row in rows]
        self._check_documents(documents)
        columns = columns_of_records(documents, rows)
        if self.has_rivals:
            columns |= self._discrimination_columns(documents)
        if self.orders:
            columns |= _compared_with_truth(self._checked_orders(documents))
        return Results(pa.table(columns))

    def warnings(self, documents: Sequence[Record]) -> list[str]:
        """Return what a reader of its results on these documents must know."""
        rows = [self.orders[key] for document in documents if (key := _id_key(document.id)) in self.orders]
        if all(row.sentences is not None for row in rows):
            return []
        return [
            f"{self.name} has indices without sentences. They were read as positions in the true order, so that "
            "[0, 1, 2] is perfect. If they count the sentences of a shuffle, add `sentences` in predicted order."
        ]

    def _check_documents(self, documents: Sequence[Record]) -> None:
        if not documents:
            raise UserError(f"There is no document of two or more sentences to evaluate {self.name} on.")
        key, count = Counter(_id_key(document.id) for document in documents).most_common(1)[0]
        if count > 1:
            raise UserError(
                f"{count} documents have the id '{key}', so {self.name} cannot be matched with them. "
                "Give each document of the corpus an id of its own."
            )

    def _require(self, ids: Collection[str], rows: dict[str, Row], what: str, questions: str) -> None:
        missing = [text_id for text_id in ids if _id_key(text_id) not in rows]
        if missing:
            raise MissingPredictions(
                f"{self.name} has no {what} for {len(missing):,} of the {len(ids):,} texts, such as '{missing[0]}'; "
                f"its own first id is '{next(iter(rows))[:80]}'. {_WRITES_QUESTIONS} the test split to {questions}."
            )

    def _discrimination_columns(self, documents: Sequence[Record]) -> Columns:
        ids = [[document.id, *(rival_id for rival_id, _ in rivals_of(document))] for document in documents]
        self._require([text_id for texts in ids for text_id in texts], self.scores, "score", "to_score.jsonl")
        scores = np.full((len(ids), max(map(len, ids))), np.nan)  # [documents, 1 + rivals]
        for row, texts in enumerate(ids):
            scores[row, : len(texts)] = [self.scores[_id_key(text_id)].score for text_id in texts]
        return discrimination_columns(scores[:, :1] > scores[:, 1:], ~np.isnan(scores[:, 1:]))

    def _checked_orders(self, documents: Sequence[Record]) -> list[Order]:
        """Return each document's predicted order, unless the file as a whole shows that it means something else."""
        self._require([document.id for document in documents], self.orders, "order", "to_order.jsonl")
        rows = [self.orders[_id_key(document.id)] for document in documents]
        orders = [_predicted_order(row, document) for row, document in zip(rows, documents, strict=True)]

        as_text = [_in_order(document.text, order) for document, order in zip(documents, orders, strict=True)]
        is_perfect = as_text == [document.text for document in documents]
        indices = [row.order for row in rows if row.order is not None]
        moves_sentences = any(order != sorted(order) for order in indices)
        if (is_perfect or len(indices) == len(rows)) and not moves_sentences:
            raise UserError(
                f"Every order in {self.name} is the identity, as when sentences were never shuffled or never ordered. "
                "Give the tool shuffled sentences, and save its `order` of them with the `sentences` in that order."
            )
        if as_text == [_in_order(document.text, shuffle_of(document)) for document in documents]:
            raise UserError(
                f"The sentences in {self.name} are still as in to_order.jsonl. Put them in predicted order."
            )

        if is_perfect or abs(_distance_from_chance(orders)) < BEYOND_CHANCE:
            other_readings = map(_as_indices_into_input, rows, orders, documents)
            if indices and _distance_from_chance([order for order in other_readings if order]) > BEYOND_CHANCE:
                raise UserError(
                    f"`order` in {self.name} seems to count the sentences as the tool was given them, and the file "
                    "does not list them in predicted order. Write `sentences` in predicted order."
                )
        return orders


def _is_ordering(row: Row, file_has_rivals: bool) -> bool:
    """Tell whether a row predicts an order. A row of to_score.jsonl with a score added only repeats its sentences."""
    if RIVAL_MARK in row.id:
        return False
    only_scores = file_has_rivals and row.score is not None
    return row.order is not None or (row.sentences is not None and not only_scores)


def _id_key(text_id: str) -> str:
    """Return an id as it is matched. A table with an empty cell is often saved with 12.0 for 12."""
    return re.sub(r"^(\d+)\.0$", r"\1", text_id.strip())


def _by_id(rows: Iterable[Row]) -> dict[str, Row]:
    by_id: dict[str, Row] = {}
    for row in rows:
        first = by_id.setdefault(_id_key(row.id), row)
        if first is not row:
            raise UserError(f"{row.where}: The id '{row.id[:80]}' is also at {first.where}. Give each text one row.")
    return by_id


def _predicted_order(row: Row, document: Record) -> Order:
    """Prefer the sentences: they mean the same in whatever order the tool was given them."""
    size = len(document.text)
    if row.sentences is not None:
        return _positions_of_sentences(row.sentences, document, row.where)
    if row.order is None or sorted(row.order) != list(range(size)):
        raise UserError(
            f"{row.where}: '{row.id}' has {size} sentences, so `order` must hold each of 0 to {size - 1} once; "
            f"got {str(row.order)[:80]}."
        )
    return row.order


def _positions_of_sentences(sentences: list[str], document: Record, where: str) -> Order:
    """Return each sentence's true position. Equal ones are told apart by the shuffle, so that none is given away."""
    spellings: list[Callable[[str], str]] = [str.strip, _without_case_or_spaces]
    for spelling in spellings:
        if Counter(map(spelling, sentences)) == Counter(map(spelling, document.text)):
            positions = defaultdict(list)
            for position in shuffle_of(document):
                positions[spelling(document.text[position])].append(position)
            return [positions[spelling(sentence)].pop(0) for sentence in sentences]

    known = set(map(_without_case_or_spaces, document.text))
    if unknown := [sentence for sentence in sentences if _without_case_or_spaces(sentence) not in known]:
        fault = f"'{document.id}' has no sentence '{unknown[0][:60]}'"
    else:
        fault = f"These {len(sentences)} sentences are not the {len(document.text)} of '{document.id}', each once"
    raise UserError(f"{where}: {fault}. The tool must order the same sentences, which {_WRITES_QUESTIONS}.")


def _without_case_or_spaces(sentence: str) -> str:
    """Return what is left of a sentence however a tool has lowercased and tokenized it."""
    return "".join(unicodedata.normalize("NFKC", sentence).casefold().split())


def _as_indices_into_input(row: Row, order: Order, document: Record) -> Order | None:
    """Return a row's order if its indices counted its own `sentences`, or without those the ones in to_order.jsonl."""
    if row.order is None or sorted(row.order) != list(range(len(order))):
        return None
    if row.sentences is None:
        return _in_order(shuffle_of(document), row.order)
    return None if row.order == order else _in_order(order, row.order)  # if they agree, there is one reading


def _in_order(items: Sequence[Any], order: Order) -> list[Any]:
    return [items[index] for index in order]


def _compared_with_truth(orders: Sequence[Order]) -> Columns:
    """Return the ordering columns. Documents are taken one by one, as padding all to the longest would be costly."""
    parts = [
        ordering_columns(np.array([order]), np.arange(len(order))[None], np.array([len(order)])) for order in orders
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _distance_from_chance(orders: Sequence[Order]) -> float:
    """Return how far the orders' summed tau is above 0, in standard deviations of that of random orders."""
    if not orders:
        return 0.0
    sizes = np.array([len(order) for order in orders])
    variances = 2 * (2 * sizes + 5) / (9 * sizes * (sizes - 1))  # Kendall (1938)
    return float(_compared_with_truth(orders)["tau"].sum() / np.sqrt(variances.sum()))
