"""PubMed-RCT and its like: a line ### with the id, then a sentence on each line, after its label."""

import re
from collections.abc import Iterator

from cohlab.platform.corpus.reading.entries import entries
from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, Fault, Item
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.reading.plain import blocks
from cohlab.platform.corpus.records import Record

_ID_LINE = re.compile(r"""\s*"?### ?([^\s#:"]*\d[^\s:",;]*):?["\s,;]*$""")
_LABEL = re.compile(
    r'[^\t]{1,40}\t|"?[A-Z][A-Z_/ -]{2,30}+"?(\|([A-Z]\|)?|[,;](?=\S)|$)'
    r"|(BACKGROUND|OBJECTIVES?|METHODS?|RESULTS?|CONCLUSIONS?):? +"  # after an editor has turned tabs into spaces
)
_MOST_LABELS = 20
_ID_WITHIN_LINES = 5


def labelled_layout(lines: list[str]) -> Format | None:
    """`lines` are stripped, and blank between documents. Without id lines, the labels must be few and in capitals."""
    filled = [line for line in lines if line]
    labelled = [line for line in filled if _LABEL.match(line) and not _ID_LINE.match(line)]
    if any(map(_ID_LINE.match, filled[:_ID_WITHIN_LINES])):
        is_first = _ID_LINE.match(filled[0]) and not filled[0].startswith("### ")  # which Markdown's heading would
        return Format.PUBMED_RCT if is_first or 2 * len(labelled) > len(filled) else None
    labels = {line.partition("\t")[0] for line in labelled if "\t" in line}
    in_blocks = "" in lines[:-2] and 2 * lines[:-1].count("") < len(filled)
    are_labels = 1 < len(labels) <= _MOST_LABELS and all(each.isupper() and not each[-1].isdigit() for each in labels)
    return Format.LABELLED if in_blocks and are_labels and len(labelled) >= len(filled) - 1 else None


def _sentence(line: str) -> str | None:
    """None, if the line has no label. Among cells, the sentence is the one with the most words."""
    if "\t" in line:
        sentence = max(reversed(line.split("\t")), key=lambda cell: len(cell.split())).strip()
        quoted = line.startswith('"') and line.endswith('"')
    elif label := _LABEL.match(line):
        sentence, quoted = line[label.end() :].strip(), label[0].endswith((",", ";"))
    else:
        return None
    return re.sub(r'^"(.*)"$', lambda match: match[1].replace('""', '"'), sentence) if quoted else sentence


def _record(identifier: str, lines: list[str], where: str) -> Item:
    lines = [line.strip() for line in lines if line.strip("`,; \t\n")]
    sentences = list(map(_sentence, lines))
    if 2 * sentences.count(None) > len(lines):  # a copy without the labels
        return Record(identifier, lines, where)
    if None in sentences:
        return Fault(
            "no label",
            where,
            f"Each line is a label, a tab and a sentence, but not {lines[sentences.index(None)]!r:.60}.",
        )
    return Record(identifier, list(filter(None, sentences)), where)


def read_pubmed_rct(part: Part) -> Iterator[Item]:
    for entry in entries(part.file, _ID_LINE):
        if isinstance(entry, Fault):
            yield entry
        else:
            first, (heading, *lines) = entry
            yield _record(_ID_LINE.sub(r"\1", heading), lines, part.file.at(first))


def read_labelled(part: Part) -> Iterator[Item]:
    for number, block in enumerate(blocks(part, MAX_SENTENCES), 1):
        yield block if isinstance(block, Fault) else _record(part.default_id(number), block[1], block[0])
