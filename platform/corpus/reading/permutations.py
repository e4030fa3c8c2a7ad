"""Barzilay and Lapata's layout: a file for each ordering of a document, a tagged sentence on each line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.files import File, open_content
from cohlab.platform.corpus.reading.lines import numbered_lines
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record

ORDERING = re.compile(r"(?P<document>.+)\.perm-(?P<number>\d+)(-p)?")
# As in ntsb2897txt-1-5-5-0-1, apwsE9511250054-2-2-1 and apwsE950424.0128-0:
TAG = re.compile(r"\s*[A-Za-z]+\d{3,}[\w.]*(-\d+)+:?(\s+|$)")


def untagged(line: str) -> str:
    tag = TAG.match(line)
    return line[tag.end() if tag else 0 :].strip()


def _sentences(file: File) -> list[str] | Fault:
    sentences, size = [], 0
    with open_content(file) as stream:
        for _, line in numbered_lines(stream, file):
            if isinstance(line, Fault):
                return line
            if (size := size + len(line)) > MAX_RECORD_BYTES:
                return too_large(file.name)
            if sentence := untagged(line):
                sentences.append(sentence)
    return sentences


def _order(file: File, original: list[str]) -> list[int] | Fault:
    shuffled = _sentences(file)
    if isinstance(shuffled, Fault):
        return shuffled
    if sorted(shuffled) != sorted(original):
        return Fault("not a permutation", file.name, "Its sentences are not those of the original, .perm-1.")
    places = defaultdict(list)  # a repeated sentence takes its places in turn
    for index in reversed(range(len(original))):
        places[original[index]].append(index)
    return [places[sentence].pop() for sentence in shuffled]


def read_permutations(part: Part) -> Iterator[Item]:
    orderings: dict[str, list[tuple[int, File]]] = defaultdict(list)
    copies = {}
    for file in part.files:
        if match := ORDERING.fullmatch(basename(file.name)):
            orderings[match["document"]].append((int(match["number"]), file))
        else:
            copies[basename(file.name)] = file
    for document, numbered in orderings.items():
        numbered.sort(key=lambda each: each[0])
        first = numbered[0][1] if numbered[0][0] == 1 else copies.get(document)
        if first is None:
            yield Fault("no original order", numbered[0][1].name, f"{document}.perm-1 is missing.")
            continue
        original = _sentences(first)
        if isinstance(original, Fault):
            yield original
            continue
        orders = [_order(file, original) for number, file in numbered if number != 1]
        yield from (order for order in orders if isinstance(order, Fault))
        shuffles = [order for order in orders if not isinstance(order, Fault)]
        yield Record(document, original, first.name, permutations=shuffles or None)
