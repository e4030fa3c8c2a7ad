"""The tokens and affixes of a sentence that the guard tries, and the text that one of them stands for."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

Mark = tuple[str, str]  # one of KINDS, and its text

_LETTER = r"[^\W\d_]"
KINDS = {
    "chunk": r"(?<!\S){}(?!\S)",
    "word": rf"(?<!{_LETTER}){{}}(?!{_LETTER})",
    "head": rf"(?<!{_LETTER}){{}}",
    "tail": rf"{{}}(?!{_LETTER})",
    "number": r"(?<!\d){}(?!\d)",
    "sign": "{}",
    # In these three, a 0 stands for any number.
    "start": "^{}",
    "end": "{}$",
    "sentence": "^{}$",
}
_ANY_NUMBER = ("start", "end", "sentence")
_WORD = re.compile(f"{_LETTER}+")
_OTHER = re.compile(r"\d+|[^\w\s]+|_")
_NUMBER = re.compile(r"\d+")
_LONE_NUMBER = re.compile(r"\b\d+\b")
_WORD_AFFIXES = (2, 3, 4)
_SENTENCE_AFFIXES = (1, 2, 3, 4, 6, 8, 12)
_LONGEST_NAME = 60
_MARGIN = 40  # characters around the mark in an example
_AGREEING = 0.8


def pattern(mark: Mark) -> re.Pattern[str]:
    kind, text = mark
    literal = re.escape(text).replace("0", r"\d+") if kind in _ANY_NUMBER else re.escape(text)
    return re.compile(KINDS[kind].format(literal))


class Marks:
    """Gives each sentence's marks; it remembers those of each run of characters between spaces."""

    def __init__(self) -> None:
        self._of_chunk: dict[str, frozenset[Mark]] = {}

    def of(self, sentence: str) -> set[Mark]:
        chunks, masked = sentence.split(), _NUMBER.sub("0", sentence)
        found = {("sentence", masked)}
        found.update(("start", masked[:size]) for size in _SENTENCE_AFFIXES)
        found.update(("end", masked[-size:]) for size in _SENTENCE_AFFIXES)
        return found.union(*[self._of_chunk.get(each) or self._learn(each) for each in chunks])

    def _learn(self, chunk: str) -> frozenset[Mark]:
        found = [("chunk", chunk)]
        for word in _WORD.findall(chunk):
            found.append(("word", word))
            for size in _WORD_AFFIXES:
                found += [("head", word[:size]), ("tail", word[-size:])]
        for run in _OTHER.findall(chunk):
            found += [("number", run)] if run.isdigit() else [("sign", each) for each in (run, *run)]
        self._of_chunk[chunk] = marks = frozenset(found)
        return marks


class Occurrences:
    """A mark in some of the sentences that hold it."""

    def __init__(self, mark: Mark, sentences: Sequence[str]) -> None:
        self._found = list(filter(None, map(pattern(mark).search, sentences)))

    @cached_property
    def _example(self) -> tuple[str, int, int]:
        """A sentence, and the stretch around the mark that nearly all the others have too: `<eos>` for `eos`."""
        before, agreeing = _shared([each.string[: each.start()][::-1] for each in self._found])
        found = [self._found[index] for index in agreeing]
        after, agreeing = _shared([each.string[each.end() :] for each in found])
        found = [found[index] for index in agreeing]
        spellings = Counter(each.string[each.start() - before : each.end()] for each in found)
        first = max(found, key=lambda each: spellings[each.string[each.start() - before : each.end()]])
        sentence, start, end = first.string, first.start() - before, first.end() + after
        # Letters that the neighbouring words happen to share are no part of it.
        if start and sentence[start - 1 : start + 1].isalnum() and " " in sentence[start : first.start()]:
            start = sentence.index(" ", start)
        if sentence[end : end + 1] and sentence[end - 1 : end + 1].isalnum() and " " in sentence[first.end() : end]:
            end = sentence.rindex(" ", 0, end)
        return sentence, start, end

    @property
    def name(self) -> str:
        sentence, start, end = self._example
        name = sentence[start:end].strip().removeprefix(". ").removesuffix(" .")
        return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."

    @property
    def example(self) -> str:
        return excerpt(*self._example)


def _shared(texts: list[str]) -> tuple[int, list[int]]:
    """The length of the start that most of the texts share, in any case and with any number; and those that do."""
    masked = [_LONE_NUMBER.sub(lambda number: "0" * len(number[0]), each[:_LONGEST_NAME]).lower() for each in texts]
    size, agreeing = 0, list(range(len(texts)))
    while True:
        ((start, count),) = Counter(masked[index][: size + 1] for index in agreeing).most_common(1)
        if len(start) <= size or count < _AGREEING * len(texts):
            return size, agreeing
        size, agreeing = size + 1, [index for index in agreeing if masked[index].startswith(start)]


def excerpt(sentence: str, start: int, end: int) -> str:
    start, end = max(start - _MARGIN, 0), min(end, start + _LONGEST_NAME) + _MARGIN
    return "..." * (start > 0) + sentence[start:end] + "..." * (end < len(sentence))
