"""The predictor: a trained network with all that it needs to read raw text, and the folder that it is saved in."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import torch
from numpy.typing import NDArray

from cohlab.models.base import Lexicon, Model
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.parts.devices import best_device, scoring
from cohlab.models.parts.ensemble import Ensemble, members_of
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading.separators import divided_at_eos
from cohlab.platform.corpus.records import Record
from cohlab.platform.evaluation.batches import by_length, for_prediction
from cohlab.platform.evaluation.harder_tests import evaluate_harder
from cohlab.platform.evaluation.length_limits import check_lengths
from cohlab.platform.evaluation.metrics import Results
from cohlab.platform.evaluation.tasks import checked_order, evaluate
from cohlab.platform.store.damage import reading, require
from cohlab.platform.store.gpu_access import may_use_gpus
from cohlab.platform.store.interrupts import finishing_imports
from cohlab.platform.store.storage import copy_from, read_json, write_json
from cohlab.platform.trained.model_description import DESCRIPTION, FORMAT, read_description
from cohlab.platform.trained.seen_documents import write_seen_documents
from cohlab.platform.trained.sentence_fit import SentenceFit, sentence_fits
from cohlab.platform.trained.stored_code import store_job_code, with_model_classes
from cohlab.platform.training.inventory import MODEL_FILES, MODEL_REMEDY
from cohlab.platform.training.job import Job

RECORDS_AT_ONCE = 2000

Text = str | Sequence[str]  # raw text, or its sentences


@dataclass(frozen=True)
class Ordering:
    """The predicted order of one text's sentences."""

    id: str
    order: list[int]  # indices of the given sentences, in predicted order
    sentences: list[str]  # in predicted order

    def printed(self) -> str:
        """Return it as the command line prints it."""
        return "\n".join([f"# {self.id}", *self.sentences, ""])


@dataclass(frozen=True)
class Score:
    """How coherent one text is. Higher is better."""

    id: str
    score: float | None  # None for a text with no sentence, or with one if the model judges only order

    def printed(self) -> str:
        """Return it as the command line prints it."""
        return f"{self.id}\t{_rounded(self.score)}"


@dataclass(frozen=True)
class ScoreBySentence(Score):
    """How coherent one text is, and how well each of its sentences follows what precedes it."""

    sentences: list[SentenceFit]

    def printed(self) -> str:
        """Return it as the command line prints it: the id and score, and then a line for each fit and sentence."""
        lines = [f"{_rounded(sentence.fit)}\t{' '.join(sentence.text.split())}" for sentence in self.sentences]
        return "\n".join([f"# {super().printed()}", *lines, ""])


def _rounded(score: float | None) -> str:
    return "-" if score is None else str(round(score, 4))


