"""Read JSON Lines. A large file is cut at line ends, so that it is read in parallel."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from cohlab.platform.corpus.reading.columns.fields import make_record
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item
from cohlab.platform.corpus.reading.inputs.files import File, cached_result, open_content, open_stored
from cohlab.platform.corpus.reading.inputs.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Cut, Part, Span

# Decimals keep their digits: the id 1501.00010 is not 1501.0001. Not strict: a string may hold a tab.
DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
UNDECODABLE = (ValueError, ArithmeticError, RecursionError)

_BLANK_LINE = re.compile(rb"(\xef\xbb\xbf)?[ \t]*\n")
_BEFORE_BLANK_LINE = re.compile(rb"\n(?=[ \t]*\n)")


def read_json_lines(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each line of the part that is not blank."""
    span = part.span
    number = 0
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
                yield malformed_json(error, where)
            else:
                yield make_record(row, text_field, where, part.default_id(number), part.further)


def cut_json_lines(file: File, part_bytes: int) -> list[Cut]:
    """Cut a file at line ends into spans of about `part_bytes`."""
    starts = cached_result(f"starts {part_bytes}", file, lambda: _scan(file, part_bytes))
    stops = [start for start, _, _ in starts[1:]] + [file.size]
    return [
        Cut(Span(start, stop, lines, records), stop - start)
        for (start, lines, records), stop in zip(starts, stops, strict=True)
    ]


def malformed_json(error: Exception, where: str) -> Fault:
    """Return the fault for an error of `DECODER`."""
    if isinstance(error, json.JSONDecodeError):
        return Fault("malformed JSON", where, f"{error.msg.removesuffix(' at')} at column {error.colno}.")
    return Fault("malformed JSON", where, "It is nested too deeply, or a number is too long.")


def _scan(file: File, part_bytes: int) -> list[list[int]]:
    """Return each part's first byte, and the lines and records before it. A line past the limit ends the scan."""
    starts = [[0, 0, 0]]
    lines = records = 0
    with open_stored(file) as stream:
        while block := stream.read(min(part_bytes, 2**20)):
            rest_of_line = stream.readline(MAX_RECORD_BYTES)
            if not rest_of_line.endswith(b"\n"):
                break
            block_lines, block_records = _count_lines_and_records(block + rest_of_line)
            lines += block_lines
            records += block_records
            part_start = starts[-1][0]
            if part_start + part_bytes <= stream.tell() < file.size:
                starts.append([stream.tell(), lines, records])
    return starts


def _count_lines_and_records(block: bytes) -> tuple[int, int]:
    """Count the lines and the records in a block of whole lines, as `read_json_lines` counts them."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = block.count(b"\n")
    blank_lines = len(_BEFORE_BLANK_LINE.findall(block))
    if _BLANK_LINE.match(block):
        blank_lines += 1
    return lines, lines - blank_lines
