"""PubMed-RCT and its like: a line ### with the id, then a sentence on each line, after its label."""

import re
from collections.abc import Iterator

from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, Fault, Item
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.reading.plain import blocks
from cohlab.platform.corpus.records import Record

_ID_LINE = re.compile(r"### ?([^\s#:]*\d[^\s:]*):?\s*$")
_LABEL = re.compile(
    r"[A-Za-z][A-Za-z_/ -]{0,30}+(\t|\|([A-Z]\|)?|$)"
    r"|(BACKGROUND|OBJECTIVES?|METHODS?|RESULTS?|CONCLUSIONS?):? +"  # after an editor has turned tabs into spaces
)


def _has_label(line: str) -> bool:
    return bool((label := _LABEL.match(line)) and label.end() < len(line))


def looks_labelled(lines: list[str]) -> bool:
    """`lines` are stripped, and blank between documents. Without id lines, the labels must be few and in capitals."""
    filled = [line for line in lines if line]
    sentences = [line for line in filled if not _ID_LINE.match(line)]
    labelled = [line for line in sentences if _has_label(line)]
    if _ID_LINE.match(filled[0]):
        return 2 * len(labelled) > len(sentences) or not filled[0].startswith("### ")
    labels = {line.partition("\t")[0] for line in labelled}
    in_blocks = 2 * lines[:-1].count("") < len(filled) and ("" in lines[:-2] or len(labels) > 2)
    return in_blocks and len(labelled) >= len(filled) - 1 and 1 < len(labels) <= 20 and all(map(str.isupper, labels))


def _sentence(line: str) -> str:
    label = _LABEL.match(line)
    return line[label.end() :].strip() if label and (_has_label(line) or line.isupper()) else line


def read_labelled(part: Part) -> Iterator[Item]:
    for number, block in enumerate(blocks(part, MAX_SENTENCES + 1, _ID_LINE), 1):
        if isinstance(block, Fault):
            yield block
            continue
        where, lines = block
        named = _ID_LINE.match(lines[0])
        sentences = list(filter(None, map(_sentence, lines[bool(named) :])))
        yield Record(named[1] if named else part.default_id(number), sentences, where)
