"""A file's bytes as text: its head, its lines, and runs of lines. No more than a record's limit is held in memory."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import BinaryIO, TextIO

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, MAX_SENTENCES, Fault, text_fault, too_large
from cohlab.platform.corpus.reading.inputs.files import File, open_content

HEAD_CHARACTERS = 2**16
MAX_BLANK_LINES = 2**20  # that are passed over; a spreadsheet has no more rows
_BLANK_LINES_YIELDED = 25  # of a run; more than may stand above a table's header

NumberedLine = tuple[int, str | Fault]


def named_encoding(name: str | None) -> str | None:
    """Return Python's name for the encoding of `data.encoding`, or None for UTF-8."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name or "utf-8")  # `codecs` alone would accept base64
    except (LookupError, ValueError):
        raise UserError(f"data.encoding={name} is not a known encoding. Some are cp1252, latin-1 and utf-16.") from None
    encoding = codecs.lookup(name or "utf-8").name
    return None if encoding in ("utf-8", "utf-8-sig") else encoding


@contextmanager
def open_text(stream: BinaryIO, file: File) -> Iterator[TextIO]:
    """Open a stream as text. Bad bytes are kept, as surrogates, so that `text_fault` can report their record."""
    try:
        with io.TextIOWrapper(stream, encoding=file.encoding or "utf-8-sig", errors="surrogateescape") as text:
            yield text
    except UnicodeError as error:  # in UTF-16 and the like, bad bytes cannot be kept
        raise UserError(f"{file.name} is not {file.encoding} ({error}). Check data.encoding=.") from None


def head_text(file: File) -> str:
    """Return the start of a file's text, from which its format is told."""
    with open_content(file) as stream, open_text(stream, file) as text:
        return text.read(HEAD_CHARACTERS)


def numbered_lines(stream: BinaryIO, file: File, lines_before: int = 0) -> Iterator[NumberedLine]:
    """Yield each line with its number. A line that is too long or cannot be decoded is yielded as a `Fault`.

    A long run of blank lines means no more than its start does, so the rest is passed over.
    """
    with open_text(stream, file) as text:
        number = lines_before
        blanks_in_a_row = passed_over = 0
        while line := text.readline(MAX_RECORD_BYTES + 1):
            number += 1
            blanks_in_a_row = blanks_in_a_row + 1 if line.isspace() else 0
            if blanks_in_a_row > _BLANK_LINES_YIELDED and line.endswith("\n"):
                passed_over += 1
                if passed_over > MAX_BLANK_LINES:
                    raise UserError(f"{file.at(number)}: over {MAX_BLANK_LINES:,} lines are blank. Remove them.")
            elif len(line) > MAX_RECORD_BYTES:
                yield number, too_large(file.at(number))
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_RECORD_BYTES)
            else:
                # Files that were joined with `cat` keep their byte-order marks.
                yield number, text_fault(line, file.at(number)) or line.removeprefix("\ufeff")


def is_filled(numbered: NumberedLine) -> bool:
    """Tell whether a line is not blank. A faulty line counts as filled."""
    _, line = numbered
    return isinstance(line, Fault) or bool(line.strip())


def read_line_blocks(file: File, most_lines: int) -> Iterator[tuple[str, list[str]] | Fault]:
    """Yield each run of stripped lines between blank ones, with its place. A faulty run is yielded as its fault."""
    with open_content(file) as stream:
        for filled, lines in groupby(numbered_lines(stream, file), is_filled):
            if filled:
                yield _block(lines, file, most_lines)


def _block(lines: Iterable[NumberedLine], file: File, most_lines: int) -> tuple[str, list[str]] | Fault:
    block: list[str] = []
    where = ""
    size = 0
    for number, line in lines:
        if isinstance(line, Fault):
            return line
        where = where or file.at(number)
        block.append(line.strip())
        size += len(line)
        if size > MAX_RECORD_BYTES:
            return too_large(where)
        if len(block) > most_lines:
            detail = f"The limit is {MAX_SENTENCES} in a document; put blank lines between documents."
            return Fault("too many sentences", where, detail)
    return where, block


def read_entries(file: File, start: re.Pattern[str]) -> Iterator[tuple[int, list[str]] | Fault]:
    """Yield the lines from each that matches `start` up to the next, with the number of the first."""
    first_number = 0
    size = 0
    lines: list[str] = []  # empty before the first entry, and in the rest of a faulty one
    with open_content(file) as stream:
        for number, line in numbered_lines(stream, file):
            if isinstance(line, Fault):
                yield line
                lines = []
            elif start.match(line):
                if lines:
                    yield first_number, lines
                first_number = number
                size = len(line)
                lines = [line]
            elif lines:
                lines.append(line)
                size += len(line)
                if size > MAX_RECORD_BYTES:
                    yield too_large(file.at(first_number))
                    lines = []
    if lines:
        yield first_number, lines
