"""Remove the headings that bibliographic databases write into an abstract. They would give position away."""

import re

from cohlab.platform.corpus.text.sections import split_sections
from cohlab.platform.corpus.text.wordlists import OPENERS

_ABSTRACT_TITLE = re.compile(
    r"(?i:abstract) ?[:.\u2014\n]\s*|ABSTRACT\s+(?=[A-Z][a-z ])|Abstract(?=[A-Z][a-z ])|Abstract\s+(?=(?P<next>\w+))"
)
_LABEL_IN_CAPITALS = re.compile(r"(?:^|(?<=\S) )[A-Z]{3,}+[A-Z,&/()' -]{0,60}+: ")
_COMMON_LABEL = re.compile(r"\b(?:BACKGROUND|OBJECTIVES?|METHODS?|RESULTS?|CONCLUSIONS?): ")
_SENTENCE_END = re.compile(r"""(?:[.!?]["'\u201d\]]?|\))$""")


def without_headings(abstract: str) -> str:
    """Return an abstract without its title and section headings. Each section becomes a paragraph on one line."""
    abstract = _without_title(abstract.strip())
    has_capital_labels = bool(_LABEL_IN_CAPITALS.match(abstract) or _COMMON_LABEL.search(abstract))
    sections = [" ".join(section.split()) for section in split_sections(abstract, punctuated=True)]
    if has_capital_labels:
        sections = [_without_labels_in_capitals(section) for section in sections]
    return "\n\n".join(sections)


def _without_title(abstract: str) -> str:
    """Remove a leading `Abstract`, unless it may be an adjective, as in `Abstract Meaning Representation`."""
    title = _ABSTRACT_TITLE.match(abstract)
    if title is None:
        return abstract
    next_word = title["next"]
    if next_word in (None, "Background") or next_word in OPENERS or _COMMON_LABEL.match(abstract, title.end()):
        return abstract[title.end() :]
    return abstract


def _without_labels_in_capitals(text: str) -> str:
    """Replace each label such as `AUTHORS' CONCLUSIONS:` that starts a sentence with a paragraph break."""

    def replacement(label: re.Match[str]) -> str:
        start = label.start()
        starts_sentence = start == 0 or _SENTENCE_END.search(text, max(start - 2, 0), start)
        return "\n\n" if starts_sentence else label[0]

    return _LABEL_IN_CAPITALS.sub(replacement, text).strip()
