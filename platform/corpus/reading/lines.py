"""Numbered lines of UTF-8 text, none of them held in memory past the limit of a record."""

import io
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, text_fault, too_large
from cohlab.platform.corpus.reading.files import File


def decoded(stream: BinaryIO) -> TextIO:
    """Bad bytes are kept, as surrogates, so that `text_fault` can report the record that holds them."""
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")


def numbered_lines(stream: BinaryIO, file: File, before: int = 0) -> Iterator[tuple[int, str | Fault]]:
    with decoded(stream) as text:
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
