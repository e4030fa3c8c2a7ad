"""Check that every sentence of a corpus gets the tokens that NLTK gives it. Exits 1 on any difference.

python benchmarks/prepare_tokens.py [--data arxiv]
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

from nltk.tokenize import NLTKWordTokenizer

from cohlab.platform.corpus.featurizer import sentences_of
from cohlab.platform.corpus.reading import Part, locate, read_part
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.text.tokens import tokenize

Difference = tuple[str, list[str], list[str]]


def sentences_in(part: Part) -> Iterator[str]:
    for record in read_part(part, ReadConfig()):
        if isinstance(record, Record):
            yield from (" ".join(each.split()) for each in sentences_of(record) if each.strip())


def compare(part: Part) -> tuple[int, list[Difference]]:
    reference, stream = NLTKWordTokenizer(), sentences_in(part)
    count, differences = 0, []
    while sentences := list(islice(stream, 20_000)):
        count += len(sentences)
        for sentence, ours in zip(sentences, tokenize(sentences).to_lists(), strict=True):
            if ours != (theirs := reference.tokenize(sentence)):
                differences.append((sentence, ours, theirs))
    return count, differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="arxiv")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        results = list(pool.map(compare, locate(arguments.data).parts))
    differences = [each for _, found in results for each in found]
    for sentence, ours, theirs in differences:
        print(f"{sentence}\n  cohlab: {ours}\n  NLTK:   {theirs}")
    print(f"{len(differences):,} of {sum(count for count, _ in results):,} sentences differ")
    raise SystemExit(bool(differences))


if __name__ == "__main__":
    main()
