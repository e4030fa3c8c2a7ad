"""Read plain text: a document on each line, or documents between blank lines."""

from collections.abc import Iterator

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, MAX_SENTENCES, Fault, Item
from cohlab.platform.corpus.reading.formats.permutations import without_tag
from cohlab.platform.corpus.reading.inputs.files import open_content
from cohlab.platform.corpus.reading.inputs.lines import is_filled, numbered_lines, read_line_blocks
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.records import Record


def read_document_lines(part: Part) -> Iterator[Item]:
    """Yield a record for each line that is not blank."""
    with open_content(part.file) as stream:
        filled_lines = filter(is_filled, numbered_lines(stream, part.file))
        for number, (line_number, line) in enumerate(filled_lines, 1):
            if isinstance(line, Fault):
                yield line
            else:
                yield Record(part.default_id(number), line.strip(), part.file.at(line_number))


def read_blocks(part: Part) -> Iterator[Item]:
    """Yield a record for each run of lines between blank ones: a wrapped paragraph, or a sentence on each line."""
    is_paragraph = part.reader is Format.PARAGRAPHS
    most_lines = MAX_RECORD_BYTES if is_paragraph else MAX_SENTENCES
    for number, block in enumerate(read_line_blocks(part.file, most_lines), 1):
        if isinstance(block, Fault):
            yield block
            continue
        where, lines = block
        if part.reader is Format.TAGGED:
            lines = [without_tag(line) for line in lines]
        text = " ".join(lines) if is_paragraph or len(lines) == 1 else lines
        yield Record(part.default_id(number), text, where)
