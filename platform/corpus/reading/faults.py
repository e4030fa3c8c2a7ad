"""The limits of a record, and what a reader yields in place of a record that it cannot make."""

from dataclasses import dataclass

from cohlab.models.errors import UserError
from cohlab.platform.corpus.records import Record, Skipped

MAX_RECORD_BYTES = 2 * 2**20
MAX_SENTENCES = 1000

# The reasons that other modules tell apart.
NO_TEXT = "no text column"
NO_ABSTRACT = "no abstract"
MISSING_COLUMN = "missing column"


@dataclass(frozen=True, slots=True)
class Fault:
    """A malformed record. `data.on_error` decides whether it stops the command or is counted."""

    reason: str  # the same for every record of its kind
    where: str  # the file, and the line or row
    detail: str  # what is wrong, and what to do

    def error(self, *, skippable: bool = False) -> UserError:
        """Return the error to raise. If `skippable`, it says how to go on without such records."""
        hint = " To skip and count such records, set data.on_error=skip." if skippable else ""
        return UserError(f"{self.where}: {self.reason}. {self.detail}{hint}")


Item = Record | Skipped | Fault  # what a reader yields


def too_large(where: str) -> Fault:
    """Return the fault of a record of more than `MAX_RECORD_BYTES`."""
    return Fault("record too large", where, f"The limit is {MAX_RECORD_BYTES // 2**20} MiB; divide it.")


def too_many_sentences(where: str) -> Fault:
    """Return the fault of a document of more than `MAX_SENTENCES`."""
    return Fault("too many sentences", where, f"The limit is {MAX_SENTENCES} in a document; divide it.")


def not_utf8(where: str) -> Fault:
    """Return the fault of a Parquet or Arrow cell, to which `data.encoding` does not apply."""
    return Fault("wrong encoding", where, "The text is not UTF-8; decode it and save the file again.")


def wrong_encoding(where: str) -> Fault:
    """Return the fault of text whose bytes could not be decoded."""
    detail = "Text is read as UTF-8 unless you name its encoding, such as data.encoding=cp1252 for a file from Windows."
    return Fault("wrong encoding", where, detail)


def text_fault(text: str, where: str) -> Fault | None:
    """Return why `text` cannot be stored, or None if it can. Undecodable bytes arrive here as lone surrogates."""
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        return wrong_encoding(where)
    return too_large(where) if size > MAX_RECORD_BYTES else None


def within_limits(record: Record) -> Record | Fault:
    """Return the record, or its fault if it is too long or holds undecodable bytes."""
    text = record.text
    if isinstance(text, list) and len(text) > MAX_SENTENCES:
        return too_many_sentences(record.where)
    whole_text = text if isinstance(text, str) else "".join(text)
    labels = record.id + "".join(record.categories)
    return text_fault(whole_text, record.where) or text_fault(labels, record.where) or record
