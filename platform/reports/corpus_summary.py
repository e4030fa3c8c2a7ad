"""What `prepare` prints: what was read, what was skipped and why, and the lengths."""

from collections import Counter
from collections.abc import Iterator

from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.reports.tables import Block, Section

FILES_SHOWN = 20
LONG = 15  # documents of this many sentences or more share a row
BAR = 30


def corpus_blocks(corpus: Corpus, cached: bool) -> Iterator[Block]:
    facts = corpus.manifest
    files = [[each["file"], each["format"], each["split"], each["records"]] for each in facts["read"]]
    if len(files) > FILES_SHOWN:
        rest = files[FILES_SHOWN:]
        files[FILES_SHOWN:] = [[f"{len(rest):,} more", None, None, sum(each[3] for each in rest)]]
    yield Section("Read", ["file", "format", "split", "records"], files)
    if facts["ignored"]:
        yield (f"Files passed over ({len(facts['ignored']):,}): {', '.join(facts['ignored'][:FILES_SHOWN])}\n")
    reasons = facts["skipped"] | facts["left_out"]
    if reasons:
        rows = [
            [why, count, next(iter(facts["skipped_examples"].get(why, [])), None)] for why, count in reasons.items()
        ]
        yield Section("Skipped", ["reason", "records", "for example"], rows)

    lengths: Counter[int] = Counter()
    for size, count in facts["lengths"].items():
        lengths[min(int(size), LONG)] += count
    rows = [
        [
            f"{size}+" if size == LONG else str(size),
            count,
            ("#" * round(BAR * count / max(lengths.values()))).ljust(BAR, "·"),
        ]
        for size, count in sorted(lengths.items())
    ]
    yield Section("Lengths", ["sentences", "documents", ""], rows)

    yield ("Documents: " + ", ".join(f"{count:,} {split}" for split, count in facts["documents"].items()))
    if (groups := facts.get("groups")) and groups["count"]:
        yield (
            f"Groups: {groups['documents']:,} documents are in {groups['count']:,} groups or sets of near copies "
            f"(the largest has {groups['largest']:,}); each stays in one split and one fold"
        )
    yield (f"Sentences: {facts['sentences']:,}; {facts['truncated']:,} cut to {corpus.featurizer['max_tokens']} tokens")
    tokens, types = facts["coverage"]["tokens"], facts["coverage"]["types"]
    yield (
        f"Vocabulary: {facts['vocabulary']:,} words; vectors cover {tokens:.1%} of train's tokens, {types:.1%} of types"
    )
    yield from (f"Warning: {each}" for each in corpus.warnings)
    yield (f"{'Already prepared' if cached else 'Prepared'}: {corpus.path}")
