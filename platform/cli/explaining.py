"""The steps of `explain`, and the tables that it prints."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cohlab.models.errors import UserError
from cohlab.platform.cli.arguments import Arguments
from cohlab.platform.cli.output import Output
from cohlab.platform.cli.prediction import corpus_records, model_run, predictor, records
from cohlab.platform.cli.progress import progress
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.runtime.storage import atomically

if TYPE_CHECKING:
    from cohlab.platform.explanation.study import Findings

SIGNATURE = b'<meta name="generator" content="cohlab explain">'
CUES_SHOWN = 8
PROGRESS_STEP = 25


def run_explanation(arguments: Arguments, output: Output) -> None:
    settings, is_corpus = arguments.settings, bool({"data.source", "split"} & arguments.given)
    if is_corpus and "input" in arguments.given:
        raise UserError("Give input= for texts as they are, or data= and split= for a part of a corpus; not both.")
    target = _writable(settings.out)

    from cohlab.platform.explanation import page, study

    run = model_run(arguments)
    model = predictor(arguments, run)
    if is_corpus:
        source, texts = corpus_records(arguments, run)
    else:
        source, texts = settings.input, records(settings.input, ReadConfig(**arguments.data))
    most = max(settings.documents, settings.context_documents or 0)
    chosen = study.sample(texts, most, is_corpus or arguments.data.get("on_error") == "skip")
    with progress("step") as update:

        def watch(done: int, total: int) -> None:
            if done % PROGRESS_STEP == 0 or done == total:
                update(done, total, "")

        found = study.explain(model, chosen, settings.method, settings.documents, watch)
    # The page is for sharing, so it names no folder, and nothing of a URL that could hold a credential.
    name = "stdin" if source == "-" else "a URL" if "://" in source else Path(source).name
    about = {"model": Path(model.name).name, "run": settings.run, "method": settings.method}
    html = page.render(found, chosen, settings.shown, source=name + f" ({settings.split})" * is_corpus, **about)
    with atomically(target) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")

    _show(output, found)
    for reason, count in chosen.skipped.items():
        output.text(f"Skipped {count:,}: {reason}.")
    part = f", drawn at random from {chosen.eligible:,}" if chosen.eligible > len(found.texts) else ""
    output.text(f"Texts explained: {len(found.texts):,}{part}. Open {target}")
    counts = {"documents": len(found.texts), "drawn_from": chosen.eligible, "skipped": chosen.skipped}
    if output.as_json:
        output.json({"run": settings.run, "page": str(target), "method": settings.method, **counts, **asdict(found)})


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


def _show(output: Output, found: "Findings") -> None:
    from cohlab.platform.explanation.page import interval, signed

    for direction, cues in (found.cues or {}).items():
        rows = [[row["word"], signed(row["effect"]), interval(row["interval"]), row["documents"]] for row in cues]
        if rows:
            title = f"Words that move a sentence {direction}, as a share of the way from first to last"
            output.table(title, ["word", "effect", "95% interval", "texts"], rows[:CUES_SHOWN])
    if found.context:
        header = ["sentences", "texts", "tau", "out of context", "gain", "95% interval", "moved by others"]
        shown = [row | {"gain": signed(row["gain"]), "interval": interval(row["interval"])} for row in found.context]
        output.table("What context adds", header, [list(row.values()) for row in shown])
    if test := found.faithfulness:
        output.table(
            "Places that a sentence moves without a fifth of its words",
            ["sentences", "highest ranked", "random", "difference", "95% interval"],
            [[test["sentences"], test["top"], test["random"], signed(test["difference"]), interval(test["interval"])]],
        )
