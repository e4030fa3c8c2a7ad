"""What `prepare` prints: what was read, what was skipped and why, and the lengths."""

from collections import Counter

from cohlab.platform.cli.output import Output
from cohlab.platform.corpus.store import Corpus

FILES_SHOWN = 20
LONG = 15  # documents of this many sentences or more share a row
BAR = 30


def show_corpus(output: Output, corpus: Corpus, cached: bool) -> None:
    facts = corpus.manifest
    files = [[each["file"], each["format"], each["split"], each["records"]] for each in facts["read"]]
    if len(files) > FILES_SHOWN:
        rest = files[FILES_SHOWN:]
        files[FILES_SHOWN:] = [[f"{len(rest):,} more", None, None, sum(each[3] for each in rest)]]
    output.table("Read", ["file", "format", "split", "records"], files)
    if facts["ignored"]:
        output.text(f"Files passed over ({len(facts['ignored']):,}): {', '.join(facts['ignored'][:FILES_SHOWN])}\n")
    reasons = facts["skipped"] | facts["left_out"]
    if reasons:
        rows = [
            [why, count, next(iter(facts["skipped_examples"].get(why, [])), None)] for why, count in reasons.items()
        ]
        output.table("Skipped", ["reason", "records", "for example"], rows)

    lengths: Counter[int] = Counter()
    for size, count in facts["lengths"].items():
        lengths[min(int(size), LONG)] += count
    rows = [
        [
            f"{size}{'+' * (size == LONG)}",
            count,
            ("#" * round(BAR * count / max(lengths.values()))).ljust(BAR, "·"),
        ]
        for size, count in sorted(lengths.items())
    ]
    output.table("Lengths", ["sentences", "documents", ""], rows)

    output.text("Documents: " + ", ".join(f"{count:,} {split}" for split, count in facts["documents"].items()))
    output.text(
        f"Sentences: {facts['sentences']:,}; {facts['truncated']:,} cut to {corpus.featurizer['max_tokens']} tokens"
    )
    tokens, types = facts["coverage"]["tokens"], facts["coverage"]["types"]
    output.text(
        f"Vocabulary: {facts['vocabulary']:,} words; vectors cover {tokens:.1%} of train's tokens, {types:.1%} of types"
    )
    output.text(f"{'Already prepared' if cached else 'Prepared'}: {corpus.path}")
