"""Read Barzilay and Lapata's layout: a file for each ordering of a document, a tagged sentence on each line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.inputs.files import File, open_content
from cohlab.platform.corpus.reading.inputs.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record

ORDERING = re.compile(r"(?P<document>.+)\.perm-(?P<number>\d+)(-p)?")
# As in ntsb2897txt-1-5-5-0-1, apwsE9511250054-2-2-1 and apwsE950424.0128-0:
TAG = re.compile(r"\s*[A-Za-z]+\d{3,}[\w.]*(-\d+)+:?(\s+|$)")


def ordering_files(files: list[File]) -> set[File]:
    """Return the files that are orderings (NAME.perm-N), and any copies of their documents (NAME)."""
    documents = {match["document"] for file in files if (match := ORDERING.fullmatch(file.name))}
    return {file for file in files if file.name in documents or ORDERING.fullmatch(file.name)}


def without_tag(line: str) -> str:
    """Return a line's sentence, without the tag that gives its document and its position."""
    tag = TAG.match(line)
    return line[tag.end() :].strip() if tag else line.strip()


def read_permutations(part: Part) -> Iterator[Item]:
    """Yield a record for each document. Its first ordering is the text, and the others are its `permutations`."""
    orderings: dict[str, list[tuple[int, File]]] = defaultdict(list)
    copies = {}
    for file in part.files:
        if match := ORDERING.fullmatch(basename(file.name)):
            orderings[match["document"]].append((int(match["number"]), file))
        else:
            copies[basename(file.name)] = file
    for document, numbered_files in orderings.items():
        numbered_files.sort(key=lambda numbered: numbered[0])
        lowest_number, lowest_file = numbered_files[0]
        original_file = lowest_file if lowest_number == 1 else copies.get(document)
        if original_file is None:
            yield Fault("no original order", lowest_file.name, f"{document}.perm-1 is missing.")
            continue
        original = _sentences(original_file)
        if isinstance(original, Fault):
            yield original
            continue
        orders = [_order(file, original) for number, file in numbered_files if number != 1]
        yield from (order for order in orders if isinstance(order, Fault))
        shuffles = [order for order in orders if not isinstance(order, Fault)]
        yield Record(document, original, original_file.name, permutations=shuffles or None)


def _sentences(file: File) -> list[str] | Fault:
    sentences = []
    size = 0
    with open_content(file) as stream:
        for _, line in numbered_lines(stream, file):
            if isinstance(line, Fault):
                return line
            size += len(line)
            if size > MAX_RECORD_BYTES:
                return too_large(file.name)
            if sentence := without_tag(line):
                sentences.append(sentence)
    return sentences


def _order(file: File, original: list[str]) -> list[int] | Fault:
    """Return, for each sentence of a shuffled file, its index in the original."""
    shuffled = _sentences(file)
    if isinstance(shuffled, Fault):
        return shuffled
    if sorted(shuffled) != sorted(original):
        return Fault("not a permutation", file.name, "Its sentences are not those of the original, .perm-1.")
    places = defaultdict(list)  # a repeated sentence takes its places in turn
    for index in reversed(range(len(original))):
        places[original[index]].append(index)
    return [places[sentence].pop() for sentence in shuffled]
