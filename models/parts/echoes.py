"""Measure how much of each sentence repeats the sentences before it."""

from collections.abc import Iterator, Sequence

from cohlab.models.parts.word_pieces import Pieces

RUN_LENGTHS = (1, 2, 3, 5)  # short runs recur in any text that keeps to its subject, and long ones in a redundant text


def echoes(text: Sequence[Pieces]) -> Iterator[list[float]]:
    """Yield for each sentence, and each of `RUN_LENGTHS`, the share of its runs of pieces that an earlier one holds."""
    earlier: set[Pieces] = set()
    for pieces in text:
        by_length = [[pieces[at : at + length] for at in range(len(pieces) - length + 1)] for length in RUN_LENGTHS]
        yield [sum(run in earlier for run in runs) / max(1, len(runs)) for runs in by_length]
        earlier.update(*by_length)
