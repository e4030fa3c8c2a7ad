"""The `explain` command."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import ExplainSettings
from cohlab.platform.config.progress import Update
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import seen_before
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.explanation import model_explanation, page
from cohlab.platform.explanation.aggregates import FEWEST_TEXTS
from cohlab.platform.explanation.page import interval, signed
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.outside_drafts import atomically_outside
from cohlab.platform.trained.dataset import Dataset
from cohlab.platform.trained.held_out_documents import HeldOutDocuments
from cohlab.platform.trained.texts import read_texts
from cohlab.platform.trained.trained_model import TrainedModel

PAGE_SIGNATURE = b'<meta name="generator" content="cohlab explain">'
CUES_SHOWN = 8
PROGRESS_STEP = 25


@dataclass(frozen=True, kw_only=True, repr=False)
class ExplainResult(Result):
    """What `explain` returns. Its frame has a row for each word, or with `method=transitions` each sentence."""

    run: str | None
    page: str
    method: str
    scored: str  # in words, such as "the dev split of nips"
    documents: int
    drawn_from: int
    skipped: dict[str, int]
    faithfulness: dict[str, Any] | None
    cues: dict[str, list[dict[str, Any]]] | None
    context: list[dict[str, Any]] | None
    texts: list[dict[str, Any]]
    transitions: list[dict[str, Any]]  # each text as written: `id`, and `sentences` with `text`, `fit` and `weak`
    warnings: list[str]


@dataclass(frozen=True)
class _Texts:
    """The texts to explain, and where they are from."""

    sample: model_explanation.Sample
    name_on_page: str
    description: str  # such as "the dev split of nips"
    warnings: list[str]


def explain(request: Request[ExplainSettings]) -> ExplainResult:
    """Show what a trained model relies on, in an HTML page."""
    settings = request.settings
    names_a_corpus = bool({"data.source", "split"} & request.given)
    if names_a_corpus and "input" in request.given:
        raise UserError("Give input= for texts as they are, or data= and split= for a part of a corpus; not both.")
    target = _checked_target(settings.out)

    model = TrainedModel.load(request)
    method = settings.method or model_explanation.default_analysis(model.predictor)
    draw_texts = _sample_corpus if names_a_corpus else _sample_input
    texts = draw_texts(request, model, method)
    with request.progress("step") as update:
        watch = partial(_show_progress, update)
        explanation = model_explanation.explain(model.predictor, texts.sample, method, settings.documents, watch)

    html = page.render(
        explanation,
        texts.sample,
        settings.shown,
        source=texts.name_on_page,
        warnings=texts.warnings,
        model=Path(model.predictor.name).name,
        run=settings.run,
        method=method,
    )
    with atomically_outside(target) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")  # a file's name need not be Unicode
    return _result(settings, method, explanation, texts, target)


def _checked_target(out: str) -> Path:
    """Return the page's path, if it can be written. Only an empty file or an earlier such page is replaced."""
    target = Path(out).expanduser().resolve()
    if target.exists():
        if not target.is_file():
            raise UserError(f"out={out} is not a plain file. Name the page, such as out=explain.html.")
        with target.open("rb") as file:
            start = file.read(200)
        if start and PAGE_SIGNATURE not in start:
            raise UserError(f"{target} exists and is not a page of `explain`. Remove it, or set another out=.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {target}: {folder} is not a folder that you can write to. Set another out=.")
    return target


def _sample_corpus(request: Request[ExplainSettings], model: TrainedModel, method: str) -> _Texts:
    """Draw from the documents of `data=` and `split=` that the model has not seen."""
    dataset = Dataset.of(request.data, [model])
    held_out = HeldOutDocuments.for_model(dataset.select(request.settings.split), model, request)
    size, any_length = _sample_size(request.settings), method == "transitions"
    sample = model_explanation.sample(held_out.documents, size, skip_long=True, any_length=any_length)
    sample = replace(sample, skipped=dict(Counter(held_out.skipped) + Counter(sample.skipped)))
    name = f"{_shareable_name(dataset.source)} ({held_out.split})"
    return _Texts(sample, name, held_out.description, held_out.warnings)


