"""Headings that bibliographic databases write into an abstract. They would give position away."""

import re

from cohlab.platform.corpus.text.wordlists import OPENERS

_ABSTRACT = re.compile(r"(?:(?i:abstract) ?[:.\u2014]\s*|ABSTRACT\s+(?=[A-Z][a-z ])|Abstract\s+(?=(?P<next>\w+)))")
_SECTION = re.compile(r"(?:^|(?<=\S) )[A-Z]{3,}+[A-Z,&/()' -]{0,60}+: ")
_USUAL = re.compile(r"\b(?:BACKGROUND|OBJECTIVES?|METHODS?|RESULTS?|CONCLUSIONS?): ")
_ENDED = re.compile(r"""(?:[.!?]["'\u201d\]]?|\))$""")


def without_headings(text: str) -> str:
    """The word Abstract at the start, unless it may be an adjective, and headings in capitals such as `METHODS:`."""

    def replaced(heading: re.Match[str]) -> str:
        at = heading.start()
        return "\n\n" if at == 0 or _ENDED.search(text, max(at - 2, 0), at) else heading[0]

    if (word := _ABSTRACT.match(text)) and (
        not word["next"] or word["next"] in OPENERS or _USUAL.match(text, word.end())
    ):
        text = text[word.end() :]
    return _SECTION.sub(replaced, text).strip() if _SECTION.match(text) or _USUAL.search(text) else text
