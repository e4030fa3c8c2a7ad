"""JSON Lines, which is cut at line ends so that a large file is read in parallel."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item
from cohlab.platform.corpus.reading.fields import make_record
from cohlab.platform.corpus.reading.files import File, open_content, open_stored, remembered
from cohlab.platform.corpus.reading.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Part, Span

# Decimals keep their digits: the id 1501.00010 is not 1501.0001. Not strict: a string may hold a tab.
DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
UNDECODABLE = (ValueError, ArithmeticError, RecursionError)

_BEFORE_BLANK_LINE = re.compile(rb"\n(?=[ \t]*\n)")


def malformed(error: Exception, where: str) -> Fault:
    if isinstance(error, json.JSONDecodeError):
        return Fault("malformed JSON", where, f"{error.msg.removesuffix(' at')} at column {error.colno}.")
    return Fault("malformed JSON", where, "It is nested too deeply, or a number is too long.")


def _scan(file: File, part_bytes: int) -> list[list[int]]:
    """Each part's first and last byte, its lines and its records."""
    parts = []
    with open_stored(file) as stream:
        while (start := stream.tell()) < file.size and (chunk := stream.read(part_bytes)):
            chunk += (rest := stream.readline(MAX_RECORD_BYTES))
            while rest and not rest.endswith(b"\n"):  # a line past the limit: only its end matters
                rest = stream.readline(MAX_RECORD_BYTES)
                chunk += b"\n" * rest.endswith(b"\n")
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            lines = chunk.count(b"\n")
            blank = len(_BEFORE_BLANK_LINE.findall(chunk)) + bool(
                re.match(rb"(\xef\xbb\xbf)?[ \t]*\n", chunk)
            )
            parts.append([start, stream.tell(), lines, lines - blank])
    return parts


def cut_json_lines(file: File, part_bytes: int) -> list[tuple[Span, int]]:
    cuts, lines_before, records_before = [], 0, 0
    for start, stop, lines, records in remembered(
        f"cuts {part_bytes}", file, lambda: _scan(file, part_bytes)
    ):
        cuts.append((Span(start, stop, lines_before, records_before), stop - start))
        lines_before += lines
        records_before += records
    return cuts


def read_json_lines(part: Part, text_field: str | None) -> Iterator[Item]:
    span, number = part.span, 0
    with open_content(part.file, span.start, span.stop) as stream:
        for line_number, line in numbered_lines(stream, part.file, span.lines_before):
            if isinstance(line, str) and not line.strip(" \t\n"):
                continue
            number += 1
            if isinstance(line, Fault):
                yield line
                continue
            where = part.file.at(line_number)
            try:
                row = DECODER.decode(line.rstrip())
            except UNDECODABLE as error:
                yield malformed(error, where)
            else:
                yield make_record(row, text_field, where, part.default_id(number))
