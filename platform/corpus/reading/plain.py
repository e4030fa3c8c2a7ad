"""Text without columns: Chen et al.'s files, and the three ways in which people lay out plain text."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, MAX_SENTENCES, Fault, Item, too_large
from cohlab.platform.corpus.reading.fields import split_categories
from cohlab.platform.corpus.reading.files import open_content
from cohlab.platform.corpus.reading.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.reading.permutations import TAG, untagged
from cohlab.platform.corpus.records import Record

# These only tell layouts apart. Sentences are split later, with far more care.
_MARK = r" *(</?\w{1,12}>|\[[A-Z_]{1,12}\]|[|@#]{2,4})"  # a separator that data.separator= has not named
_INNER_END = re.compile(
    rf"""(\b[a-z]{{3}}|[a-z]{{4}}|\d\d|[$) ])[.!?]["'\u201d)]*( +|({_MARK}){{1,2}} *)["'\u201c(]?[^\W\d]"""
)
END = re.compile(r"""[.!?\u3002\u2026]["'\u2019\u201d)\]$} ]*$""")
_ID = re.compile(r"(?=\S*\d)\S{1,80}(?<![.!?])")
_CATEGORIES = re.compile(r"([A-Za-z][\w-]*(\.[\w-]+)?([ ,;\t]+|$))++")
USUAL_WIDTHS = range(30, 201)  # of wrapped lines


def mostly_documents(texts: list[str]) -> bool:
    """Whether these are whole documents, and not the sentences of one."""
    return 2 * sum(len(text) > 600 or bool(_INNER_END.search(text)) for text in texts) > len(texts)


def _has_chen_header(block: list[str]) -> bool:
    return len(block) > 1 and bool(_ID.fullmatch(block[0]) and _CATEGORIES.fullmatch(block[1]))


def marked_layout(found: list[list[str]]) -> Format | None:
    """`found` holds the runs of lines between blank ones."""
    lines = [line for block in found for line in block]
    if 2 * sum(map(_has_chen_header, found)) >= len(found):
        return Format.CHEN
    return Format.TAGGED if all(TAG.match(line) for line in lines[:-1] or lines) else None


def is_full(line: str, following: str, width: int) -> bool:
    """Tell whether the next word would not have fitted on `line`, with some slack for programs that even lines out."""
    return len(line) + 1 + len(following.split(maxsplit=1)[0]) > width - min(width // 5, 25)


def is_wrapped(found: list[list[str]]) -> bool:
    """Tell whether most line breaks in these blocks fall inside a sentence, after a full line or one of usual width."""
    breaks, continuations = 0, []
    for block in found:
        width = max(map(len, block), default=0)
        for line, following in pairwise(block):
            breaks += 1
            is_wide_and_full = len(line) >= USUAL_WIDTHS.stop and is_full(line, following, width)
            if (len(line) in USUAL_WIDTHS or is_wide_and_full) and not END.search(line):
                continuations.append(following)
    return 2 * len(continuations) >= breaks and any(line[0].islower() for line in continuations)


def bare_layout(found: list[list[str]]) -> Format:
    if is_wrapped(found):
        return Format.PARAGRAPHS
    lines = [line for block in found for line in block]
    return Format.DOCUMENT_LINES if mostly_documents(lines) else Format.SENTENCE_LINES


def blocks(part: Part, most_lines: int) -> Iterator[tuple[str, list[str]] | Fault]:
    """Runs of lines between blank ones. A fault is yielded at once, and the rest of its run passed over."""
    with open_content(part.file) as stream:
        lines = numbered_lines(stream, part.file)
        for filled, run in groupby(lines, lambda each: isinstance(each[1], Fault) or bool(each[1].strip())):
            if not filled:
                continue
            block: list[str] = []
            where, size = "", 0
            for number, line in run:
                where = where or part.file.at(number)
                if isinstance(line, Fault):
                    yield line
                    break
                block.append(line.strip())
                if (size := size + len(line)) > MAX_RECORD_BYTES:
                    yield too_large(where)
                    break
                if len(block) > most_lines:
                    detail = f"The limit is {MAX_SENTENCES} in a document; put blank lines between documents."
                    yield Fault("too many sentences", where, detail)
                    break
            else:
                yield where, block


def read_document_lines(part: Part) -> Iterator[Item]:
    with open_content(part.file) as stream:
        lines = numbered_lines(stream, part.file)
        filled = ((at, line) for at, line in lines if isinstance(line, Fault) or line.strip())
        for number, (at, line) in enumerate(filled, 1):
            yield (line if isinstance(line, Fault) else Record(part.default_id(number), line.strip(), part.file.at(at)))


def read_blocks(part: Part) -> Iterator[Item]:
    wrapped = part.reader is Format.PARAGRAPHS
    for number, block in enumerate(blocks(part, MAX_RECORD_BYTES if wrapped else MAX_SENTENCES), 1):
        if isinstance(block, Fault):
            yield block
            continue
        where, lines = block
        if part.reader is Format.TAGGED:
            lines = [untagged(line) for line in lines]
        yield Record(part.default_id(number), " ".join(lines) if wrapped or len(lines) == 1 else lines, where)


def read_chen(part: Part) -> Iterator[Item]:
    for block in blocks(part, MAX_SENTENCES + 2):
        if isinstance(block, Fault):
            yield block
            continue
        where, lines = block
        if len(lines) > 1 and len(lines[0].split()) == 1 and _CATEGORIES.fullmatch(lines[1]):
            yield Record(lines[0], lines[2:], where, split_categories(lines[1]))
        else:
            detail = "A record is a line with its id, a line with its categories, then one sentence a line."
            yield Fault("no id or categories", where, detail)
