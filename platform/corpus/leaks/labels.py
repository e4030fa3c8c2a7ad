"""Find labels that open sentences in a fixed order, such as `METHODS:` before `RESULTS:`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, permutations
from math import comb

from cohlab.platform.corpus.leaks.cues import excerpt
from cohlab.platform.corpus.leaks.evidence import Document, Leak, documents_needed, is_sure
from cohlab.platform.corpus.leaks.remedies import label_rules
from cohlab.platform.corpus.leaks.rules import Rule

_MOST_LABELS = 20


def find_ordered_labels(sample: list[Document]) -> Iterator[Leak]:
    """Yield each pair of first words of which one always comes before the other, wherever they stand."""
    indices: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))  # by word, then by document
    for row, document in enumerate(sample):
        for index, sentence in enumerate(document):
            indices[sentence.partition(" ")[0]][row].append(index)
    needed = documents_needed(len(sample))
    frequent = (word for word, rows in indices.items() if word and len(rows) >= needed)
    for earlier, later in permutations(islice(frequent, _MOST_LABELS), 2):
        pairs = {row: (held, indices[later][row]) for row, held in indices[earlier].items() if row in indices[later]}
        hits = [row for row, (before, after) in pairs.items() if before[-1] < after[0]]
        chances = [1 / comb(len(before) + len(after), len(before)) for before, after in pairs.values()]
        if len(hits) >= needed and is_sure(len(hits), chances):
            labelled = [sample[row][held[0]] for row in hits for held in pairs[row]]
            rules = label_rules(labelled, sample)
            rules = rules or tuple(Rule(word, "text", "sentence", "word") for word in (earlier, later))
            example = excerpt(labelled[1], 0, len(later))
            yield Leak(f"the label '{earlier}' comes before '{later}'", len(hits), example, rules)
