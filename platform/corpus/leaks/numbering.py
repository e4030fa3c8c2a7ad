"""Find counters at the start or the end of sentences, such as `1.`, `(ii)` or `[00:12]`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from math import factorial
from typing import NamedTuple

from cohlab.platform.corpus.leaks.cues import excerpt
from cohlab.platform.corpus.leaks.evidence import Document, Leak, documents_needed, is_sure
from cohlab.platform.corpus.leaks.rules import COUNTERS, Rule, masked

# Counting from 1 through most of a text is so rare in prose that a few such documents are enough.
_FROM_ONE_SHARE = 0.05
_FROM_ONE_DOCUMENTS = 8
_COMMON_FORM = 0.05  # of the numbered documents; a form that is rarer cannot be told from a document's own text
_END_CHARACTERS = 40
_UNITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMAN_VALUES = {"x" * (value // 10) + _UNITS[value % 10]: value for value in range(1, 40)}
_SIGNS = r"[^\w\s]*+"
_CLOSING = rf"{_SIGNS}(?: [^\w\s]++(?= |$))?"  # in tokenized text, a space stands before it
_NUMBERS = r"\d++(?:[^\s\d]{1,8}?\d++)*+"  # 12, 3.1 or 7_s2


def _pattern(side: str, style: str) -> re.Pattern[str]:
    """Return a pattern for a counter with what frames it. Letters count only at the start, and without a word."""
    if style != "digits":
        return re.compile(rf"^(?:[^\w\s]++ ?)?(?P<counter>{COUNTERS[style]})(?!\w){_CLOSING}")
    if side == "start":
        return re.compile(rf"^(?:[^\s\d]++ )??[^\s\d]*+(?P<counter>{_NUMBERS})(?!\w){_CLOSING}")
    opening = r"(?:(?<!\S)(?:[(\[] |[^\s\d.]*+)|[(\[#]?)"
    return re.compile(rf"{opening}(?P<counter>{_NUMBERS}){_CLOSING}(?: \.)?$")


class _Counter(NamedTuple):
    form: str  # with a 0 for the counter, as in (0)
    value: tuple[int, ...]
    is_glued: bool  # a word follows it without a space


def find_numbering(sample: list[Document]) -> Iterator[Leak]:
    """Yield a leak for each style of counter that rises or falls through the documents."""
    for side, style in [*product(["start"], COUNTERS), ("end", "digits")]:
        pattern = _pattern(side, style)
        numbered: list[tuple[Document, list[_Counter]]] = []
        chances = []
        for document in sample:
            counters = _counters(document, pattern, side, style)
            if len(counters) < max(2, len(document) / 2):  # the splitter may have made a sentence of each counter
                continue
            values = [counter.value for counter in counters]
            rising = sorted(set(values))
            chances.append(2 / factorial(min(len(values), 20)) if len(values) > 2 else 1 / 2)
            if values == rising or (len(values) > 2 and values == rising[::-1]):
                numbered.append((document, counters))
        hits = [counters for _, counters in numbered]
        if hits and _are_enough(hits, len(sample)) and is_sure(len(hits), chances):
            what = f"a line number stands at the {side} of each sentence"
            yield Leak(what, len(hits), _example(numbered[0][0], side), _rules(hits, side, style))


def _counters(document: Document, pattern: re.Pattern[str], side: str, style: str) -> list[_Counter]:
    """Return the document's counters that have its most common form."""
    by_form: dict[str, list[_Counter]] = defaultdict(list)
    for sentence in document:
        if side == "start":
            match = pattern.match(sentence)
        else:
            match = pattern.search(sentence, max(len(sentence) - _END_CHARACTERS, 0))
        if not match:
            continue
        counter = masked(match["counter"]) if style == "digits" else "0"
        form = sentence[match.start() : match.start("counter")] + counter + sentence[match.end("counter") : match.end()]
        is_glued = sentence[match.end() : match.end() + 1].isalnum()
        by_form[form].append(_Counter(form, _value(match["counter"], style), is_glued))
    return max(by_form.values(), key=len, default=[])


def _value(counter: str, style: str) -> tuple[int, ...]:
    if style == "digits":
        return tuple(int(number[:18]) for number in re.findall(r"\d+", counter))
    if style.endswith("roman"):
        return (_ROMAN_VALUES[counter.lower()],)
    return (ord(counter.lower()) - ord("a") + 1,)


def _are_enough(hits: list[list[_Counter]], sample_size: int) -> bool:
    from_one = sum(counters[0].value[-1] <= 1 for counters in hits)
    is_common = len(hits) >= documents_needed(sample_size)
    return is_common or from_one >= max(_FROM_ONE_SHARE * sample_size, _FROM_ONE_DOCUMENTS)


def _example(document: Document, side: str) -> str:
    shown = []
    for sentence in document[:2]:
        position = 0 if side == "start" else len(sentence)
        shown.append(excerpt(sentence, position, position))
    return '", then "'.join(shown)


def _rules(hits: list[list[_Counter]], side: str, style: str) -> tuple[Rule, ...]:
    """Return rules for the common forms. The longest comes first, so that `0 .` leaves no stop behind as `0` would."""
    documents = Counter(counters[0].form for counters in hits)
    glued = Counter(counters[0].form for counters in hits if counters[0].is_glued)
    forms = [form for form, count in documents.items() if count >= max(2, _COMMON_FORM * len(hits))]
    rules = []
    for form in sorted(forms, key=len, reverse=True):
        edge = "word" if form[0].isalnum() else "anywhere"
        ends = "anywhere" if 2 * glued[form] > documents[form] else "word"
        if any(map(str.isalpha, form)):  # prose has no `<s1>`, so it goes wherever it stands
            rules.append(Rule(form, style, edge, ends))
            continue
        # The splitter may hand a counter at the end of one sentence to the next, so both ends are cleaned.
        rules.append(Rule(form, style, "sentence", ends))
        if side == "end" or form[0] in "([":
            rules.append(Rule(form, style, edge, "sentence"))
    return tuple(rules)
