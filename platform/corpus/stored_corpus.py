"""The documents that a run was trained and scored on, from its prepared corpus rather than from its input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cohlab.platform.corpus import shared_storage
from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.integrity import corpus_flaws
from cohlab.platform.corpus.prepared import Corpus, map_table
from cohlab.platform.corpus.records import Record, Split
from cohlab.platform.store.storage import home, storage
from cohlab.platform.store.usage import use


def prepared_corpus(fingerprint: str) -> Corpus | None:
    """This machine's copy if it has a whole one, or else one fetched from the shared storage."""
    for folder in (home() / "corpora").glob("[!.]*"):
        if folder.name.endswith(f"-{fingerprint}") and not corpus_flaws(folder):
            use(folder)
            return Corpus(folder)
    root, corpora = storage(), home() / "corpora"
    if (
        root != home()
        and (shared := shared_storage.find(corpora / f"-{fingerprint}", root))
        and not corpus_flaws(shared)
    ):
        folder = next(corpora.glob(f"[!.]*-{fingerprint}"), corpora / shared.name)
        ensure(folder, partial(shared_storage.fetch, shared))
        return Corpus(folder)
    return None


def prepared_records(corpus: Corpus, *splits: Split) -> Iterator[Record]:
    for split in splits:
        for batch in map_table(corpus.path / f"{split}.text.arrow").to_batches():
            for row in batch.to_pylist():
                yield stored_record(row, f"{corpus.name}, {split} document {row['id']}")


def stored_record(row: dict[str, Any], where: str) -> Record:
    """The record of a row of stored text. The corpora of earlier releases have no groups."""
    categories = tuple(row["categories"])
    return Record(row["id"], row["sentences"], where, categories, row["permutations"], group=row.get("group"))


def warnings_of(corpus: Corpus) -> list[str]:
    """The corpus's warnings. One that an earlier release never searched for leaks is searched now."""
    from cohlab.platform.corpus.leaks import stored_leaks

    return corpus.warnings if corpus.is_checked else stored_leaks(corpus.path, corpus.name)
