"""Sentence breaks in text without capitals, where only the word before a stop shows an abbreviation."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator

from cohlab.platform.corpus.text import lists
from cohlab.platform.corpus.text.wordlists import ABBREVIATIONS, BEFORE_NUMBER, words

_NEVER_LAST = words("e.g eg i.e ie cf c.f vs v.s viz w.r.t wrt a.k.a aka resp approx incl mr mrs dr prof lt sgt capt")
_KNOWN = frozenset(each.lower() for each in ABBREVIATIONS | BEFORE_NUMBER) | words("etc sr ave blvd")
# Also words or names, so abbreviations only before a number or another abbreviation.
_ALSO_WORDS = words("""
    am ann app arch art bull comb ed fig figs found invent jan let mag mar mat math med mod nat no not opt prop ref
    refs rep sec stat tab theo
""")
# These seldom follow an abbreviation within a sentence.
_OPENERS = words("""
    a after an finally he her here his however i it its moreover my our she the their then there these they this
    those we when you
""")
_CAPITAL_START = re.compile(r"""[.!?]\W{0,3} \W{0,2}[A-Z]""")
_STOP = re.compile(
    r"""[.!?](?:(?P<closing>(?: ?['")\]]| ''(?= ))?(?<! ["'])["'”’)\]}$]{0,4})(?:\[[^\[\]]{1,40}\]){0,12} """
    r"""|(?<=[a-z]{2}.)(?=(?:we|the|this|these|they|he|she|our|then|however),? ))"""
)
_NEXT = re.compile(r"""["'`“‘ ]{0,3}([^\W\d_]{0,30})( ?\.)?""")
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)*[^\W\d_]")
_SPEECH = re.compile(r"(?:[a-z]+ ){0,2}(?:said|says|asked|asks|replied|shouted|yelled|cried|exclaimed|screamed)\b")
_CONTINUES = re.compile(r"[.,;:)\]=!?]|['\"]+(?: |$)")
_LOOK_BACK = 40


def is_uncased(text: str) -> bool:
    """Whether no sentence starts with a capital. Acronyms and `I` may keep theirs."""
    return text.islower() or (text.lstrip()[:1].islower() and not _CAPITAL_START.search(" ".join(text.split())))


def breaks(text: str, enclosed: bytearray) -> Iterator[int]:
    """Where each sentence after the first starts. None does at a character that is `enclosed`."""
    start = 0
    for stop in _STOP.finditer(text):
        if not enclosed[stop.end() - 1] and _ends(text, start, stop):
            yield (start := stop.end())


def _ends(text: str, start: int, stop: re.Match[str]) -> bool:
    at, end = stop.span()
    earlier, _, word = text[max(start, at - _LOOK_BACK) : at].removesuffix(" ").rpartition(" ")
    if (
        not (earlier or word.strip("."))
        or _CONTINUES.match(text, end)
        or lists.is_marker(earlier, word + stop[0].strip())
    ):
        return False
    if text[at] != ".":
        return not (stop["closing"] and _SPEECH.match(text, end))
    word = word.lstrip("([{\"'`“‘~").lower()
    following = _NEXT.match(text, end)
    assert following  # every part of the pattern is optional
    next_word, dotted = following[1].lower(), following[2]
    if word in _NEVER_LAST:
        return False
    if word in _ALSO_WORDS:
        return not (text[end].isdigit() or text[end] in "([" or (dotted and next_word in _KNOWN))
    if len(word) == 1 and word.isalpha() and (earlier[-1:].isdigit() or earlier[-1:] == "$"):
        return not dotted  # the unit of a number
    if word in _KNOWN or word.endswith(".") or _INITIALS.fullmatch(word):
        return next_word in _OPENERS and not dotted
    return True
