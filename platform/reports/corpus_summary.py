"""What `prepare` prints: what was read, what was skipped and why, and the lengths."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.reports.tables import Block, Section

FILES_SHOWN = 20
LONG = 15  # documents of this many sentences or more share a row
BAR_WIDTH = 30  # characters


def corpus_blocks(corpus: Corpus, cached: bool) -> Iterator[Block]:
    """Yield the tables and lines that describe a prepared corpus. It is `cached` if it was prepared before."""
    manifest = corpus.manifest
    yield _files_read(manifest)
    if manifest["ignored"]:
        yield f"Files passed over ({len(manifest['ignored']):,}): {', '.join(manifest['ignored'][:FILES_SHOWN])}\n"
    if manifest["skipped"] or manifest["left_out"]:
        yield _skipped(manifest)
    yield _lengths(manifest)

    yield "Documents: " + ", ".join(f"{count:,} {split}" for split, count in manifest["documents"].items())
    if corpus.trains_on_other_texts:
        yield f"Train, and all other figures here, are of {manifest['train_from']}. Dev and test are of {corpus.name}"
    if corpus.judgements:
        yield f"Judged by: {corpus.judgements}"
    groups = manifest.get("groups")
    if groups and groups["count"]:
        yield (
            f"Groups: {groups['documents']:,} documents are in {groups['count']:,} groups or sets of near copies "
            f"(the largest has {groups['largest']:,}); each stays in one split and one fold"
        )
    max_tokens = corpus.featurizer["max_tokens"]
    yield f"Sentences: {manifest['sentences']:,}; {manifest['truncated']:,} cut to {max_tokens} tokens"
    coverage = manifest["coverage"]
    yield (
        f"Vocabulary: {manifest['vocabulary']:,} words; "
        f"vectors cover {coverage['tokens']:.1%} of train's tokens, {coverage['types']:.1%} of types"
    )
    for warning in corpus.warnings:
        yield f"Warning: {warning}"
    yield f"{'Already prepared' if cached else 'Prepared'}: {corpus.path}"


def _files_read(manifest: Mapping[str, Any]) -> Section:
    header = ["file", "format", "split", "records"]
    rows = [[file[column] for column in header] for file in manifest["read"][:FILES_SHOWN]]
    other_files = manifest["read"][FILES_SHOWN:]
    if other_files:
        rows.append([f"{len(other_files):,} more", None, None, sum(file["records"] for file in other_files)])
    return Section("Read", header, rows)


def _skipped(manifest: Mapping[str, Any]) -> Section:
    rows = []
    for reason, count in (manifest["skipped"] | manifest["left_out"]).items():
        examples = manifest["skipped_examples"].get(reason)
        rows.append([reason, count, examples[0] if examples else None])
    return Section("Skipped", ["reason", "records", "for example"], rows)


def _lengths(manifest: Mapping[str, Any]) -> Section:
    """Return a histogram of the documents' numbers of sentences."""
    counts: Counter[int] = Counter()
    for size, count in manifest["lengths"].items():
        counts[min(int(size), LONG)] += count
    rows = []
    for size, count in sorted(counts.items()):
        bar = "#" * round(BAR_WIDTH * count / max(counts.values()))
        rows.append([f"{size}+" if size == LONG else str(size), count, bar.ljust(BAR_WIDTH, "·")])
    return Section("Lengths", ["sentences", "documents", ""], rows)
