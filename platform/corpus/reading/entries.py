"""Files in which each entry begins on a line of its own, taken one entry at a time."""

import re
from collections.abc import Iterator

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, too_large
from cohlab.platform.corpus.reading.files import File, open_content
from cohlab.platform.corpus.reading.lines import numbered_lines


def entries(file: File, start: re.Pattern[str]) -> Iterator[tuple[int, list[str]] | Fault]:
    """The lines from each that matches `start` up to the next, with the number of the first."""
    first, size = 0, 0
    lines: list[str] = []  # none before the first entry, or in the rest of a faulty one
    with open_content(file) as stream:
        for number, line in numbered_lines(stream, file):
            if isinstance(line, Fault):
                yield line
                lines = []
            elif start.match(line):
                if lines:
                    yield first, lines
                first, size, lines = number, len(line), [line]
            elif lines and (size := size + len(line)) > MAX_RECORD_BYTES:
                yield too_large(file.at(first))
                lines = []
            elif lines:
                lines.append(line)
    if lines:
        yield first, lines
