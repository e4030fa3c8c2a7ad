"""Find sentence breaks in text without capitals, where only the word before a period can show an abbreviation."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator

from cohlab.platform.corpus.text import lists
from cohlab.platform.corpus.text.wordlists import ABBREVIATIONS, BEFORE_NUMBER, words

_LOOK_BACK = 40  # characters before a stop that the rules may read

_NEVER_LAST = words("e.g eg i.e ie cf c.f vs v.s viz w.r.t wrt a.k.a aka resp approx incl mr mrs dr prof lt sgt capt")
_ABBREVIATIONS = frozenset(word.lower() for word in ABBREVIATIONS | BEFORE_NUMBER) | words("etc sr ave blvd")
# These are also words or names, so they count as abbreviations only before a number or another abbreviation.
_AMBIGUOUS = words("""
    am ann app arch art bull comb ed fig figs found invent jan let mag mar mat math med mod nat no not opt prop ref
    refs rep sec stat tab theo
""")
# These seldom follow an abbreviation within a sentence.
_OPENERS = words("""
    a after an finally he her here his however i it its moreover my our she the their then there these they this
    those we when you
""")
_CAPITAL_AFTER_STOP = re.compile(r"""[.!?]\W{0,3} \W{0,2}[A-Z]""")
# A stop with its closing marks, its references and a space; or with no space before a word that opens sentences.
_STOP = re.compile(
    r"""[.!?](?:(?P<closing>(?: ?['")\]]| ''(?= ))?(?<! ["'])["'”’)\]}$]{0,4})(?:\[[^\[\]]{1,40}\]){0,12} """
    r"""|(?<=[a-z]{2}.)(?=(?:we|the|this|these|they|he|she|our|then|however),? ))"""
)
_NEXT_WORD = re.compile(r"""["'`“‘ ]{0,3}(?P<word>[^\W\d_]{0,30})(?P<period> ?\.)?""")
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)*[^\W\d_]")
_SPEECH_TAG = re.compile(r"(?:[a-z]+ ){0,2}(?:said|says|asked|asks|replied|shouted|yelled|cried|exclaimed|screamed)\b")
_MORE_PUNCTUATION = re.compile(r"[.,;:)\]=!?]|['\"]+(?: |$)")


def is_uncased(text: str) -> bool:
    """Return whether no sentence starts with a capital. Acronyms and `I` may keep theirs."""
    if text.islower():
        return True
    return text.lstrip()[:1].islower() and not _CAPITAL_AFTER_STOP.search(" ".join(text.split()))


def find_breaks(text: str, enclosed: bytearray) -> Iterator[int]:
    """Yield the position at which each sentence after the first starts. None ends at an `enclosed` character."""
    sentence_start = 0
    for stop in _STOP.finditer(text):
        if not enclosed[stop.end() - 1] and _ends_sentence(text, sentence_start, stop):
            sentence_start = stop.end()
            yield sentence_start


def _ends_sentence(text: str, sentence_start: int, stop: re.Match[str]) -> bool:
    stop_start, next_start = stop.span()
    ending = text[max(sentence_start, stop_start - _LOOK_BACK) : stop_start]
    before, _, word = ending.removesuffix(" ").rpartition(" ")  # tokenized text has a space before the stop
    sentence_is_empty = not before and not word.strip(".")
    if sentence_is_empty or _MORE_PUNCTUATION.match(text, next_start):
        return False
    if lists.is_marker(before, word + stop[0].strip()):
        return False
    if text[stop_start] != ".":
        return not (stop["closing"] and _SPEECH_TAG.match(text, next_start))  # "stop!" he said.
    return _ends_at_period(text, before, word.lstrip("([{\"'`“‘~").lower(), next_start)


def _ends_at_period(text: str, before: str, word: str, next_start: int) -> bool:
    """Return whether the period after `word` ends a sentence, rather than only an abbreviation."""
    following = _NEXT_WORD.match(text, next_start)
    assert following  # every part of the pattern is optional
    next_word, next_has_period = following["word"].lower(), bool(following["period"])
    if word in _NEVER_LAST:
        return False
    if word in _AMBIGUOUS:
        before_number = text[next_start].isdigit() or text[next_start] in "(["
        before_abbreviation = next_has_period and next_word in _ABBREVIATIONS
        return not (before_number or before_abbreviation)
    is_unit_of_number = len(word) == 1 and word.isalpha() and (before[-1:].isdigit() or before[-1:] == "$")
    if is_unit_of_number:
        return not next_has_period
    if word in _ABBREVIATIONS or word.endswith(".") or _INITIALS.fullmatch(word):
        return next_word in _OPENERS and not next_has_period
    return True
