"""A trained model with all that it needs to read raw text, in a folder of its own."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cohlab.models.base import Lexicon, Model
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.parts.ensemble import Ensemble, members_of
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.featurizer import Featurizer, sentences_of
from cohlab.platform.corpus.reading.separators import as_given
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.batches import by_length, for_prediction
from cohlab.platform.evaluation.harder import evaluate_harder
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.scoring import checked_order, evaluate
from cohlab.platform.store.damage import reading, require
from cohlab.platform.store.storage import check_format, copy_from, read_json, write_json
from cohlab.platform.training.inventory import MODEL_FILES, MODEL_REMEDY
from cohlab.platform.training.job import Job
from cohlab.platform.training.seen import write_seen
from cohlab.platform.training.stored_code import store_job, with_code

FORMAT = 1
RECORDS_AT_ONCE = 2000

Text = str | Sequence[str]  # raw, or already in sentences


@dataclass(frozen=True)
class Ordering:
    id: str
    order: list[int]  # indices of the given sentences, in predicted order
    sentences: list[str]  # in predicted order

    def printed(self) -> str:
        return "\n".join([f"# {self.id}", *self.sentences, ""])


@dataclass(frozen=True)
class Score:
    id: str
    score: float | None  # None for a text with no sentence, or with one if the model judges only order

    def printed(self) -> str:
        return f"{self.id}\t{'-' if self.score is None else round(self.score, 4)}"


def export(job: Job, folder: Path) -> None:
    """Write a trained job, which must not be a cross-validation, as a folder that `Predictor` opens."""
    folder.mkdir(parents=True)
    copy_from(job.folder / "weights.pt", folder / "weights.pt")
    for name in ("vocabulary.json", "embeddings.npy"):
        shutil.copyfile(job.corpus.path / name, folder / name)
    write_seen(job.corpus, folder)
    description = {"format": FORMAT, **_described(job, folder), "input": job.corpus.manifest.get("input")}
    write_json(
        folder / "model.json",
        description
        | {"featurizer": job.corpus.featurizer, "vector_size": job.vector_size, "warnings": job.corpus.warnings},
    )


def _described(job: Job, folder: Path) -> dict[str, Any]:
    own = {"model": job.model, "config": job.config.values()} | store_job(job, folder)
    more = {
        "base": job.base and _described(job.base, folder / "base"),
        "revisions": job.revisions,
        "members": len(job.identity.get("members", ())),
    }
    return own | {name: each for name, each in more.items() if each}


def _untrained(description: dict[str, Any], lexicon: Lexicon) -> Model[Any]:
    if count := description.get("members"):
        return Ensemble([_untrained(description | {"members": 0}, lexicon) for _ in range(count)])
    kind: type[Model[Any]] = description["kind"]
    base = _untrained(description["base"], lexicon) if "base" in description else None
    pins = description.get("revisions", {})
    own = replace(lexicon, base=base, revisions=pins, unpinned=not pins)
    return kind(kind.config_type.from_values(description["config"], "model."), own)


def _check_changeable(model: str, config: type[Config], names: Iterable[str]) -> None:
    options = config.options()
    free = [name for name, each in options.items() if each.decoding]
    for name in names:
        if name not in free:
            fault = "is fixed by training" if name in options else f"is not a field of {model}"
            own = ", ".join(f"model.{each}" for each in free) or "none"
            raise UserError(f"model.{name} {fault}. Only decoding fields can change afterwards; {model} has {own}.")


class Predictor:
    def __init__(
        self, folder: Path, /, model_file: str | None = None, *, trusted: bool = False, **decoding: Any
    ) -> None:
        """`decoding` changes fields such as `beam_width`, which do not depend on training.

        `model_file` names a file to run in place of the stored code of a user's own model. `trusted` says that the
        user has vouched for the folder, so its code may run even if this home never trained it.
        """
        require(folder, ["model.json"], MODEL_REMEDY)
        description = read_json(folder / "model.json")
        check_format(f"The model at {folder}", description.get("format"), FORMAT)
        require(folder, MODEL_FILES, MODEL_REMEDY)
        description = with_code(description, folder, model_file, trusted)
        self.name: str = description["model"]
        kind = description["kind"]
        self.warnings: list[str] = description.get("warnings", [])  # of the corpus that it was trained on
        _check_changeable(self.name, kind.config_type, decoding)
        config = kind.config_type.from_values(description["config"] | decoding, "model.")
        vocabulary, embeddings = read_json(folder / "vocabulary.json"), np.load(folder / "embeddings.npy")
        self.featurizer = Featurizer(description["featurizer"], vocabulary, embeddings)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        pins = description.get("revisions", {})
        self.lexicon = Lexicon(vocabulary, embeddings, description["vector_size"], revisions=pins)
        self.model = _untrained(description | {"config": config.values()}, self.lexicon)
        with reading(folder / "weights.pt", MODEL_REMEDY):
            weights = torch.load(folder / "weights.pt", weights_only=True)[0]
        try:
            self.model.load_state_dict(weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:400]
            raise UserError(
                f"The stored weights do not fit {self.name} as it is now. Use the code that trained them, "
                f"or train again. {cause}"
            ) from error
        self.model.to(self.device).eval()

    def order(self, texts: Iterable[Text | Record]) -> list[Ordering]:
        """The predicted order of each text's sentences."""
        return list(self.each_order(texts))

    def score(self, texts: Iterable[Text | Record]) -> list[Score]:
        """How coherent each text is as given."""
        return list(self.each_score(texts))

    def evaluate(self, texts: Iterable[Text | Record], harder: bool = False) -> Results:
        """Both tasks on texts that are in their true order; those of under two sentences are left out.

        `harder` adds the tests of evaluation/harder.py.
        """
        parts, offset, judge = [], 0, evaluate_harder if harder else evaluate
        for documents in map(self.featurizer.documents, _chunks(texts)):
            results = judge(self.model, documents[documents.sizes > 1], self.device)
            if len(results):
                parts.append(Results(results.table.set_column(0, "row", [results.column("row") + offset])))
            offset += len(documents)
        if not parts:
            raise UserError("There is no document of two or more sentences to evaluate on.")
        return Results.join(parts)

    def each_order(self, texts: Iterable[Text | Record]) -> Iterator[Ordering]:
        """Yield each text's own sentences in order, though the model sees them without the leaks that it knows."""
        for records in _chunks(texts):
            given = [sentences_of(record) for record in records]
            documents = self.featurizer.documents(
                replace(record, text=sentences) for record, sentences in zip(records, given, strict=True)
            )
            predicted = self._predict(documents[documents.sizes > 0], ordering=True)
            for row, (record, sentences, size) in enumerate(zip(records, given, documents.sizes, strict=True)):
                order = self.featurizer.removal.full_order(sentences, predicted.get(row, [])[:size])
                yield Ordering(record.id, order, [sentences[index] for index in order])

    def each_score(self, texts: Iterable[Text | Record]) -> Iterator[Score]:
        fewest_sentences = 2 if members_of(self.model)[0].judges_only_order else 1
        for documents in map(self.featurizer.documents, _chunks(texts)):
            scores = self._predict(documents[documents.sizes >= fewest_sentences], ordering=False)
            yield from (Score(name, scores.get(row)) for row, name in enumerate(documents.column("id").to_pylist()))

    @torch.no_grad()
    def _predict(self, documents: Documents, ordering: bool) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for indices in by_length(documents):
            batch, given = for_prediction(documents[indices], self.model.reads(self.model.config))
            batch, given = batch.to(self.device), given.to(self.device)
            encoded = self.model.encode(batch)
            if ordering:
                values = given.argsort(dim=1).gather(1, checked_order(self.model, batch, encoded))
            else:
                values = self.model.score(batch, encoded, given[:, None])[:, 0]
            found.update(zip(documents.rows[indices].tolist(), values.tolist(), strict=True))
        return found


def _chunks(texts: Iterable[Text | Record]) -> Iterator[list[Record]]:
    if isinstance(texts, str):
        raise UserError("Pass a list of texts, each a string or a list of sentences, rather than one string.")
    if hasattr(texts, "columns") or isinstance(texts, dict):  # iterating would give the names of its columns
        raise UserError("Pass the column of texts, or give the table to cohlab.order, score or evaluate.")
    records = (
        text
        if isinstance(text, Record)
        else Record(str(n), as_given(text) if isinstance(text, str) else list(text), f"text {n}")
        for n, text in enumerate(texts, 1)
    )
    while chunk := list(islice(records, RECORDS_AT_ONCE)):
        yield chunk
