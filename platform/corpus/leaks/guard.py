"""The leak guard: it looks for numbering, for cues that keep to one place, and for labels in a fixed order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from cohlab.platform.corpus.leaks.evidence import SMALL_SAMPLE, Document, Leak
from cohlab.platform.corpus.leaks.labels import find_ordered_labels
from cohlab.platform.corpus.leaks.numbering import find_numbering
from cohlab.platform.corpus.leaks.places import find_late_cues, find_placed_cues

SAMPLE = 400  # documents

_MAX_SENTENCES = 4000  # long documents make a smaller sample
_HALF_SENTENCE = 200  # characters that are read from each end
_MAX_WARNINGS = 3


def sample_of(documents: Iterable[Sequence[str]]) -> list[Document]:
    """Return the first documents of two or more sentences, with single spaces and the middle of long sentences cut."""
    sample = []
    sentences = 0
    for document in islice((document for document in documents if len(document) > 1), SAMPLE):
        sample.append([" ".join(_shortened(sentence).split()) for sentence in document])
        sentences += len(document)
        if sentences > _MAX_SENTENCES and len(sample) >= SMALL_SAMPLE:
            break
    return sample


def _shortened(sentence: str) -> str:
    if len(sentence) <= 2 * _HALF_SENTENCE:
        return sentence
    return f"{sentence[:_HALF_SENTENCE]} {sentence[-_HALF_SENTENCE:]}"


def find_leaks(sample: list[Document]) -> Iterator[Leak]:
    """Yield the leaks of documents that are in their true order.

    One leak often fails several tests, as each number of a numbering keeps to a place. Only the first is reported.
    """
    if numbering := next(find_numbering(sample), None):
        yield numbering
    elif placed := list(find_placed_cues(sample)):
        yield from placed
    elif other := find_ordered_labels(sample) or next(find_late_cues(sample), None):
        yield other


def leak_warnings(documents: Iterable[Sequence[str]], subject: str) -> list[str]:
    """Return a warning for each leak that is kept in these documents."""
    sample = sample_of(documents)
    return [
        f"Position leak in {subject}: {leak.described(len(sample))} It was kept, and a model can order by that alone, "
        "so scores are too high. Train and evaluate with data.leaks=remove to take it out."
        for leak in islice(find_leaks(sample), _MAX_WARNINGS)
    ]
