"""Split English prose into sentences.

Each period, question mark or exclamation mark is a *stop*, and may or may not end a sentence. Rules decide the stops
that sentencex gets wrong in scientific and informal text, and sentencex decides the rest.
"""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from sentencex import segment

from cohlab.platform.corpus.text import lists, uncased
from cohlab.platform.corpus.text.enclosed import enclosed_characters
from cohlab.platform.corpus.text.wordlists import (
    ABBREVIATIONS,
    BEFORE_NUMBER,
    COMMON_SHORT_WORDS,
    LOWER_CASE_ABBREVIATIONS,
    NEVER_LAST,
    OPENERS,
    SELDOM_LAST,
    words,
)

_LOOK_BACK = 40  # characters before a stop that the rules may read

_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
# A stop, with all that lies between it and the next sentence.
_STOP = re.compile(
    r"""[.!?](?:
        \ \$\$?\ (?=[A-Z][a-z]+,?\ )                # the end of a formula that holds the stop
        | ["'”’)\]}$]{0,4}[ ]                       # closing marks, if any, and a space
        | ["'”’)]{0,2} (?P<references>              # citations or footnote marks, and a space
            (?:,?\[[^\[\]]{1,40}\]){1,12} | \(\d[\d,–-]{0,20}\) | ~?\\cite[pt]?\{[^{}]{1,200}\}
            | [⁰¹²³⁴-⁹*†‡][⁰¹²³⁴-⁹⁻˒,–-]{0,20} | (?<=[a-z)%”"]\.) \^?\d{1,3}(?:[,–-]\d{1,3}){0,12}
        )[ ]
        | ["”)]? (?=(?P<glued>[A-Z][a-z]{0,20})(?:[,:]|['’]s)?\ )  # no space before the next word
    )""",
    re.VERBOSE,
)
_REFERENCES_AFTER_SPACE = re.compile(r"(?:\[\d[\d, –-]{0,30}\] ?){1,12}(?:$|(?<= )(?=(?P<next_word>[A-Z][a-z]+),? ))")
_NEXT_WORD = re.compile(r"""["'`“‘(\[]{0,3}([^\W\d_]{0,30})(\.?)""")  # its letters, and its own period
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)*[^\W\d_]")
_CONTRACTION = re.compile(r"[a-z]{2,}['’](?:s|t|d|ll|re|ve)")
_LONG_OPENER = re.compile(r"[A-Z][a-z]{5,}(?:ly|al|ing|tions?|ments?)")  # Numerical, Simulations: not names
_PAIRED_MARKS = re.compile(r"""["'`“”‘’()\[\]{}]""")
_POSSIBLE_LAST_WORD = re.compile(r"(?:[^\W\d_]{2}|[\d%)\]}$”\"])$")
_ADDRESS_OR_PACS_CODE = re.compile(r"://|www\.|@|\d\d\.\d\d$")

_ABBREVIATIONS_AND_NUMERALS = ABBREVIATIONS | frozenset(lists.ROMAN_NUMERALS)
_LOWER_CASE_OPENERS = words("he i it she the then there they this we you")
_CONTINUATIONS = words("and or asked said says")  # Is it so? and if so, why?
_TWO_LETTER_WORDS = words("be by do go in is it me of on so to up us")
_CODE_MODULES = words("torch numpy scipy pandas sklearn keras jax flax java javax typing collections pathlib std")


def split_sentences(text: str) -> list[str]:
    """Return the sentences of `text`, with single spaces. A blank line always ends one; only white space is lost."""
    find_breaks = uncased.find_breaks if uncased.is_uncased(text) else _find_breaks
    sentences = []
    for lines in _BLANK_LINE.split(text):
        paragraph = " ".join(lines.split())
        if not paragraph:
            continue
        enclosed = enclosed_characters(paragraph)
        starts = [0, *find_breaks(paragraph, enclosed)]
        starts = lists.move_breaks_to_items(paragraph, starts, enclosed)
        sentences += [paragraph[start:end].rstrip() for start, end in pairwise([*starts, len(paragraph)])]
    return sentences


def _find_breaks(text: str, enclosed: bytearray) -> Iterator[int]:
    """Yield the position at which each sentence after the first starts."""
    sentencex_breaks: set[int] | None = None  # computed only if the rules leave a stop open
    sentence_start = 0
    for stop in _STOP.finditer(text):
        next_start = stop.end()
        if enclosed[next_start - 1]:
            continue
        ends_sentence = _ends_by_rule(text, sentence_start, stop)
        if ends_sentence is None:
            sentencex_breaks = sentencex_breaks or _sentencex_breaks(text)
            ends_sentence = next_start in sentencex_breaks
        if not ends_sentence:
            continue
        # References after the space belong to the sentence before, unless the paragraph is a list of references.
        if text[next_start] == "[" and text[0] != "[":
            references = _REFERENCES_AFTER_SPACE.match(text, next_start)
            if references and references.end() == len(text):
                return
            if references and references["next_word"] in OPENERS:
                next_start = references.end()
        sentence_start = next_start
        yield sentence_start


def _sentencex_breaks(text: str) -> set[int]:
    """Return the positions at which sentencex would start a sentence."""
    # sentencex never splits between paired marks, and takes primes and apostrophes for such pairs.
    without_marks = _PAIRED_MARKS.sub(" ", text)
    ends = accumulate(map(len, segment("en", without_marks)))
    return {text.rfind(" ", max(end - _LOOK_BACK, 0), end) + 1 for end in ends}


