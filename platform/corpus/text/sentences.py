"""Split English prose into sentences: sentencex, with rules for the scientific text that it gets wrong."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from sentencex import segment

from cohlab.platform.corpus.text import lists, uncased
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

_LONG_OPENER = re.compile(r"[A-Z][a-z]{5,}(?:ly|al|ing|tions?|ments?)")  # Numerical, Simulations: not names

_PARAGRAPH = re.compile(r"\n[ \t\r]*\n")
# A stop with its closing marks or references and the space after them, or one whose space was left out.
_STOP = re.compile(
    r"""[.!?](?:
        \ \$\$?\ (?=[A-Z][a-z]+,?\ )
        | ["'”’)\]}$]{0,4}[ ]
        | ["'”’)]{0,2} (?P<references>
            (?:,?\[[^\[\]]{1,40}\]){1,12} | \(\d[\d,–-]{0,20}\) | ~?\\cite[pt]?\{[^{}]{1,200}\}
            | [⁰¹²³⁴-⁹*†‡][⁰¹²³⁴-⁹⁻˒,–-]{0,20} | (?<=[a-z)%”"]\.) \^?\d{1,3}(?:[,–-]\d{1,3}){0,12}
        )[ ]
        | ["”)]? (?=(?P<glued>[A-Z][a-z]{0,20})(?:[,:]|['’]s)?\ )
    )""",
    re.VERBOSE,
)
# $$...$$, $...$ unless it runs from one price to the next, \(...\) and \[...\].
_FORMULA = re.compile(
    r"""\$\$[^$]{1,600}\$\$
    | \$ (?<!\\\$) (?! \d[\d,.]*[a-zA-Z]{0,2}[.,;)]?\ [A-Za-z]{2,}\ [^$]{0,300}\$\d ) [^$]{1,300} \$
    | \\\( (?:(?!\\\().){1,300}? \\\) | \\\[ (?:(?!\\\[).){1,600}? \\\]""",
    re.VERBOSE,
)
# The same in tokenized text: each sign is followed by a number, and words but no mathematics lie between them.
_TWO_PRICES = re.compile(r"\$ ?\d(?=[^$]*? [A-Za-z]{2,} )[^$\\^_={}<>+]*+\$ ?\d")
_PROSE = re.compile(r"[A-Za-z\d%]\. [A-Z][a-z]*,? [a-z]{2,},? ")  # shows that two dollar signs are no formula
_BRACKETED = re.compile(r"\([^()]{1,200}\)|\[[^\[\]]{1,300}\]")
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)*[^\W\d_]")
_NEXT_WORD = re.compile(r"""["'`“‘(\[]{0,3}([^\W\d_]{0,30})(\.?)""")
_PAIRED_MARKS = re.compile(r"""["'`“”‘’()\[\]{}]""")
_SPACED_REFERENCES = re.compile(r"(?:\[\d[\d, –-]{0,30}\] ?){1,12}(?:$|(?<= )(?=([A-Z][a-z]+),? ))")
_LOOK_BACK = 40
_SUBJECTS = words("he i it she the then there they this we you")
_CONTINUATIONS = words("and or asked said says")  # Is it so? and if so, why?
_CONTRACTION = re.compile(r"[a-z]{2,}['’](?:s|t|d|ll|re|ve)")
_NOT_PLAIN = ABBREVIATIONS | frozenset(lists.ROMAN)
_SHORT_WORDS = words("be by do go in is it me of on so to up us")
_MODULES = words("torch numpy scipy pandas sklearn keras jax flax java javax typing collections pathlib std")
_GLUED_END = re.compile(r"(?:[^\W\d_]{2}|[\d%)\]}$”\"])$")
_NO_PROSE = re.compile(r"://|www\.|@|\d\d\.\d\d$")  # an address, or a PACS code


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, with single spaces. A blank line always ends one; only spaces are dropped."""
    sentences, cased = [], not uncased.is_uncased(text)
    for paragraph in _PARAGRAPH.split(text):
        if paragraph := " ".join(paragraph.split()):
            enclosed = _enclosed(paragraph)
            starts = [0, *(_breaks if cased else uncased.breaks)(paragraph, enclosed)]
            cuts = [*lists.starting_at_items(paragraph, starts, enclosed), len(paragraph)]
            sentences += [paragraph[start:end].rstrip() for start, end in pairwise(cuts)]
    return sentences


def _breaks(text: str, enclosed: bytearray) -> Iterator[int]:
    """Where each sentence after the first starts."""
    proposed: set[int] | None = None
    start = 0
    for stop in _STOP.finditer(text):
        end = stop.end()
        if enclosed[end - 1]:
            continue
        verdict = _ruling(text, start, stop)
        if verdict is None:
            proposed = proposed or _library_breaks(text)
            verdict = end in proposed
        if verdict and text[end] == "[" != text[0] and (cited := _SPACED_REFERENCES.match(text, end)):
            if cited.end() == len(text):
                return
            end = cited.end() if cited[1] in OPENERS else end  # they belong to what they follow
        if verdict:
            yield (start := end)


def _enclosed(text: str) -> bytearray:
    """For each character, whether it lies within a formula or a short pair of brackets."""
    flags = bytearray(len(text))
    spans = [each.span() for each in _BRACKETED.finditer(text)] if "(" in text or "[" in text else []
    has_formulas = "$" in text or "\\" in text
    position = 0
    while has_formulas and (formula := _FORMULA.search(text, position)):
        if ". " in formula[0] and (
            _PROSE.search(formula[0]) or _TWO_PRICES.match(text, formula.start(), formula.end() + 2)
        ):
            position = formula.start() + 1
        else:
            spans.append(formula.span())
            position = formula.end()
    for start, end in spans:
        flags[start:end] = b"\1" * (end - start)
    return flags


def _library_breaks(text: str) -> set[int]:
    # sentencex never splits between paired marks, and takes primes and apostrophes for such pairs.
    bare = _PAIRED_MARKS.sub(" ", text)
    breaks = set()
    for end in accumulate(map(len, segment("en", bare))):
        breaks.add(text.rfind(" ", max(end - _LOOK_BACK, 0), end) + 1)
    return breaks


def _ruling(text: str, start: int, stop: re.Match[str]) -> bool | None:
    """Whether the sentence that began at `start` ends at `stop`; None leaves it to the library."""
    at, end = stop.span()
    earlier, _, word = text[max(start, at - _LOOK_BACK) : at].rpartition(" ")
    if stop.lastgroup:
        return not lists.is_marker(earlier, word + ".") and _unspaced_ruling(text, word.lstrip("([{"), stop)
    if word.isalpha() and word.islower() and len(word) > 1 and text[end].isupper() and word not in _NOT_PLAIN:
        return True  # the usual case, decided early for speed
    if lists.is_marker(earlier, word + stop[0].rstrip()):
        return False
    word = word.lstrip("([{\"'`“‘~")
    following = _NEXT_WORD.match(text, end)
    assert following  # every part of the pattern is optional
    next_word, dotted = following.groups()
    bare_period = stop[0] == ". "

    if not (earlier or word.strip(".")) or text[end] in ".,;:)]=":
        return False
    if bare_period and word in NEVER_LAST:
        return False
    if not dotted and _opens(next_word, text[following.end() : following.end() + 2], "." in word):
        return True
    if bare_period:
        if word in SELDOM_LAST or (word in BEFORE_NUMBER and text[end].isdigit()):
            return False
        if word.istitle() and dotted and next_word in SELDOM_LAST:
            return False
        if _INITIALS.fullmatch(word):  # a name, unless it is a variable or the unit of a number
            symbol = len(word) == 1 and (word.islower() or earlier[-1:].isdigit() or earlier[-1:] == "$")
            return symbol and next_word[:1].isupper() and not dotted
    if lists.opens_item(text, end):
        return True
    if next_word.islower() and text[end] != "(":  # an unknown abbreviation, or a name in lower case
        return _ends_before_lower_case(word, stop[0], next_word)
    if next_word[:1].isupper() and not (bare_period and (word.istitle() or word.endswith("."))):
        return True  # sentencex takes words such as "them" and "system" for abbreviations
    return None


def _ends_before_lower_case(word: str, stop: str, next_word: str) -> bool:
    """Return whether a sentence ends after `word` although the next word has no capital, as in informal writing."""
    if stop in ("? ", "! "):
        return next_word not in _CONTINUATIONS and (not word or _is_ordinary(word))
    if stop != ". " or word in LOWER_CASE_ABBREVIATIONS:
        return False
    if not word or _is_ordinary(word):
        return True
    # Before a word that usually starts a sentence, a rarer word or a name is no abbreviation either.
    shortest = 3 if word.islower() else 6
    return next_word in _SUBJECTS and word.isalpha() and len(word) >= shortest


def _is_ordinary(word: str) -> bool:
    """Return whether `word` is in lower case, and too long or too common to be an abbreviation."""
    if word in COMMON_SHORT_WORDS or _CONTRACTION.fullmatch(word):
        return True
    return word.isalpha() and word.islower() and len(word) >= 5


def _unspaced_ruling(text: str, word: str, stop: re.Match[str]) -> bool:
    """The same for a stop after `word` that references, or the next sentence, follow at once."""
    following = _NEXT_WORD.match(text, stop.end())
    assert following
    next_word, dotted = following.groups()
    if word in NEVER_LAST or dotted or not next_word[:1].isupper():
        return False
    opens = _opens(next_word, text[following.end() : following.end() + 2], "." in word)
    if references := stop["references"]:
        short = word[-1:].isalpha() and (word in BEFORE_NUMBER or word in SELDOM_LAST or len(word) < 3 or "." in word)
        if references[0].isdigit() and short:
            return word in _SHORT_WORDS
        return opens or not (word in SELDOM_LAST or _INITIALS.fullmatch(word))
    if not _GLUED_END.search(word) or (_NO_PROSE.search(word) and len(next_word) < 3):
        return False
    if opens and len(next_word) > 1:
        return True
    plain = word.islower() and word.replace("-", "").isalpha() and (len(word) > 2 or word in _SHORT_WORDS)
    if not (plain or word[-1] in "%)") or word in _MODULES or word in SELDOM_LAST or next_word in SELDOM_LAST:
        return False
    return opens or len(next_word) > 2


def _opens(word: str, after: str, behind_acronym: bool) -> bool:
    """Whether `word`, followed by the characters `after`, is typical of the start of a sentence."""
    if word in ("A", "I"):
        return after[1:].isalpha()  # not Phys. Rev. A 69
    if word in OPENERS:
        return True
    return not (behind_acronym or after[1:].isupper()) and bool(_LONG_OPENER.fullmatch(word))
