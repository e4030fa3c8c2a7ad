"""A file's bytes as text: its start, or its numbered lines, none held in memory past the limit of a record."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, text_fault, too_large
from cohlab.platform.corpus.reading.files import File, open_content

HEAD_CHARACTERS = 2**16


def named_encoding(name: str | None) -> str | None:
    """Return Python's name for the encoding of `data.encoding`, or None for UTF-8."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name or "utf-8")  # `codecs` alone would accept base64
    except (LookupError, ValueError):
        raise UserError(f"data.encoding={name} is not a known encoding. Some are cp1252, latin-1 and utf-16.") from None
    encoding = codecs.lookup(name or "utf-8").name
    return None if encoding in ("utf-8", "utf-8-sig") else encoding


@contextmanager
def decoded(stream: BinaryIO, file: File) -> Iterator[TextIO]:
    """Open a stream as text. Bad bytes are kept, as surrogates, so that `text_fault` can report their record."""
    try:
        with io.TextIOWrapper(stream, encoding=file.encoding or "utf-8-sig", errors="surrogateescape") as text:
            yield text
    except UnicodeError as error:  # in UTF-16 and the like, bad bytes cannot be kept
        raise UserError(f"{file.name} is not {file.encoding} ({error}). Check data.encoding=.") from None


def head_text(file: File) -> str:
    """Return the start of a file's text, from which its format is told."""
    with open_content(file) as stream, decoded(stream, file) as text:
        return text.read(HEAD_CHARACTERS)


def numbered_lines(stream: BinaryIO, file: File, before: int = 0) -> Iterator[tuple[int, str | Fault]]:
    with decoded(stream, file) as text:
        number = before
        while line := text.readline(MAX_RECORD_BYTES + 1):
            number += 1
            if len(line) > MAX_RECORD_BYTES:
                yield number, too_large(file.at(number))
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_RECORD_BYTES)
            else:
                # Files that were joined with `cat` keep their byte-order marks.
                yield number, text_fault(line, file.at(number)) or line.removeprefix("\ufeff")
