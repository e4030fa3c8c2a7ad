"""Find a stored corpus by its fingerprint, and read its documents back as records, without its input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cohlab.platform.corpus import shared_storage
from cohlab.platform.corpus.cache import ensure
from cohlab.platform.corpus.integrity import corpus_flaws
from cohlab.platform.corpus.leaks import check_prepared
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import Judgement, Record, Split
from cohlab.platform.store.storage import home, storage
from cohlab.platform.store.usage import use


def find_corpus(fingerprint: str) -> Corpus | None:
    """Return this machine's copy if it has a whole one, else one fetched from the shared storage, else None."""
    corpora = home() / "corpora"
    copies = [folder for folder in corpora.glob("[!.]*") if folder.name.endswith(f"-{fingerprint}")]
    for folder in copies:
        if not corpus_flaws(folder):
            use(folder)
            return Corpus(folder)
    if storage() == home():
        return None
    shared = shared_storage.find(fingerprint, storage())
    if not shared or corpus_flaws(shared):
        return None
    folder = copies[0] if copies else corpora / shared.name
    ensure(folder, partial(shared_storage.fetch, shared))
    return Corpus(folder)


def prepared_records(corpus: Corpus, *splits: Split) -> Iterator[Record]:
    """Yield the documents of these splits, as records in sentences."""
    for split in splits:
        for batch in corpus.text(split).to_batches():
            for row in batch.to_pylist():
                yield stored_record(row, f"{corpus.name}, {split} document {row['id']}")


def stored_record(row: dict[str, Any], where: str) -> Record:
    """Return the record for a row with the columns of `TEXT_SCHEMA`."""
    return Record(
        row["id"],
        row["sentences"],
        where,
        tuple(row["categories"]),
        row["permutations"],
        group=row["group"],
        judgement=row["judgement"] and Judgement(**row["judgement"]),
    )


def warnings_of(corpus: Corpus) -> list[str]:
    """Return the corpus's warnings. If it has never been searched for leaks, it is searched now."""
    if corpus.manifest["warnings"] is None:
        return check_prepared(corpus.path, corpus.name, keep=True)
    return corpus.warnings