def _sample_input(request: Request[ExplainSettings], model: TrainedModel, method: str) -> _Texts:
    """Draw from all the texts of `input=`, and note those that the model was trained on."""
    reading = ReadConfig.within(request.data)
    records = read_texts(request.settings.input, reading)
    if model.removal:
        records = map(model.removal.clean, records)
    size, any_length = _sample_size(request.settings), method == "transitions"
    sample = model_explanation.sample(records, size, skip_long=reading.on_error == "skip", any_length=any_length)

    trained_on = model.trained_on()
    if trained_on is not None:
        is_seen = seen_before([sentences for _, sentences in sample.texts], trained_on)
        sample = replace(sample, seen=frozenset(is_seen.nonzero()[0].tolist()))
    warnings = model.corpus_warnings()
    if sample.seen and method != "transitions" and len(sample.texts) >= FEWEST_TEXTS:
        warnings.append(
            f"The model was trained on {len(sample.seen):,} of these {len(sample.texts):,} texts. "
            "They are explained, but left out of what context adds, whose tau they would flatter."
        )
    name = _shareable_name(request.settings.input)
    return _Texts(sample, name, f"all of {name}", warnings)


def _sample_size(settings: ExplainSettings) -> int:
    return max(settings.documents, settings.context_documents or 0)


def _shareable_name(source: str) -> str:
    """Name the input for the page, which is for sharing: no folder, and nothing of a URL, which may hold a secret."""
    if source == "-":
        return "stdin"
    return "a URL" if "://" in source else Path(source).name


def _show_progress(update: Update, done: int, total: int) -> None:
    if done % PROGRESS_STEP == 0 or done == total:
        update(done, total, "")


def _result(
    settings: ExplainSettings, method: str, explanation: model_explanation.ModelExplanation, texts: _Texts, target: Path
) -> ExplainResult:
    sample, count = texts.sample, len(explanation.transitions)
    drawn = f", drawn at random from {sample.eligible:,}" if sample.eligible > count else ""
    blocks: list[Block] = [
        *_tables(explanation),
        _weak_transitions_in_words(explanation, method),
        *(f"Skipped {number:,}: {reason}." for reason, number in sample.skipped.items()),
        *(f"Warning: {warning}" for warning in texts.warnings),
        f"Texts explained: {count:,}{drawn}, of {texts.description}. Open {shlex.quote(str(target))}",
    ]
    return ExplainResult(
        **asdict(explanation),
        run=settings.run,
        page=str(target),
        method=method,
        scored=texts.description,
        documents=count,
        drawn_from=sample.eligible,
        skipped=sample.skipped,
        warnings=texts.warnings,
        blocks=blocks,
        records=_sentence_rows(explanation) if method == "transitions" else _word_rows(explanation),
    )


def _word_rows(explanation: model_explanation.ModelExplanation) -> list[dict[str, Any]]:
    rows = []
    for text in explanation.texts:
        for index, sentence in enumerate(text.sentences):
            rows += [{"id": text.id, "sentence": index, **asdict(word)} for word in sentence.words]
    return rows


def _sentence_rows(explanation: model_explanation.ModelExplanation) -> list[dict[str, Any]]:
    rows = []
    for text in explanation.transitions:
        for index, sentence in enumerate(text.sentences):
            rows.append({"id": text.id, "sentence": index, **asdict(sentence)})
    return rows


def _weak_transitions_in_words(explanation: model_explanation.ModelExplanation, method: str) -> str:
    marks = [row["weak"] for row in _sentence_rows(explanation) if row["fit"] is not None]
    summary = f"Transitions marked as the weakest: {sum(marks):,} of {len(marks):,}."
    if method == "transitions":
        summary += " Words were not weighed; method=occlusion does that, and reads each text hundreds of times."
    return summary


def _tables(explanation: model_explanation.ModelExplanation) -> Iterator[Section]:
    for direction, cues in (explanation.cues or {}).items():
        rows = [[cue["word"], signed(cue["effect"]), interval(cue["interval"]), cue["documents"]] for cue in cues]
        if rows:
            title = f"Words that move a sentence {direction}, as a share of the way from first to last"
            yield Section(title, ["word", "effect", "95% interval", "texts"], rows[:CUES_SHOWN])
    if explanation.context:
        header = ["sentences", "texts", "tau", "out of context", "gain", "95% interval", "moved by others"]
        rows = []
        for row in explanation.context:
            formatted = row | {"gain": signed(row["gain"]), "interval": interval(row["interval"])}
            rows.append(list(formatted.values()))
        yield Section("What context adds", header, rows)
    if test := explanation.faithfulness:
        yield Section(
            "Places that a sentence moves without a fifth of its words",
            ["sentences", "highest ranked", "random", "difference", "95% interval"],
            [[test["sentences"], test["top"], test["random"], signed(test["difference"]), interval(test["interval"])]],
        )
