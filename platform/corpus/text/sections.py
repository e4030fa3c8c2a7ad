"""Find the section headings of a structured abstract, such as Methods and Results, which give position away.

A heading is a short phrase of section words at the start of a sentence. Prose can start that way too ("Background
Gaussian noise is ..."), so a text counts as structured only if it has two different headings.
"""

import re

from cohlab.platform.corpus.text.wordlists import words

# Only a heading that ends in one of these is recognized when nothing but a space follows it.
_MAIN_WORDS = words("""
    aim background conclusion discussion finding introduction method methodology objective purpose result
""")
_OTHER_WORDS = words("""
    abstract analysis answer approach case clinical collection context criteria data design eligibility evidence
    exposure extraction funding goal hypothesis impact implication importance interpretation intervention key level
    limitation main material measure measurement motivation originality outcome participant patient population practical
    presentation primary principal problem procedure question rationale registration relevance research scope search
    secondary selection setting significance social source statement strategy study subject summary synthesis trial
    value
""")
# A structured abstract has one of these, and looking for them is much faster than the patterns below.
_HINTS = ("Method", "Result", "Conclusion", "Finding", "METHOD", "RESULT", "CONCLUSION")
_FEWEST_HEADINGS = 2


def _any_of(section_words: frozenset[str]) -> str:
    """Return a pattern for any of the words, in any case, singular or plural."""
    return rf"(?i:{'|'.join(sorted(section_words, reverse=True))})(?:s|S(?![a-z])|\(s\))?"


def _heading_pattern(last_word: frozenset[str], ending: str) -> re.Pattern[str]:
    """Return the pattern of a heading of up to five words that starts a sentence and is followed by `ending`."""
    sentence_start = r"""(?:\A|(?<=[.!?)\]])|(?<=[.!?]["'\u201d]))\s{0,8}"""
    joiner = r"(?: ?[/&] ?|,? (?i:and |of )?)"
    phrase = rf"(?=[A-Z])(?:{_any_of(_MAIN_WORDS | _OTHER_WORDS)}{joiner}){{0,4}}?{_any_of(last_word)}"
    return re.compile(rf"{sentence_start}(?P<heading>{phrase})(?:{ending})")


_LINE_END = r"[ \t\r]{0,8}\n\s{0,8}(?=[^\sa-z])"
_NO_SPACE = r"(?<=[a-z)])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])"  # MethodsWe, METHODSWe
_PUNCTUATION = r" ?:\s*|\.\s+"
_SPACE = r" (?=[A-Z])|(?<=s) (?=\d)"  # Methods We; Results 40 took part; but not Method 2 failed
_UNPUNCTUATED_HEADING = _heading_pattern(_MAIN_WORDS | _OTHER_WORDS, f"{_LINE_END}|{_NO_SPACE}")
_MAYBE_PUNCTUATED_HEADING = _heading_pattern(_MAIN_WORDS | _OTHER_WORDS, f"{_PUNCTUATION}|{_LINE_END}|{_NO_SPACE}")
_HEADING_BEFORE_SPACE = _heading_pattern(_MAIN_WORDS, _SPACE)
# Where headings have lines of their own, any short line between two sentences is one, whatever its words.
_SHORT_LINE = re.compile(r"(?:\A|(?<=[.!?])[ \r]?\n)[A-Z][a-z]+(?:[ /-][A-Za-z]+){0,3}[ \r]?\n(?=[A-Z\d])")


def split_sections(text: str, *, punctuated: bool = False) -> list[str]:
    """Return the sections of a structured abstract without their headings. Any other text is one section.

    With `punctuated`, a heading may also end in a colon or a period, as in `Methods: We ...`.
    """
    headings = _find_headings(text, punctuated)
    if not headings:
        return [text]
    starts = [0, *(heading.end() for heading in headings)]
    ends = [*(heading.start() for heading in headings), len(text)]
    sections = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    if all("\n" in text[heading.end("heading") : heading.end()] for heading in headings):
        sections = [part for section in sections for part in _SHORT_LINE.split(section)]
    return [section for section in sections if section.strip()]


def without_section_headings(text: str) -> str:
    """Replace each heading that has no punctuation, and so would join its sentence, with a paragraph break."""
    return "\n\n".join(split_sections(text))


def _find_headings(text: str, punctuated: bool) -> list[re.Match[str]]:
    """Return the headings of `text` in the most certain style that it uses, or none if it is not structured."""
    if not any(map(text.__contains__, _HINTS)):
        return []
    for pattern in (_MAYBE_PUNCTUATED_HEADING if punctuated else _UNPUNCTUATED_HEADING, _HEADING_BEFORE_SPACE):
        headings = list(pattern.finditer(text))
        if len({heading["heading"].lower() for heading in headings}) >= _FEWEST_HEADINGS:
            return headings
    return []
