"""Remove a publisher's copyright notice from the end of a text, where it would give the last position away."""

import re

# In characters. Only a notice that speaks of rights or licences may be longer than a short one.
_LONGEST_NOTICE = 1000
_LONGEST_SHORT_NOTICE = 160
# Every notice has one of these, and looking for them is much faster than the pattern.
_HINTS = (
    "©",
    "ⓒ",
    "copyright",
    "(c)",
    "rights reserved",
    "published by",
    "open access",
    "open-access",
    "truncated",
    "[abstract",
)

_YEAR = r"(?:19|20)\d\d\b"
_SIGN = r"(?:Â?[©ⓒⒸ]|\\copyright\b|\\textcopyright\b|[(\[]copyright[)\]])"
_NAME = r"(?:[ ,]+(?-i:[A-Z&])[\w.+/-]*){1,6}"
# How a notice starts: at the start of a sentence, but for the last two forms. `_is_notice` checks the named forms.
_NOTICE_START = re.compile(
    rf"""(?:(?<=[.!?])|(?<=[.!?]["'\u201d)\]])|(?<=\n)) [ ]? [(\[]? (?:
        (?:crown[ ])? copyright :? [ ]? (?: {_SIGN} | \(c\) | \(?{_YEAR} (?=[,.)-]|[ ](?:by|the|(?-i:[A-Z]))) )
        | {_SIGN}
        | (?P<letter_c> \(c\) [ ]? (?: {_YEAR} (?=[,.-]|[ ](?:by|the|(?-i:[A-Z]))) | the[ ]author ) )
        | all[ ]rights[ ]reserved
        | this[ ]article[ ]is[ ]protected[ ]by[ ]copyright
        | this[ ]is[ ]an[ ]open[ -]access[ ]article
        | abstract[ ]truncated (?:[ ]at[ ]\d+[ ]words)? \W*$
        | psyc\w+[ ]database[ ]record
        | (?:published[ ]by|copyright|\(c\)|{_YEAR}) {_NAME} [ ]all[ ]rights[ ]reserved
        | (?:copyright|\(c\)) {_NAME} ,?[ ] {_YEAR} \W*$
        | published[ ]by[ ](?:elsevier|oxford|wiley|springer|john[ ]wiley|(?:aip|iop)[ ]publishing|bmj)
        | (?P<certain> copyright[ ]of[ ](?-i:[A-Z]).{{1,200}}?[ ]is[ ]the[ ]property[ ]of[ ] )
        | (?P<owner_only> (?:crown[ ])? copyright :? [ ] (?:by[ ])? (?:the[ ])? (?-i:[A-Z]) )
    )
    | (?P<end_label> \[ abstract [ ] (?:from|by) [ ] \w{{1,20}} \] )
    | (?P<mid_sentence> [ ] (?:copyright[ ])? {_SIGN} [ ]? {_YEAR} )""",
    re.VERBOSE | re.IGNORECASE,
)
_LEGAL_WORDS = re.compile(
    r"rights reserved|licen[cs]e|open[ -]access|published by|on behalf of|permission", re.IGNORECASE
)
_SENTENCE_OF_PROSE = re.compile(r"\. (?:We|Our|It|In|These|Here|Then|However)\b")
_WORD_OF_PROSE = re.compile(r" (?!by|the|and|of|for|rights|reserved)[a-z]{2}")  # one that no owner's name has


def without_notice(text: str) -> str:
    """Remove a notice that runs to the end of `text`. Prose about copyright is kept."""
    ending = text[-_LONGEST_NOTICE:].lower()
    if not any(map(ending.__contains__, _HINTS)):
        return text
    for start in _NOTICE_START.finditer(text, max(len(text) - _LONGEST_NOTICE, 0)):
        before = text[: start.start()].rstrip()
        if before and _is_notice(start, before, text[start.start() :]):
            return before
    return text


def _is_notice(start: re.Match[str], before: str, rest: str) -> bool:
    """Return whether `rest`, which starts like a notice, is one to its end."""
    if start["certain"] or start["end_label"]:
        return True
    if _SENTENCE_OF_PROSE.search(rest):
        return False
    if len(rest) > _LONGEST_SHORT_NOTICE and not _LEGAL_WORDS.search(rest):
        return False
    if start["letter_c"]:
        return "(b)" not in before  # or else it is the third item of a list
    if start["mid_sentence"] or start["owner_only"]:
        return not _WORD_OF_PROSE.search(rest)
    return True
