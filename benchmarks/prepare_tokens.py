"""Check that every sentence of a corpus gets the tokens that NLTK gives it. Exits 1 on any difference."""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

from nltk.tokenize import NLTKWordTokenizer

from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.reading import Part, locate, read_part
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.corpus.text.tokens import tokenize

Difference = tuple[str, list[str], list[str]]  # a sentence, cohlab's tokens and NLTK's


def sentences_in(part: Part) -> Iterator[str]:
    """Yield the sentences of one part of the input, with single spaces between their words."""
    for record in read_part(part, ReadConfig()):
        if isinstance(record, Record):
            yield from (" ".join(sentence.split()) for sentence in sentences_of(record) if sentence.strip())


def compare_tokens(part: Part) -> tuple[int, list[Difference]]:
    """Return the number of sentences in a part, and those on which the two tokenizers differ."""
    nltk_tokenizer = NLTKWordTokenizer()
    remaining = sentences_in(part)
    count = 0
    differences = []
    while sentences := list(islice(remaining, 20_000)):
        count += len(sentences)
        for sentence, tokens in zip(sentences, tokenize(sentences).to_lists(), strict=True):
            nltk_tokens = nltk_tokenizer.tokenize(sentence)
            if tokens != nltk_tokens:
                differences.append((sentence, tokens, nltk_tokens))
    return count, differences


def main() -> None:
    """Compare the parts in parallel, and print every difference."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="arxiv")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        results = list(pool.map(compare_tokens, locate(arguments.data).parts))
    differences = [difference for _, part_differences in results for difference in part_differences]
    for sentence, tokens, nltk_tokens in differences:
        print(f"{sentence}\n  cohlab: {tokens}\n  NLTK:   {nltk_tokens}")
    print(f"{len(differences):,} of {sum(count for count, _ in results):,} sentences differ")
    if differences:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
