"""The `prepare` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.models.config import Config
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


def prepare(request: Request[Config]) -> PrepareResult:
    """Split, tokenize and embed a corpus unless that is stored, and describe it."""
    prepared = preparing.prepare(DataConfig(**request.data))
    corpus = prepared.corpus
    manifest: dict[str, Any] = corpus.manifest | {"warnings": corpus.warnings}
    blocks = list(corpus_blocks(corpus, prepared.cached))
    return PrepareResult(
        **manifest, cached=prepared.cached, path=str(corpus.path), blocks=blocks, records=manifest["read"]
    )