class Predictor:
    """Orders, scores and evaluates texts with the model that is saved in `folder`. `cohlab.load` returns one.

    `model_file` is a file to run in place of a user's stored code, or "stored" to trust that code. `decoding` changes
    fields that do not depend on training, such as `beam_width`.
    """

    def __init__(self, folder: Path, /, model_file: str | None = None, **decoding: Any) -> None:
        description = read_description(folder)
        require(folder, MODEL_FILES, MODEL_REMEDY)
        description = with_model_classes(description, folder, model_file)
        self.name: str = description["model"]
        config_type = description["model_class"].config_type
        _check_decoding_fields(self.name, config_type, decoding)
        config = config_type.from_values(description["config"] | decoding, "model.")

        vocabulary = read_json(folder / "vocabulary.json")
        embeddings = np.load(folder / "embeddings.npy")
        self.featurizer = Featurizer(description["featurizer"], vocabulary, embeddings)
        revisions = description.get("revisions", {})
        self.lexicon = Lexicon(vocabulary, embeddings, description["vector_size"], revisions=revisions)

        self.model = _build_network(description | {"config": config.values()}, self.lexicon).eval()
        self._load_weights(folder / "weights.pt")

    @cached_property
    def device(self) -> torch.device:
        """Where the model predicts. It moves there at first use, so loading it for its weights takes no GPU."""
        device = best_device(allow_gpu=members_of(self.model)[0].uses_gpu and may_use_gpus())
        self.model.to(device)
        return device

    @finishing_imports()
    def order(self, texts: Iterable[Text | Record]) -> list[Ordering]:
        """Return the predicted order of each text's sentences."""
        return list(self.stream_orders(texts))

    @overload
    def score(self, texts: Iterable[Text | Record], by: Literal["text"] = "text") -> list[Score]: ...

    @overload
    def score(self, texts: Iterable[Text | Record], by: Literal["sentence"]) -> list[ScoreBySentence]: ...

    @finishing_imports()
    def score(self, texts: Iterable[Text | Record], by: str = "text") -> Sequence[Score]:
        """Return how coherent each text is as given. `by="sentence"` adds the fit of each sentence."""
        if by not in ("text", "sentence"):
            raise UserError(f"by must be one of text, sentence; got {by!r}.")
        return list(self.stream_scores_by_sentence(texts) if by == "sentence" else self.stream_scores(texts))

    def sentence_fits(self, texts: Sequence[Sequence[str]]) -> list[list[SentenceFit]]:
        """Return how well each sentence follows what precedes it, for texts that are in sentences already."""

        def score_windows(windows: list[list[str]]) -> NDArray[np.float64]:
            return np.array([scored.score for scored in self.stream_scores(windows)], float)

        return sentence_fits(texts, score_windows, self.featurizer.removal, self._judges_only_order)

    @property
    def _judges_only_order(self) -> bool:
        return members_of(self.model)[0].judges_only_order

    @finishing_imports()
    def evaluate(self, texts: Iterable[Text | Record], harder: bool = False) -> Results:
        """Return the results of both tasks on texts in their true order. Those of under two sentences are left out.

        `harder` adds the tests of evaluation/harder_tests.py.
        """
        evaluate_chunk = evaluate_harder if harder else evaluate
        parts = []
        first_row = 0
        for records in _in_chunks(texts):
            documents = self.featurizer.documents(records)
            check_lengths(self.model, self.name, documents, ordering=not documents.are_judged)
            results = evaluate_chunk(self.model, documents[documents.sizes > 1], self.device)
            if len(results):
                parts.append(Results(results.table.set_column(0, "row", [results.column("row") + first_row])))
            first_row += len(documents)
        if not parts:
            raise UserError("There is no document of two or more sentences to evaluate on.")
        return Results.join(parts)

    def stream_orders(self, texts: Iterable[Text | Record]) -> Iterator[Ordering]:
        """Yield each text's own sentences in order, though the model sees them without the leaks that it knows."""
        for records in _in_chunks(texts):
            records = [replace(record, text=sentences_of(record)) for record in records]
            documents = self.featurizer.documents(records)
            padded_orders = self._predict(documents[documents.sizes > 0], "order")
            for row, (record, size) in enumerate(zip(records, documents.sizes, strict=True)):
                order = self.featurizer.removal.full_order(record.text, padded_orders.get(row, [])[:size])
                yield Ordering(record.id, order, [record.text[index] for index in order])

    def stream_scores(self, texts: Iterable[Text | Record]) -> Iterator[Score]:
        """Yield each text's score."""
        fewest_sentences = 2 if self._judges_only_order else 1
        for records in _in_chunks(texts):
            documents = self.featurizer.documents(records)
            scores = self._predict(documents[documents.sizes >= fewest_sentences], "score")
            for row, text_id in enumerate(documents.column("id").to_pylist()):
                yield Score(text_id, scores.get(row))

    def stream_scores_by_sentence(self, texts: Iterable[Text | Record]) -> Iterator[ScoreBySentence]:
        """Yield each text's score, and its own sentences with their fits."""
        for records in _in_chunks(texts):
            split_texts = [sentences_of(record) for record in records]
            records = [replace(record, text=sentences) for record, sentences in zip(records, split_texts, strict=True)]
            scores = list(self.stream_scores(records))
            for scored, fits in zip(scores, self.sentence_fits(split_texts), strict=True):
                yield ScoreBySentence(scored.id, scored.score, fits)

    @scoring()
    def _predict(self, documents: Documents, task: Literal["order", "score"]) -> dict[int, Any]:
        """Return each document's order or score, by its row. The network sees only shuffled sentences."""
        check_lengths(self.model, self.name, documents, ordering=task == "order")
        predictions: dict[int, Any] = {}
        for indices in by_length(documents):
            batch, given_order = for_prediction(documents[indices], self.model.reads(self.model.config))
            batch = batch.to(self.device)
            given_order = given_order.to(self.device)  # [B, N]: where each given sentence is in the shuffled batch
            encoded = self.model.encode(batch)
            if task == "order":
                values = given_order.argsort(dim=1).gather(1, checked_order(self.model, batch, encoded))
            else:
                values = self.model.score(batch, encoded, given_order[:, None])[:, 0]
            predictions.update(zip(documents.rows[indices].tolist(), values.tolist(), strict=True))
        return predictions

    def _load_weights(self, path: Path) -> None:
        with reading(path, MODEL_REMEDY):
            weights = torch.load(path, weights_only=True)[0]
        try:
            self.model.load_state_dict(weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:400]
            raise UserError(
                f"The stored weights do not fit {self.name} as it is now. Use the code that trained them, "
                f"or train again. {cause}"
            ) from error


