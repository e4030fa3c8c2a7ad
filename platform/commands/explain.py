"""The `explain` command."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import ExplainSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.document_hashes import seen_before
from cohlab.platform.explanation import page, study
from cohlab.platform.explanation.corpus import FEWEST_TEXTS
from cohlab.platform.explanation.page import interval, signed
from cohlab.platform.reports.results import Result
from cohlab.platform.reports.tables import Block, Section
from cohlab.platform.store.storage import atomically
from cohlab.platform.tracking.saved_models import ModelRun
from cohlab.platform.trained.choosing import Input, choose
from cohlab.platform.trained.held_out import Policy, held_out
from cohlab.platform.trained.origins import trained_on
from cohlab.platform.trained.using import input_records, open_model, training_warnings

SIGNATURE = b'<meta name="generator" content="cohlab explain">'
CUES_SHOWN = 8
PROGRESS_STEP = 25


@dataclass(frozen=True, kw_only=True, repr=False)
class ExplainResult(Result):
    """The rows are the words of the texts, with their effects."""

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
    warnings: list[str]


def explain(request: Request[ExplainSettings]) -> ExplainResult:
    settings, is_corpus = request.settings, bool({"data.source", "split"} & request.given)
    if is_corpus and "input" in request.given:
        raise UserError("Give input= for texts as they are, or data= and split= for a part of a corpus; not both.")
    target = _writable(settings.out)
    run, model = open_model(request)
    warnings = list(training_warnings(run, model))
    most = max(settings.documents, settings.context_documents or 0)
    if is_corpus:
        data = Input.of(request.data, [run])
        choice = choose(data, settings.split)
        held = held_out(data, choice, [("The model", run)], Policy.of(request, choice.part))
        chosen = study.sample(held.documents, most, skip_long=True)
        chosen = replace(chosen, skipped=dict(Counter(held.skipped) + Counter(chosen.skipped)))
        name, scored = f"{_shareable(data.source)} ({held.part})", held.description
        warnings += held.warnings
    else:
        removal, skips_long = model.featurizer.removal, request.data.get("on_error") == "skip"
        texts = map(removal.clean, input_records(request)) if removal else input_records(request)
        chosen = _noting_seen(study.sample(texts, most, skips_long), run)
        if chosen.seen and len(chosen.texts) >= FEWEST_TEXTS:
            warnings.append(
                f"The model was trained on {len(chosen.seen):,} of these {len(chosen.texts):,} texts. "
                "They are explained, but left out of what context adds, whose tau they would flatter."
            )
        name = _shareable(settings.input)
        scored = f"all of {name}"
    with request.progress("step") as update:

        def watch(done: int, total: int) -> None:
            if done % PROGRESS_STEP == 0 or done == total:
                update(done, total, "")

        found = study.explain(model, chosen, settings.method, settings.documents, watch)
    about = {"model": Path(model.name).name, "run": settings.run, "method": settings.method}
    html = page.render(found, chosen, settings.shown, source=name, warnings=warnings, **about)
    with atomically(target) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")

    part = f", drawn at random from {chosen.eligible:,}" if chosen.eligible > len(found.texts) else ""
    blocks: list[Block] = [*_sections(found), *(f"Skipped {count:,}: {why}." for why, count in chosen.skipped.items())]
    blocks += [f"Warning: {each}" for each in warnings]
    blocks.append(f"Texts explained: {len(found.texts):,}{part}, of {scored}. Open {shlex.quote(str(target))}")
    words = [
        {"id": text.id, "sentence": index, **asdict(word)}
        for text in found.texts
        for index, sentence in enumerate(text.sentences)
        for word in sentence.words
    ]
    keys: dict[str, Any] = asdict(found) | {
        "documents": len(found.texts),
        "scored": scored,
        "drawn_from": chosen.eligible,
        "skipped": chosen.skipped,
        "warnings": warnings,
    }
    return ExplainResult(
        **keys, run=settings.run, page=str(target), method=settings.method, blocks=blocks, records=words
    )


def _noting_seen(chosen: study.Sample, run: ModelRun) -> study.Sample:
    """Mark the texts that the model is known to have been trained on."""
    if (marks := trained_on(run)) is None:
        return chosen
    seen = seen_before([sentences for _, sentences in chosen.texts], marks)
    return replace(chosen, seen=frozenset(seen.nonzero()[0].tolist()))


def _shareable(source: str) -> str:
    """Name the input for the page, which is for sharing: no folder, and nothing of a URL, which may hold a secret."""
    if source == "-":
        return "stdin"
    return "a URL" if "://" in source else Path(source).name


def _writable(name: str) -> Path:
    """Checked before the work. Only an empty file or an earlier page of this command is replaced."""
    target = Path(name).expanduser().resolve()
    if target.exists():
        if not target.is_file():
            raise UserError(f"out={name} is not a plain file. Name the page, such as out=explain.html.")
        with target.open("rb") as file:
            if (start := file.read(200)) and SIGNATURE not in start:
                raise UserError(f"{target} exists and is not a page of `explain`. Remove it, or set another out=.")
    folder = next(each for each in target.parents if each.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {target}: {folder} is not a folder that you can write to. Set another out=.")
    return target


def _sections(found: study.ModelExplanation) -> Iterator[Section]:
    for direction, cues in (found.cues or {}).items():
        rows = [[row["word"], signed(row["effect"]), interval(row["interval"]), row["documents"]] for row in cues]
        if rows:
            title = f"Words that move a sentence {direction}, as a share of the way from first to last"
            yield Section(title, ["word", "effect", "95% interval", "texts"], rows[:CUES_SHOWN])
    if found.context:
        header = ["sentences", "texts", "tau", "out of context", "gain", "95% interval", "moved by others"]
        shown = [row | {"gain": signed(row["gain"]), "interval": interval(row["interval"])} for row in found.context]
        yield Section("What context adds", header, [list(row.values()) for row in shown])
    if test := found.faithfulness:
        yield Section(
            "Places that a sentence moves without a fifth of its words",
            ["sentences", "highest ranked", "random", "difference", "95% interval"],
            [[test["sentences"], test["top"], test["random"], signed(test["difference"]), interval(test["interval"])]],
        )
