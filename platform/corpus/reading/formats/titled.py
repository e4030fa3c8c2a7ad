"""Read plain text in which each abstract follows its title. The title is no sentence of it, and is left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise, takewhile

from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item
from cohlab.platform.corpus.reading.formats.plain_text import read_document_lines
from cohlab.platform.corpus.reading.formats.prose import SENTENCE_END, is_wrapped, mostly_documents
from cohlab.platform.corpus.reading.inputs.lines import read_line_blocks
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.records import Record

_LONGEST_TITLE = 300
_MOST_TITLE_LINES = 3
_HEADING = re.compile(r"abstract\s*(:\s*|$)", re.IGNORECASE)
_OTHER_FIELD = re.compile(r"(key ?words|authors?|url|link|doi|year|date|categor(y|ies))\s*:", re.IGNORECASE)


def titled_layout(blocks: list[list[str]]) -> Format | None:
    """Return how titles stand before abstracts in these runs of lines, or None if there seem to be no titles."""
    if _two_thirds([_is_titled_block(block, is_one_of_many=len(blocks) > 1) for block in blocks]):
        return Format.TITLED
    lines = list(chain.from_iterable(blocks))
    if _have_text_in_last_cell(lines):
        return Format.LAST_CELL
    if _alternate_titles_and_texts(lines):
        return Format.ALTERNATING
    return None


def read_titled(part: Part) -> Iterator[Item]:
    """Yield a record for each abstract in the runs of lines between blank ones."""
    number = 0
    for block in read_line_blocks(part.file, MAX_RECORD_BYTES):
        if isinstance(block, Fault):
            number += 1
            yield block
            continue
        where, lines = block
        for abstract_lines in _abstracts(lines):
            number += 1
            yield Record(part.default_id(number), " ".join(abstract_lines).strip(), where)


def read_alternating(part: Part) -> Iterator[Item]:
    """Yield a record for each line that is no title. Each line is judged, so that a missing one shifts nothing."""
    number = 0
    follows_title = False
    for item in read_document_lines(part):
        if not isinstance(item, Record):
            yield item
            continue
        line = str(item.text)
        is_short_abstract = follows_title and bool(SENTENCE_END.search(line))
        is_title = _may_be_title(line) and not is_short_abstract
        follows_title = is_title
        if not is_title:
            number += 1
            text = _HEADING.sub("", line, count=1) if _HEADING.match(line) else line
            yield replace(item, id=part.default_id(number), text=text)


def read_last_cells(part: Part) -> Iterator[Item]:
    """Yield the last cell of each line. The first line shows how many cells there are; more tabs are text."""
    tabs = 0
    for item in read_document_lines(part):
        if isinstance(item, Record):
            tabs = tabs or str(item.text).count("\t")
            item = replace(item, text=str(item.text).split("\t", tabs)[-1])
        yield item


def _abstracts(lines: list[str]) -> Iterator[list[str]]:
    """Yield the lines of each abstract in a run of lines."""
    first_heading = _heading_index(lines)
    if first_heading is not None:
        yield from _labelled_abstracts(lines, first_heading)
    elif len(lines) > 2 and _ends_with_text(lines):
        yield lines[-1:]
    elif len(lines) > 1 or _may_be_title(lines[0]):
        yield _from_last_title_line(lines)[1:]
    else:
        yield lines


def _labelled_abstracts(lines: list[str], first_heading: int) -> Iterator[list[str]]:
    """Yield the lines after each `Abstract:`. Where fields are labelled, no blank line need divide two records."""
    later_titles = [index for index in range(first_heading, len(lines)) if lines[index].lower().startswith("title:")]
    for start, stop in pairwise([0, *later_titles, len(lines)]):
        record = lines[start:stop]
        heading = _heading_index(record)
        if heading is not None:
            rest = takewhile(lambda line: not _OTHER_FIELD.match(line), record[heading + 1 :])
            yield [_HEADING.sub("", record[heading], count=1), *rest]


def _is_titled_block(block: list[str], *, is_one_of_many: bool) -> bool:
    """Tell whether a run of lines is a title and one text."""
    if len(block) < 2:
        return False
    if _heading_index(block) is not None:
        return True
    block = _from_last_title_line(block)
    title, *body = block
    # Only several documents can show that a line with a full stop, or one that is nearly full, is a title.
    has_title = _may_be_title(title) if is_one_of_many else _is_title(title)
    if not has_title or not mostly_documents([" ".join(body)]):
        return False
    width = max(map(len, body))
    title_ends_early = _ends_early(title, body[0], width if is_one_of_many else 0.8 * width)
    is_one_paragraph = is_wrapped([body]) and 2 * len(body[0]) > width
    is_one_text = len(body) == 1 or _ends_with_text(block) or (is_one_paragraph and not SENTENCE_END.search(title))
    return title_ends_early and is_one_text and _begin_texts(body[:1])


def _have_text_in_last_cell(lines: list[str]) -> bool:
    """Tell whether most lines are as many tab-separated cells as the first: short ones, and then a text."""
    rows = [line.split("\t") for line in lines]
    width = len(rows[0])
    fits = [width > 1 and len(row) == width and all(map(_is_title, row[:-1])) for row in rows]
    return fits[0] and _two_thirds(fits) and mostly_documents([row[-1] for row in rows])


def _alternate_titles_and_texts(lines: list[str]) -> bool:
    titles = lines[::2]
    texts = lines[1::2]
    if len(texts) < 2 or not _two_thirds([_is_title(title) for title in titles]):
        return False
    fits = [
        len(title) < len(text) and bool(SENTENCE_END.search(text)) for title, text in zip(titles, texts, strict=False)
    ]
    return _two_thirds(fits) and mostly_documents(texts) and not mostly_documents(titles) and _begin_texts(texts)


def _from_last_title_line(block: list[str]) -> list[str]:
    """Drop all but the last line of a wrapped title, which fills its lines up to one that stops before a capital."""
    width = max(map(len, block))
    for index, (line, following) in enumerate(pairwise(block[: _MOST_TITLE_LINES + 1])):
        if _ends_early(line, following, 0.8 * width):
            title = " ".join(block[: index + 1])
            is_title = _is_title(title) and not mostly_documents([title]) and following[0].isupper()
            return block[index:] if is_title and is_wrapped([block[index + 1 :]]) else block
        if _ends_early(line, following, width) and following[0].isupper() and not following.istitle():
            break  # a long title of one line
    return block


def _may_be_title(line: str) -> bool:
    """Tell whether a line is short, and is not several sentences."""
    is_text = (line.endswith(".") and mostly_documents([line])) or separators.holds(line, None)
    return len(line) <= _LONGEST_TITLE and not is_text


def _is_title(line: str) -> bool:
    """Tell whether a line may be a title, and does not end as a sentence or a clause does."""
    return _may_be_title(line) and not line.endswith((".", ",", ":"))


def _heading_index(block: list[str]) -> int | None:
    """Return the index of the first line that starts with the heading Abstract."""
    return next((index for index, line in enumerate(block) if _HEADING.match(line)), None)


def _ends_with_text(block: list[str]) -> bool:
    """Tell whether the last line is a whole text, below short ones such as its title and authors."""
    return all(map(_is_title, block[:-1])) and len(block[-1]) > 1.5 * max(map(len, block[:-1]), default=0)


def _ends_early(line: str, following: str, width: float) -> bool:
    """Tell whether the next word would have fitted on `line`, so that it was not broken by wrapping."""
    return len(line) + 1 + len(following.split()[0]) < width


def _begin_texts(lines: list[str]) -> bool:
    """Tell whether most lines begin texts, and do not go on with the line before. Lower-case text cannot show it."""
    return _two_thirds([not line[0].islower() or line.islower() for line in lines])


def _two_thirds(answers: list[bool]) -> bool:
    """Tell whether there are answers, and at least two thirds of them are true."""
    return bool(answers) and 3 * sum(answers) >= 2 * len(answers)