def _ends_by_rule(text: str, sentence_start: int, stop: re.Match[str]) -> bool | None:
    """Return whether the sentence ends at `stop`, or None if no rule applies."""
    stop_start, next_start = stop.span()
    before, _, word = text[max(sentence_start, stop_start - _LOOK_BACK) : stop_start].rpartition(" ")
    if stop.lastgroup:  # references, or the next word, follow without a space
        return not lists.is_marker(before, word + ".") and _ends_without_space(text, word.lstrip("([{"), stop)
    is_plain_word = word.isalpha() and word.islower() and len(word) > 1 and word not in _ABBREVIATIONS_AND_NUMERALS
    if is_plain_word and text[next_start].isupper():
        return True  # the usual case, decided early for speed
    if lists.is_marker(before, word + stop[0].rstrip()):
        return False
    return _ends_with_space(text, before, word.lstrip("([{\"'`“‘~"), stop)


def _ends_with_space(text: str, before: str, word: str, stop: re.Match[str]) -> bool | None:
    """Decide a stop that a space follows. `word` is the one before the stop, and `before` precedes that."""
    next_start = stop.end()
    next_word, next_has_period, next_is_opener = _look_ahead(text, word, next_start)
    is_bare_period = stop[0] == ". "

    sentence_is_empty = not before and not word.strip(".")
    if sentence_is_empty or text[next_start] in ".,;:)]=":
        return False
    if is_bare_period and word in NEVER_LAST:
        return False
    if next_is_opener:
        return True
    if is_bare_period:
        if word in SELDOM_LAST or (word in BEFORE_NUMBER and text[next_start].isdigit()):
            return False
        if word.istitle() and next_has_period and next_word in SELDOM_LAST:  # a journal: Semiclass. Opt.
            return False
        if _INITIALS.fullmatch(word):  # of a name, unless it is a variable or the unit of a number
            is_symbol = len(word) == 1 and (word.islower() or before[-1:].isdigit() or before[-1:] == "$")
            return is_symbol and next_word[:1].isupper() and not next_has_period
    if lists.starts_item(text, next_start):
        return True
    if next_word.islower() and text[next_start] != "(":
        return _ends_before_lower_case(word, stop[0], next_word)
    may_be_abbreviation = is_bare_period and (word.istitle() or word.endswith("."))
    if next_word[:1].isupper() and not may_be_abbreviation:
        return True  # sentencex takes words such as "them" and "system" for abbreviations
    return None


def _ends_before_lower_case(word: str, stop: str, next_word: str) -> bool:
    """Decide a stop before a word without a capital, which starts a sentence in informal writing."""
    if stop in ("? ", "! "):
        return next_word not in _CONTINUATIONS and (not word or _is_ordinary(word))
    if stop != ". " or word in LOWER_CASE_ABBREVIATIONS:
        return False
    if not word or _is_ordinary(word):
        return True
    # Before a word that usually starts a sentence, a rarer word or a name is no abbreviation either.
    shortest = 3 if word.islower() else 6
    return next_word in _LOWER_CASE_OPENERS and word.isalpha() and len(word) >= shortest


def _is_ordinary(word: str) -> bool:
    """Return whether `word` is in lower case, and too long or too common to be an abbreviation."""
    if word in COMMON_SHORT_WORDS or _CONTRACTION.fullmatch(word):
        return True
    return word.isalpha() and word.islower() and len(word) >= 5


def _ends_without_space(text: str, word: str, stop: re.Match[str]) -> bool:
    """Decide a stop after `word` that references, or the next word, follow at once."""
    next_word, next_has_period, next_is_opener = _look_ahead(text, word, stop.end())
    if word in NEVER_LAST or next_has_period or not next_word[:1].isupper():
        return False
    if stop["references"]:
        return _ends_before_references(word, stop["references"], next_is_opener)
    if not _POSSIBLE_LAST_WORD.search(word):
        return False
    if _ADDRESS_OR_PACS_CODE.search(word) and len(next_word) < 3:
        return False
    if next_is_opener and len(next_word) > 1:
        return True
    is_plain_word = word.islower() and word.replace("-", "").isalpha() and (len(word) > 2 or word in _TWO_LETTER_WORDS)
    if not is_plain_word and word[-1] not in "%)":
        return False
    if word in _CODE_MODULES or word in SELDOM_LAST or next_word in SELDOM_LAST:  # torch.Tensor, Phys.Rev
        return False
    return next_is_opener or len(next_word) > 2


def _ends_before_references(word: str, references: str, next_is_opener: bool) -> bool:
    """Decide a stop that a citation follows, as in `pressure.[4]`, or only seems to, as in `Tab.2`."""
    may_be_abbreviation = word in BEFORE_NUMBER or word in SELDOM_LAST or len(word) < 3 or "." in word
    if references[0].isdigit() and word[-1:].isalpha() and may_be_abbreviation:
        return word in _TWO_LETTER_WORDS
    return next_is_opener or not (word in SELDOM_LAST or _INITIALS.fullmatch(word))


def _look_ahead(text: str, last_word: str, position: int) -> tuple[str, bool, bool]:
    """Return the word at `position`, whether it has a period, and whether it typically opens a sentence."""
    match = _NEXT_WORD.match(text, position)
    assert match  # every part of the pattern is optional
    word, period = match.groups()
    if period:
        return word, True, False
    first_letter_after = text[match.end() + 1 : match.end() + 2]
    if word in ("A", "I"):
        is_opener = first_letter_after.isalpha()  # not Phys. Rev. A 69
    elif word in OPENERS:
        is_opener = True
    else:
        may_be_name = "." in last_word or first_letter_after.isupper()  # U.S. Geological Survey
        is_opener = not may_be_name and bool(_LONG_OPENER.fullmatch(word))
    return word, False, is_opener