def save_predictor(job: Job, folder: Path) -> None:
    """Save a trained job, which must not be a cross-validation, as a folder that `Predictor` opens."""
    corpus = job.corpus
    folder.mkdir(parents=True)
    copy_from(job.folder / "weights.pt", folder / "weights.pt")
    for name in ("vocabulary.json", "embeddings.npy"):
        shutil.copyfile(corpus.path / name, folder / name)
    write_seen_documents(corpus, folder)
    description = {
        "format": FORMAT,
        **_store_network(job, folder),
        "input": corpus.manifest.get("input"),
        "featurizer": corpus.featurizer,
        "vector_size": job.vector_size,
        "warnings": corpus.warnings,
    }
    write_json(folder / DESCRIPTION, description)


def _store_network(job: Job, folder: Path) -> dict[str, Any]:
    """Store any code of the job's model and of its base, and return the entries that `_build_network` reads."""
    description = {"model": job.model, "config": job.config.values()} | store_job_code(job, folder)
    if job.base:
        description["base"] = _store_network(job.base, folder / "base")
    if job.revisions:
        description["revisions"] = job.revisions
    if members := job.identity.get("members"):
        description["members"] = len(members)
    return description


def _build_network(description: dict[str, Any], lexicon: Lexicon) -> Model[Any]:
    """Return the described network, with untrained weights."""
    if count := description.get("members"):
        return Ensemble([_build_network(description | {"members": 0}, lexicon) for _ in range(count)])
    model_class: type[Model[Any]] = description["model_class"]
    lexicon = replace(
        lexicon,
        base=_build_network(description["base"], lexicon) if "base" in description else None,
        revisions=description.get("revisions", {}),
        first_piece=description.get("first_piece", False),
    )
    return model_class(model_class.config_type.from_values(description["config"], "model."), lexicon)


def _check_decoding_fields(model: str, config_type: type[Config], names: Iterable[str]) -> None:
    options = config_type.options()
    decoding_fields = [name for name, option in options.items() if option.decoding]
    for name in names:
        if name not in decoding_fields:
            fault = "is fixed by training" if name in options else f"is not a field of {model}"
            listed = ", ".join(f"model.{field}" for field in decoding_fields) or "none"
            raise UserError(f"model.{name} {fault}. Only decoding fields can change afterwards; {model} has {listed}.")


def _in_chunks(texts: Iterable[Text | Record]) -> Iterator[list[Record]]:
    """Yield the texts as records, a limited number at a time."""
    if isinstance(texts, str):
        raise UserError("Pass a list of texts, each a string or a list of sentences, rather than one string.")
    if hasattr(texts, "columns") or isinstance(texts, dict):  # iterating would give the names of its columns
        raise UserError("Pass the column of texts, or give the table to cohlab.order, score or evaluate.")
    records = (_as_record(text, number) for number, text in enumerate(texts, 1))
    while chunk := list(islice(records, RECORDS_AT_ONCE)):
        yield chunk


def _as_record(text: Text | Record, number: int) -> Record:
    if isinstance(text, Record):
        return text
    return Record(str(number), divided_at_eos(text) if isinstance(text, str) else list(text), f"text {number}")
