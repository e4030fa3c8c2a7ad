"""The `prepare` command."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.config.command_settings import PrepareSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.execution import preparing
from cohlab.platform.reports.corpus_summary import corpus_blocks
from cohlab.platform.reports.results import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class PrepareResult(Result):
    """What `prepare` returns: the corpus's manifest. Its frame has a row for each file that was read."""

    format: int
    name: str
    fingerprint: str
    input: str | None = None  # a hash of the files' content, and of how they were read
    judgements: str | None = None  # "ratings" or "pairs", if people have judged the texts
    train_from: str | None = None  # the corpus of `data.train=`
    featurizer: dict[str, Any]
    documents: dict[str, int]
    groups: dict[str, int] | None = None  # of near copies, or from `group=`: count, documents, largest
    sentences: int
    skipped: dict[str, int]
    skipped_examples: dict[str, list[str]]
    left_out: dict[str, int]
    read: list[dict[str, Any]]
    ignored: list[str]
    lengths: dict[str, int]
    truncated: int
    vocabulary: int
    coverage: dict[str, float]
    warnings: list[str]
    cached: bool
    path: str


def prepare(request: Request[PrepareSettings]) -> PrepareResult:
    """Split, tokenize and embed a corpus unless that is stored, and describe it."""
    target = _export_folder(request.settings.to) if request.settings.to else None
    prepared = preparing.prepare(DataConfig(**request.data))
    corpus = prepared.corpus
    manifest: dict[str, Any] = corpus.manifest | {"warnings": corpus.warnings}
    blocks = list(corpus_blocks(corpus, prepared.cached))
    if target:
        from cohlab.platform.evaluation.exported_corpus import export_corpus  # PyTorch is slow to import

        export_corpus(corpus, target)
        blocks.append(f"Wrote {target}: train another tool on splits/, and give it to_order.jsonl or to_score.jsonl.")
    return PrepareResult(
        **manifest, cached=prepared.cached, path=str(corpus.path), blocks=blocks, records=manifest["read"]
    )


def _export_folder(typed: str) -> Path:
    folder = Path(os.path.expanduser(typed)).resolve()
    if folder == Path.cwd() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise UserError(f"{folder} exists, and nothing is overwritten. Give to= a new folder.")
    return folder
