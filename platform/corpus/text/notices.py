"""Take a publisher's copyright notice off the end of a text, where it would give the last position away."""

import re

_LONGEST = 600  # characters, with the words of a licence
_LONGEST_PLAIN = 160
_YEAR = r"(?:19|20)\d\d\b"
_SIGN = r"(?:Â?[©ⓒⒸ]|\\copyright\b|\\textcopyright\b)"
_NAME = r"(?:[ ,]+(?-i:[A-Z&])[\w.+/-]*){1,6}"
_HINTS = ("©", "ⓒ", "copyright", "(c)", "rights reserved", "published by", "open access", "open-access", "truncated")
_START = re.compile(
    rf"""(?:(?<=[.!?])|(?<=[.!?]["'\u201d)\]])|(?<=\n)) [ ]? [(\[]? (?:
        (?:crown[ ])? copyright :? [ ]? (?: {_SIGN} | \(c\) | \(?{_YEAR} (?=[,.)-]|[ ](?:by|the|(?-i:[A-Z]))) )
        | {_SIGN}
        | (?P<letter> \(c\) [ ]? (?: {_YEAR} (?=[,.-]|[ ](?:by|the|(?-i:[A-Z]))) | the[ ]author ) )
        | all[ ]rights[ ]reserved
        | this[ ]article[ ]is[ ]protected[ ]by[ ]copyright
        | this[ ]is[ ]an[ ]open[ -]access[ ]article
        | abstract[ ]truncated (?:[ ]at[ ]\d+[ ]words)? \W*$
        | psyc\w+[ ]database[ ]record
        | (?:published[ ]by|copyright|\(c\)|{_YEAR}) {_NAME} [ ]all[ ]rights[ ]reserved
        | (?:copyright|\(c\)) {_NAME} ,?[ ] {_YEAR} \W*$
        | published[ ]by[ ](?:elsevier|oxford|wiley|springer|john[ ]wiley|(?:aip|iop)[ ]publishing|bmj)
    )
    | (?P<within> [ ] (?:copyright[ ])? {_SIGN} [ ]? {_YEAR} )""",
    re.VERBOSE | re.IGNORECASE,
)
_LEGAL = re.compile(r"rights reserved|licen[cs]e|open[ -]access|published by|on behalf of|permission", re.IGNORECASE)
_MORE_PROSE = re.compile(r"\. (?:We|Our|It|In|These|Here|Then|However)\b")
_NOT_A_NAME = re.compile(r" (?!by|the|and|of|for|rights|reserved)[a-z]{2}")


def without_notice(text: str) -> str:
    """A notice starts as only notices do, and runs to the end. Prose about copyright is kept."""
    end = text[-_LONGEST:].lower()
    if not any(map(end.__contains__, _HINTS)):
        return text
    for start in _START.finditer(text, max(len(text) - _LONGEST, 0)):
        kept, notice = text[: start.start()].rstrip(), text[start.start() :]
        if not kept or _MORE_PROSE.search(notice) or (len(notice) > _LONGEST_PLAIN and not _LEGAL.search(notice)):
            continue
        if not ((start["letter"] and "(b)" in kept) or (start["within"] and _NOT_A_NAME.search(notice))):
            return kept
    return text
