"""Split English prose into sentences: sentencex, with rules for the scientific text that it gets wrong."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from sentencex import segment


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEVER_LAST = _words("""
    e.g E.g eg i.e I.e ie cf Cf c.f vs Vs v.s viz w.r.t wrt a.k.a aka resp approx incl ca
    Mr Mrs Ms Dr Prof St Mt Sen Gov Lt Col Sgt Capt
    Fig Figs fig figs Eq Eqs eq eqs Eqn Eqns eqn Ref Refs ref refs Thm Prop Cor Lem Def Sect Ch Chap Vol vol
""")
# These end a sentence only before a word that usually opens one: parts of journals' names, firms, months.
_SELDOM_LAST = _words("""
    al v pp ibid Ph.D Inc Ltd Corp Jr Bros Dept Univ Inst Gen Rep Ed Eds
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec
    Acad Adv Am Amer Anal Ann Annu Appl Arch Assoc Astron Astrophys Biol Bull Chem Comb Combin Comm Commun
    Comp Comput Condens Conf Contemp Cosmol Discr Dyn Eng Eur Europhys Exp Found Funct Geom Geophys Grav Ind
    Inf Instrum Int Intern Invent Jpn Let Lett Lond Mag Magn Mat Mater Math Mech Med Mem Meth Mod Mol Mon Nat
    Natl Not Nucl Numer Opt Philos Phys Probab Proc Prog Publ Quant Res Rev Sci Ser Soc Stat Statist Struct
    Suppl Symp Syst Technol Theo Theor Topol Trans Zh
""")
_ABBREVIATIONS = _NEVER_LAST | _SELDOM_LAST
_BEFORE_NUMBER = _words("no No nos Nos sec Sec Tab App art Art p")
_OPENERS = _words("""
    A About Above According Across After Again All Along Also Although Among An And Another Any As At Based
    Because Before Below Besides Between Beyond Both But By Code Combined Compared Despite Due During Each
    Even Extensive Finally First For From Further Furthermore Given He Hence Her Here His How However I If In
    Indeed Instead It Its Last Lastly Later Let Like Many Meanwhile More Moreover Most Motivated Much My
    Nevertheless Next No None Notably Now On Once One Only Other Our Over Overall Previous Recent Results
    Second Several She Similar Since So Some Still Such That The Their Then There Therefore These They Third
    This Those Though Three Through Thus To Together Two Under Unlike Upon Using We What When Where Whereas
    Whether Which While Why With Within Without Yet You
""")
_LONG_OPENER = re.compile(r"[A-Z][a-z]{5,}(?:ly|al|ing|tions?|ments?)")  # Numerical, Simulations: not names

_PARAGRAPH = re.compile(r"\n[ \t\r]*\n")
# A stop with its closing marks and the space after them, or one whose space was left out.
_STOP = re.compile(
    r"""[.!?](?: \$\$? (?=[A-Z][a-z]+,? )|["'”’)\]}$]{0,4} |(?<=[a-z]{3}\.)(?=([A-Z][a-z]{1,12}),? [a-z]))"""
)
# $$...$$, $...$ unless it runs from one price to the next, \(...\) and \[...\].
_FORMULA = re.compile(
    r"""\$\$[^$]{1,600}\$\$
    | \$ (?<!\\\$) (?! \d[\d,.]*[a-zA-Z]{0,2}[.,;)]?\ [A-Za-z]{2,}\ [^$]{0,300}\$\d ) [^$]{1,300} \$
    | \\\( (?:(?!\\\().){1,300}? \\\) | \\\[ (?:(?!\\\[).){1,600}? \\\]""",
    re.VERBOSE,
)
_PROSE = re.compile(r"[A-Za-z\d%]\. [A-Z][a-z]*,? [a-z]{2,},? ")  # shows that two dollar signs are no formula
_BRACKETED = re.compile(r"\([^()]{1,200}\)|\[[^\[\]]{1,300}\]")
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)*[^\W\d_]")
_NEXT_WORD = re.compile(r"""["'`“‘(\[]{0,3}([^\W\d_]{0,30})(\.?)""")
_PAIRED_MARKS = re.compile(r"""["'`“”‘’()\[\]{}]""")
_LOOK_BACK = 40


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, with single spaces. A blank line always ends one; only spaces are dropped."""
    sentences = []
    for paragraph in _PARAGRAPH.split(text):
        if paragraph := " ".join(paragraph.split()):
            cuts = [0, *_breaks(paragraph), len(paragraph)]
            sentences += [paragraph[start:end].rstrip() for start, end in pairwise(cuts)]
    return sentences


def _breaks(text: str) -> Iterator[int]:
    """Where each sentence after the first starts."""
    enclosed = _enclosed(text)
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
        if verdict:
            yield (start := end)


def _enclosed(text: str) -> bytearray:
    """For each character, whether it lies within a formula or a short pair of brackets."""
    flags = bytearray(len(text))
    spans = [each.span() for each in _BRACKETED.finditer(text)] if "(" in text or "[" in text else []
    has_formulas = "$" in text or "\\" in text
    position = 0
    while has_formulas and (formula := _FORMULA.search(text, position)):
        if ". " in formula[0] and _PROSE.search(formula[0]):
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
    if stop[1]:
        return stop[1] in _OPENERS
    at, end = stop.span()
    earlier, _, word = text[max(start, at - _LOOK_BACK) : at].rpartition(" ")
    if word.isalpha() and word.islower() and len(word) > 1 and text[end].isupper() and word not in _ABBREVIATIONS:
        return True  # the usual case, decided early for speed
    word = word.lstrip("([{\"'`“‘~")
    following = _NEXT_WORD.match(text, end)
    assert following  # every part of the pattern is optional
    next_word, dotted = following.groups()
    bare_period = stop[0] == ". "

    if not (earlier or word.strip(".")) or text[end] in ".,;:)]=":
        return False
    if bare_period and word in _NEVER_LAST:
        return False
    if bare_period and word.isdigit() and len(word) <= 2 and earlier[-1:] in ("", ":", ";"):
        return False  # the number of a list's item
    if not dotted and _opens(next_word, text[following.end() : following.end() + 2], "." in word):
        return True
    if bare_period:
        if word in _SELDOM_LAST or (word in _BEFORE_NUMBER and text[end].isdigit()):
            return False
        if word.istitle() and dotted and next_word in _SELDOM_LAST:
            return False
        if _INITIALS.fullmatch(word):  # a name, unless it is a variable or the unit of a number
            symbol = len(word) == 1 and (word.islower() or earlier[-1:].isdigit() or earlier[-1:] == "$")
            return symbol and next_word[:1].isupper() and not dotted
    if next_word.islower() and text[end] != "(":  # an unknown abbreviation, or text without capitals
        return bare_period and (not word or (len(word) > 4 and word.isalpha() and word.islower()))
    if next_word[:1].isupper() and not (bare_period and (word.istitle() or word.endswith("."))):
        return True  # sentencex takes words such as "them" and "system" for abbreviations
    return None


def _opens(word: str, after: str, behind_acronym: bool) -> bool:
    """Whether `word`, followed by the characters `after`, is typical of the start of a sentence."""
    if word in ("A", "I"):
        return after[1:].isalpha()  # not Phys. Rev. A 69
    if word in _OPENERS:
        return True
    return not (behind_acronym or after[1:].isupper()) and bool(_LONG_OPENER.fullmatch(word))
