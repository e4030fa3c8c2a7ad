"""Plain text in which each abstract follows its title. The title is no sentence of it, and is left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise, takewhile

from cohlab.platform.corpus.reading import separators
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.reading.plain import END, blocks, is_wrapped, mostly_documents, read_document_lines
from cohlab.platform.corpus.records import Record

_LONGEST_TITLE = 300
_MOST_TITLE_LINES = 3
_HEADING = re.compile(r"abstract\s*(:\s*|$)", re.IGNORECASE)
_OTHER_FIELD = re.compile(r"(key ?words|authors?|url|link|doi|year|date|categor(y|ies))\s*:", re.IGNORECASE)


def _may_be_title(line: str) -> bool:
    is_text = (line.endswith(".") and mostly_documents([line])) or separators.holds(line, None)
    return len(line) <= _LONGEST_TITLE and not is_text


def _is_title(line: str) -> bool:
    return _may_be_title(line) and not line.endswith((".", ",", ":"))


def _heading(block: list[str]) -> int | None:
    """The place of the line that starts with the word Abstract."""
    return next((place for place, line in enumerate(block) if _HEADING.match(line)), None)


def _ends_with_text(block: list[str]) -> bool:
    """Whether the last line is a whole text, below short ones such as its title and authors."""
    return all(map(_is_title, block[:-1])) and len(block[-1]) > 1.5 * max(map(len, block[:-1]), default=0)


def _ends_early(line: str, following: str, width: float) -> bool:
    """A wrapped line is followed by a word that would not have fitted on it."""
    return len(line) + 1 + len(following.split()[0]) < width


def _from_last_title_line(block: list[str]) -> list[str]:
    """A title that is wrapped like its text fills its lines, up to one that stops short before a capital."""
    width = max(map(len, block))
    for place, (line, following) in enumerate(pairwise(block[: _MOST_TITLE_LINES + 1])):
        if _ends_early(line, following, 0.8 * width):
            title = " ".join(block[: place + 1])
            is_title = _is_title(title) and not mostly_documents([title]) and following[0].isupper()
            return block[place:] if is_title and is_wrapped([block[place + 1 :]]) else block
        if _ends_early(line, following, width) and following[0].isupper() and not following.istitle():
            break  # a long title of one line
    return block


def _is_titled(block: list[str], many: bool) -> bool:
    """Only several documents can show that a line with a full stop, or one that is nearly full, is a title."""
    if len(block) < 2:
        return False
    if _heading(block) is not None:
        return True
    title, *body = block = _from_last_title_line(block)
    if not (_may_be_title(title) if many else _is_title(title)) or not mostly_documents([" ".join(body)]):
        return False
    ends_early = _ends_early(title, body[0], max(map(len, body)) * (1 if many else 0.8))
    is_one_paragraph = is_wrapped([body]) and 2 * len(body[0]) > max(map(len, body))
    is_one_text = len(body) == 1 or _ends_with_text(block) or (is_one_paragraph and not END.search(title))
    return ends_early and is_one_text and _apart(body[:1])


def _most(found: list[bool]) -> bool:
    return 3 * sum(found) >= 2 * len(found) > 0


def titled_layout(found: list[list[str]]) -> Format | None:
    """`found` holds the runs of lines between blank ones."""
    if _most([_is_titled(block, len(found) > 1) for block in found]):
        return Format.TITLED
    lines = [line for block in found for line in block]
    cells = [line.split("\t") for line in lines]
    is_last = [len(each) == len(cells[0]) > 1 and all(map(_is_title, each[:-1])) for each in cells]
    if is_last[0] and _most(is_last) and mostly_documents([each[-1] for each in cells]):
        return Format.LAST_CELL
    titles, texts = lines[::2], lines[1::2]
    if len(texts) > 1 and _most(list(map(_is_title, titles))) and mostly_documents(texts):
        ends_early = [
            len(title) < len(text) and bool(END.search(text)) for title, text in zip(titles, texts, strict=False)
        ]
        return Format.ALTERNATING if _most(ends_early) and not mostly_documents(titles) and _apart(texts) else None
    return None


def _apart(texts: list[str]) -> bool:
    """Whether these lines begin texts, and do not go on with the line before. Lower-case text cannot show it."""
    return _most([not text[0].islower() or text.islower() for text in texts])


def _abstracts(lines: list[str]) -> Iterator[list[str]]:
    """The lines of each abstract. Where fields are labelled, no blank line need come between two records."""
    if (first := _heading(lines)) is not None:
        titles = (place for place in range(first, len(lines)) if lines[place].lower().startswith("title:"))
        for start, end in pairwise([0, *titles, len(lines)]):
            if (place := _heading(record := lines[start:end])) is not None:
                rest = takewhile(lambda line: not _OTHER_FIELD.match(line), record[place + 1 :])
                yield [_HEADING.sub("", record[place], count=1), *rest]
    elif len(lines) > 2 and _ends_with_text(lines):
        yield lines[-1:]
    else:
        yield _from_last_title_line(lines)[1:] if len(lines) > 1 or _may_be_title(lines[0]) else lines


def read_titled(part: Part) -> Iterator[Item]:
    numbers = count(1)
    for block in blocks(part, MAX_RECORD_BYTES):
        if isinstance(block, Fault):
            next(numbers)
            yield block
            continue
        for lines in _abstracts(block[1]):
            yield Record(part.default_id(next(numbers)), " ".join(lines).strip(), block[0])


def read_alternating(part: Part) -> Iterator[Item]:
    """Each line is judged by itself, so that a missing title or abstract does not shift the rest."""
    number, after_title = 0, False
    for item in read_document_lines(part):
        if isinstance(item, Record):
            line = str(item.text)
            if after_title := _may_be_title(line) and not (after_title and END.search(line)):
                continue
            number += 1
            text = _HEADING.sub("", line, count=1) if _HEADING.match(line) else line
            item = replace(item, id=part.default_id(number), text=text)
        yield item


def read_last_cells(part: Part) -> Iterator[Item]:
    """The first line shows how many cells there are; any more tabs belong to the text."""
    tabs = 0
    for item in read_document_lines(part):
        if isinstance(item, Record):
            tabs = tabs or str(item.text).count("\t")
            item = replace(item, text=str(item.text).split("\t", tabs)[-1])
        yield item
