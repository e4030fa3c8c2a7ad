"""Cues: the words, affixes and signs of a sentence that the guard tries, and the text that one is part of."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cohlab.platform.corpus.leaks.rules import masked

_LETTER = r"[^\W\d_]"
KINDS = {
    "chunk": r"(?<!\S){}(?!\S)",  # all that stands between two spaces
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
_NUMBER_OR_SIGNS = re.compile(r"\d+|[^\w\s]+|_")
_LONE_NUMBER = re.compile(r"\b\d+\b")
_WORD_AFFIXES = (2, 3, 4)
_SENTENCE_AFFIXES = (1, 2, 3, 4, 6, 8, 12)
_LONGEST_NAME = 60
_LONGEST_STRETCH = 120  # characters on each side of a cue
_MARGIN = 40  # characters around the cue in an example
_FEW_WORDS = 10
_AGREEING = 0.95  # of a cue's occurrences must share the text beside it


class Cue(NamedTuple):
    """Something that a sentence has or lacks, and that might tell its position."""

    kind: str  # one of KINDS
    text: str

    def pattern(self) -> re.Pattern[str]:
        """Return the regular expression that finds the cue in a sentence."""
        literal = re.escape(self.text)
        if self.kind in _ANY_NUMBER:
            literal = literal.replace("0", r"\d+")
        return re.compile(KINDS[self.kind].format(literal))


class CueLister:
    """Lists the cues of sentences. It remembers those of each chunk, as chunks repeat."""

    def __init__(self) -> None:
        self._of_chunk: dict[str, frozenset[Cue]] = {}

    def cues(self, sentence: str) -> set[Cue]:
        """Return every cue that the sentence has."""
        text = masked(sentence)
        cues = {Cue("sentence", text)}
        cues.update(Cue("start", text[:size]) for size in _SENTENCE_AFFIXES)
        cues.update(Cue("end", text[-size:]) for size in _SENTENCE_AFFIXES)
        return cues.union(*[self._of_chunk.get(chunk) or self._learn(chunk) for chunk in sentence.split()])

    def _learn(self, chunk: str) -> frozenset[Cue]:
        cues = [Cue("chunk", chunk)]
        for word in _WORD.findall(chunk):
            cues.append(Cue("word", word))
            for size in _WORD_AFFIXES:
                cues += [Cue("head", word[:size]), Cue("tail", word[-size:])]
        for run in _NUMBER_OR_SIGNS.findall(chunk):
            cues += [Cue("number", run)] if run.isdigit() else [Cue("sign", signs) for signs in (run, *run)]
        self._of_chunk[chunk] = frozenset(cues)
        return self._of_chunk[chunk]


class Stretch(NamedTuple):
    """A part of a sentence."""

    sentence: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.sentence[self.start : self.end]

    @property
    def name(self) -> str:
        """The text, cut short for a message."""
        return self.text if len(self.text) <= _LONGEST_NAME else f"{self.text[:_LONGEST_NAME]}..."

    @property
    def starts_within_word(self) -> bool:
        return self.start > 0 and self.sentence[self.start - 1 : self.start + 1].isalnum()

    @property
    def ends_within_word(self) -> bool:
        return self.end < len(self.sentence) and self.sentence[self.end - 1 : self.end + 1].isalnum()


def stretches(cue: Cue, sentences: Sequence[str]) -> list[Stretch]:
    """Widen the cue in these sentences to the text that nearly all of them share: `eos` to `<eos>`.

    Sentences that do not share it are left out.
    """
    matches = list(filter(None, map(cue.pattern().search, sentences)))
    before, agreeing = _shared_start([match.string[: match.start()][::-1] for match in matches])
    matches = [matches[index] for index in agreeing]
    after, agreeing = _shared_start([match.string[match.end() :] for match in matches])
    matches = [matches[index] for index in agreeing]
    widened = [_trimmed(match, match.start() - before, match.end() + after) for match in matches]
    # Part of a word is a cue only if it is glued to all sorts of words. `th` in `fourth` and `fifth` is not.
    whole_words = list(map(_to_whole_words, widened))
    spellings = Counter(masked(stretch.text) for stretch in whole_words).most_common(_FEW_WORDS)
    has_few_words = sum(count for _, count in spellings if count > 1) >= _AGREEING * len(whole_words)
    return whole_words if has_few_words or " " in typical(widened).text else widened


def _trimmed(match: re.Match[str], start: int, end: int) -> Stretch:
    """Drop what the cue's neighbours happen to share: parts of words, spaces, and a stop that stands apart."""
    sentence = match.string
    if Stretch(sentence, start, end).starts_within_word and " " in sentence[start : match.start()]:
        start = sentence.index(" ", start)
    if Stretch(sentence, start, end).ends_within_word and " " in sentence[match.end() : end]:
        end = sentence.rindex(" ", 0, end)
    text = sentence[start:end]
    core = text.strip().removeprefix(". ").removesuffix(" .")
    start += text.rindex(core) if text.strip().startswith(". ") else text.index(core)
    return Stretch(sentence, start, start + len(core))


def _to_whole_words(stretch: Stretch) -> Stretch:
    while stretch.starts_within_word:
        stretch = stretch._replace(start=stretch.start - 1)
    while stretch.ends_within_word:
        stretch = stretch._replace(end=stretch.end + 1)
    return stretch


def typical(occurrences: Sequence[Stretch]) -> Stretch:
    """Return the first of those with the most common spelling."""
    spellings = Counter(masked(stretch.text) for stretch in occurrences)
    return max(occurrences, key=lambda stretch: spellings[masked(stretch.text)])


def _shared_start(texts: list[str]) -> tuple[int, list[int]]:
    """Return the length of the start that nearly all texts share, in any case and with any number, and which do."""
    folded = [_LONE_NUMBER.sub(lambda number: "0" * len(number[0]), text[:_LONGEST_STRETCH]).lower() for text in texts]
    size = 0
    agreeing = list(range(len(texts)))
    while True:
        character, count = Counter(folded[index][size : size + 1] for index in agreeing).most_common(1)[0]
        if not character or count < _AGREEING * len(texts):
            return size, agreeing
        agreeing = [index for index in agreeing if folded[index][size : size + 1] == character]
        size += 1


def excerpt(sentence: str, start: int, end: int) -> str:
    """Return that part of the sentence with a margin, and dots where it is cut."""
    end = min(end, start + _LONGEST_NAME) + _MARGIN
    start = max(start - _MARGIN, 0)
    before = "..." if start > 0 else ""
    after = "..." if end < len(sentence) else ""
    return before + sentence[start:end] + after
