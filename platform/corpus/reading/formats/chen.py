"""Read Chen et al.'s arXiv corpus: a line with the id, a line with the categories, then a sentence on each line."""

import re
from collections.abc import Iterator

from cohlab.platform.corpus.reading.columns.fields import split_categories
from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, Fault, Item
from cohlab.platform.corpus.reading.inputs.lines import read_line_blocks
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record

_ID = re.compile(r"(?=\S*\d)\S{1,80}(?<![.!?])")
_CATEGORIES = re.compile(r"([A-Za-z][\w-]*(\.[\w-]+)?([ ,;\t]+|$))++")


def has_chen_header(block: list[str]) -> bool:
    """Tell whether a run of lines starts with an id and categories."""
    return len(block) > 1 and bool(_ID.fullmatch(block[0]) and _CATEGORIES.fullmatch(block[1]))


def read_chen(part: Part) -> Iterator[Item]:
    """Yield a record for each run of lines between blank ones."""
    for block in read_line_blocks(part.file, MAX_SENTENCES + 2):
        if isinstance(block, Fault):
            yield block
            continue
        where, lines = block
        if len(lines) > 1 and len(lines[0].split()) == 1 and _CATEGORIES.fullmatch(lines[1]):
            identifier, categories, *sentences = lines
            yield Record(identifier, sentences, where, split_categories(categories))
        else:
            detail = "A record is a line with its id, a line with its categories, then one sentence a line."
            yield Fault("no id or categories", where, detail)
