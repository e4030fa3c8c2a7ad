"""Find labels that open sentences in a fixed order, such as `METHODS:` before `RESULTS:`."""

from collections import defaultdict
from itertools import islice, permutations
from math import comb

from cohlab.platform.corpus.leaks.cues import excerpt
from cohlab.platform.corpus.leaks.evidence import Document, Leak, documents_needed, is_sure
from cohlab.platform.corpus.leaks.remedies import label_rules
from cohlab.platform.corpus.leaks.rules import Rule

_MAX_LABELS = 20


def find_ordered_labels(sample: list[Document]) -> Leak | None:
    """Return the leak of first words that always come in the same order, wherever they stand."""
    indices: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))  # by word, then by document
    for row, document in enumerate(sample):
        for index, sentence in enumerate(document):
            indices[sentence.partition(" ")[0]][row].append(index)
    needed = documents_needed(len(sample))
    frequent = (word for word, rows in indices.items() if word and len(rows) >= needed)
    ordered: list[tuple[str, str, list[int]]] = []  # two labels, and the documents that have them in that order
    for earlier, later in permutations(islice(frequent, _MAX_LABELS), 2):
        pairs = {row: (held, indices[later][row]) for row, held in indices[earlier].items() if row in indices[later]}
        hits = [row for row, (before, after) in pairs.items() if before[-1] < after[0]]
        chances = [1 / comb(len(before) + len(after), len(before)) for before, after in pairs.values()]
        if len(hits) >= needed and is_sure(len(hits), chances):
            ordered.append((earlier, later, hits))
    if not ordered:
        return None
    # All go at once: a label that was left alone could no longer be shown to keep an order.
    labels = sorted({label for earlier, later, _ in ordered for label in (earlier, later)})
    # But a word of the prose, such as `The`, only seems ordered because the sentences after it open with a label.
    labels = [label for label in labels if _documents_using(label, sample) < needed] or labels
    labelled = [sample[row][held[0]] for label in labels for row, held in indices[label].items()]
    rules = label_rules(labelled, sample) or tuple(Rule(label, "text", "sentence", "word") for label in labels)
    earlier, later, hits = ordered[0]
    example = excerpt(sample[hits[0]][indices[later][hits[0]][0]], 0, len(later))
    return Leak(f"the label '{earlier}' comes before '{later}'", len(hits), example, rules)


def _documents_using(word: str, sample: list[Document]) -> int:
    """Count the documents that have the word, in lower case, in the middle of a sentence."""
    spaced = f" {word.lower()} "
    return sum(any(spaced in sentence for sentence in document) for document in sample)
