"""Corpora that were prepared by earlier text rules. They stay in use, since runs and studies depend on them.

Each is checked once, when it is next asked for: for leaks, and against what today's rules make of its input.
"""

import logging
from collections.abc import Iterator

from cohlab.models.errors import UserError
from cohlab.platform.corpus.integrity import warnings_file
from cohlab.platform.corpus.leaks import stored_leaks
from cohlab.platform.corpus.prepared import Corpus, map_table
from cohlab.platform.corpus.reading import Source, read_part
from cohlab.platform.corpus.records import SPLITS, Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.stages.blocks import text_hash, usable_sentences
from cohlab.platform.store.storage import write_json

_OUTDATED = "was prepared by an earlier cohlab, and today's rules give other sentences"


def checked(corpus: Corpus, source: Source, reading: ReadConfig) -> Corpus:
    """`corpus`, which was made of `source`, with its warnings."""
    if corpus.is_checked:
        return corpus
    logging.getLogger("cohlab").info("Checking %s, which an earlier cohlab prepared; this is done once", corpus.name)
    warnings = [*source.warnings, *stored_leaks(corpus.path, corpus.name)]
    if difference := _difference(corpus, source, reading):
        warnings.append(
            f"{corpus.name} {_OUTDATED} ({difference}). It is used as it was, so that its runs and studies stay valid. "
            f"To prepare it anew, and train anew on it: cohlab stored remove=corpora/{corpus.path.name}"
        )
    return with_warnings(corpus, warnings)


def with_warnings(corpus: Corpus, warnings: list[str]) -> Corpus:
    """They are kept beside its folder, which is never changed."""
    if not corpus.is_checked:
        write_json(warnings_file(corpus.path), warnings)
    return corpus


def warnings_of(corpus: Corpus) -> list[str]:
    """For a caller that lacks the input: a corpus that was never checked is searched for leaks."""
    return corpus.warnings if corpus.is_checked else stored_leaks(corpus.path, corpus.name)


def is_outdated(corpus: Corpus) -> bool:
    return any(_OUTDATED in each for each in corpus.warnings)


def _difference(corpus: Corpus, source: Source, reading: ReadConfig) -> str | None:
    """The first sign that today's documents are not the stored ones. Only an input with none is read to its end."""
    stored = {text_hash(each): hash(tuple(each)) for each in _stored_documents(corpus)}
    left_out = sum(corpus.manifest["left_out"].values())
    seen: set[bytes] = set()
    others = 0  # texts that are not stored, which `data.limit` or `data.categories` may have left out
    try:
        for where, sentences in _documents_today(source, reading):
            if (text := text_hash(sentences)) in seen:
                continue
            seen.add(text)
            others += text not in stored
            if others > left_out or (text in stored and stored[text] != hash(tuple(sentences))):
                return f"for example at {where}" if text in stored or not left_out else "more documents"
    except UserError as error:
        return f"it is now refused: {error}"
    missing = len(stored.keys() - seen)
    return f"{missing:,} of its documents are not among them" if missing else None


def _stored_documents(corpus: Corpus) -> Iterator[list[str]]:
    for split in SPLITS:
        for block in map_table(corpus.path / f"{split}.text.arrow")["sentences"].chunks:
            yield from block.to_pylist()


def _documents_today(source: Source, reading: ReadConfig) -> Iterator[tuple[str, list[str]]]:
    for part in source.parts:
        for record in read_part(part, reading):
            if isinstance(record, Record) and isinstance(sentences := usable_sentences(record, reading), list):
                yield record.where, sentences
