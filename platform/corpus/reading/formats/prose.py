"""Rough tests of lines of prose, by which layouts are told apart. Sentences are split later, with far more care."""

import re
from itertools import pairwise

_ANY_SEPARATOR = r" *(</?\w{1,12}>|\[[A-Z_]{1,12}\]|[|@#]{2,4})"  # one that data.separator= has not named
_INNER_END = re.compile(
    rf"""(\b[a-z]{{3}}|[a-z]{{4}}|\d\d|[$) ])[.!?]["'\u201d)]*( +|({_ANY_SEPARATOR}){{1,2}} *)["'\u201c(]?[^\W\d]"""
)
SENTENCE_END = re.compile(r"""[.!?\u3002\u2026]["'\u2019\u201d)\]$} ]*$""")
USUAL_WIDTHS = range(30, 201)  # of wrapped lines
_LONGEST_SENTENCE = 600  # characters


def mostly_documents(texts: list[str]) -> bool:
    """Tell whether most of these texts are whole documents, and not single sentences."""
    documents = [text for text in texts if len(text) > _LONGEST_SENTENCE or _INNER_END.search(text)]
    return 2 * len(documents) > len(texts)


def is_full(line: str, following: str, width: int) -> bool:
    """Tell whether the next word would not have fitted on `line`, with some slack for programs that even lines out."""
    return len(line) + 1 + len(following.split(maxsplit=1)[0]) > width - min(width // 5, 25)


def is_wrapped(blocks: list[list[str]]) -> bool:
    """Tell whether most line breaks in these blocks fall inside a sentence, after a full line or one of usual width."""
    breaks = 0
    continuations = []
    for block in blocks:
        width = max(map(len, block), default=0)
        for line, following in pairwise(block):
            breaks += 1
            is_wide_and_full = len(line) >= USUAL_WIDTHS.stop and is_full(line, following, width)
            if (len(line) in USUAL_WIDTHS or is_wide_and_full) and not SENTENCE_END.search(line):
                continuations.append(following)
    return 2 * len(continuations) >= breaks and any(line[0].islower() for line in continuations)
