"""Read PubMed-RCT and its like: a line ### with the id, then a sentence on each line, after its label."""

import re
from collections.abc import Iterator

from cohlab.platform.corpus.reading.faults import MAX_SENTENCES, Fault, Item
from cohlab.platform.corpus.reading.inputs.lines import read_entries, read_line_blocks
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.records import Record

_ID_LINE = re.compile(r"""\s*"?### ?([^\s#:"]*\d[^\s:",;]*):?["\s,;]*$""")
_LABEL = re.compile(
    r'[^\t]{1,40}\t|"?[A-Z][A-Z_/ -]{2,30}+"?(\|([A-Z]\|)?|[,;](?=\S)|$)'
    r"|(BACKGROUND|OBJECTIVES?|METHODS?|RESULTS?|CONCLUSIONS?):? +"  # after an editor has turned tabs into spaces
)
_MOST_LABELS = 20
_ID_WITHIN_LINES = 5


def labelled_layout(lines: list[str]) -> Format | None:
    """Return the layout of these stripped lines, or None if they are not labelled sentences."""
    filled = [line for line in lines if line]
    labelled = [line for line in filled if _LABEL.match(line) and not _ID_LINE.match(line)]
    if any(map(_ID_LINE.match, filled[:_ID_WITHIN_LINES])):
        starts_with_id = _ID_LINE.match(filled[0]) and not filled[0].startswith("### ")  # a heading in Markdown
        return Format.PUBMED_RCT if starts_with_id or 2 * len(labelled) > len(filled) else None
    # Without id lines, the labels must be few and in capitals, and blank lines must separate the documents.
    labels = {line.partition("\t")[0] for line in labelled if "\t" in line}
    are_few = 1 < len(labels) <= _MOST_LABELS
    are_capitals = all(label.isupper() and not label[-1].isdigit() for label in labels)
    are_in_blocks = "" in lines[:-2] and 2 * lines[:-1].count("") < len(filled)
    if are_few and are_capitals and are_in_blocks and len(labelled) >= len(filled) - 1:
        return Format.LABELLED
    return None


def read_pubmed_rct(part: Part) -> Iterator[Item]:
    """Yield a record for each id line and the sentences below it."""
    for entry in read_entries(part.file, _ID_LINE):
        if isinstance(entry, Fault):
            yield entry
        else:
            line_number, (id_line, *lines) = entry
            yield _record(_ID_LINE.sub(r"\1", id_line), lines, part.file.at(line_number))


def read_labelled(part: Part) -> Iterator[Item]:
    """Yield a record for each run of labelled sentences between blank lines."""
    for number, block in enumerate(read_line_blocks(part.file, MAX_SENTENCES), 1):
        if isinstance(block, Fault):
            yield block
        else:
            where, lines = block
            yield _record(part.default_id(number), lines, where)


def _record(identifier: str, lines: list[str], where: str) -> Item:
    lines = [line.strip() for line in lines if line.strip("`,; \t\n")]
    sentences = [_sentence(line) for line in lines]
    if 2 * sentences.count(None) > len(lines):  # a copy without the labels
        return Record(identifier, lines, where)
    if None in sentences:
        unlabelled = lines[sentences.index(None)]
        return Fault("no label", where, f"Each line is a label, a tab and a sentence, but not {unlabelled!r:.60}.")
    return Record(identifier, [sentence for sentence in sentences if sentence], where)


def _sentence(line: str) -> str | None:
    """Return a line's sentence, or None if it has no label. Among cells, the sentence is the one with most words."""
    if "\t" in line:
        sentence = max(reversed(line.split("\t")), key=lambda cell: len(cell.split())).strip()
        may_be_quoted = line.startswith('"') and line.endswith('"')
    elif label := _LABEL.match(line):
        sentence = line[label.end() :].strip()
        may_be_quoted = label[0].endswith((",", ";"))
    else:
        return None
    if may_be_quoted and (quoted := re.fullmatch(r'"(.*)"', sentence)):  # as a spreadsheet saves a cell
        return quoted[1].replace('""', '"')
    return sentence
