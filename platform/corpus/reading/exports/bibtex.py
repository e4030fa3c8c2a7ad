"""BibTeX, read by bibtexparser. Accents, escapes and braces become plain text; formulas stay as they are."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from cohlab.platform.corpus.reading.entries import entries
from cohlab.platform.corpus.reading.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Fault, Item
from cohlab.platform.corpus.reading.headings import without_headings
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Skipped

_START = re.compile(r"\s*@\w+\s*[{(]")
# LaTeX is decoded a symbol at a time: given a whole abstract, pylatexenc drops unknown macros and all after a bare %.
_MARKUP = re.compile(
    r"""(?P<symbol>\\(?:[%&_\#$\{\}]|[`'^"~=.]\s?(?:\{\\?\w\}|\\?\w)|[cuvHkrdb](?:\{\\?\w\}|\ \w)))
    | \\(?:emph|text(?:it|bf|sc|tt|rm|sf|sl|superscript|subscript)?|underline|mbox|url)(?=\{)
    | \\(?:em|it|bf|sc|tt|rm)\b\s*
    | (?P<space>\\(?:par\b|newline\b|[\\,;\ ])|(?<=[\w.])~(?=[\w$\\]))
    | (?P<named>\\(?:text[a-z]+|ss|ae|AE|oe|OE|aa|AA|[oOlLi]|l?dots)\b(?!\{[^}]))
    | (?P<kept>\$[^$]{1,500}\$|\\[A-Za-z]+(?:\{[^{}]{1,200}\})*)
    | [{}]""",
    re.VERBOSE,
)
_NOT_IN_PYLATEXENC = {
    "less": "<",
    "greater": ">",
    "bar": "|",
    "quotedbl": '"',
    "underscore": "_",
    "braceleft": "{",
    "braceright": "}",
}


@lru_cache(maxsize=4096)
def _symbol(latex: str) -> str:
    from pylatexenc.latex2text import LatexNodes2Text

    try:
        return LatexNodes2Text().latex_to_text(latex) or _NOT_IN_PYLATEXENC.get(latex.removeprefix(r"\text"), latex)
    except (LookupError, AttributeError, TypeError):  # a macro that takes arguments
        return latex


def plain_text(latex: str) -> str:
    def replaced(match: re.Match[str]) -> str:
        symbol = match["symbol"] or match["named"]
        return _symbol(symbol) if symbol else match["kept"] or " " * bool(match["space"])

    return _MARKUP.sub(replaced, latex)


def _record(entry: Any, field: str, where: str, default_id: str) -> Item:
    value = next((each.value for each in entry.fields if each.key.lower() == field), "{}")
    if value[:1] + value[-1:] not in ("{}", '""'):
        return Fault("malformed BibTeX", where, f"The {field} must be one text, in braces or quotes.")
    text = without_headings(plain_text(value[1:-1]))
    return Skipped(NO_ABSTRACT, where) if is_placeholder(text) else Record(entry.key or default_id, text, where)


def read_bibtex(part: Part, text_field: str | None) -> Iterator[Item]:
    from bibtexparser import model
    from bibtexparser.entrypoint import parse_string

    logging.getLogger("bibtexparser").setLevel(logging.ERROR)  # what it warns of is reported below, with its line
    number = 0
    for entry in entries(part.file, _START):
        if isinstance(entry, Fault):
            yield entry
            continue
        where, lines = part.file.at(entry[0]), entry[1]
        for block in parse_string("".join(lines), parse_stack=[]).blocks:
            block = getattr(block, "ignore_error_block", None) or block  # exports do repeat fields
            if isinstance(block, model.Entry):
                number += 1
                yield _record(block, (text_field or "abstract").lower(), where, part.default_id(number))
            elif isinstance(block, model.ParsingFailedBlock):
                number += 1
                yield Fault("malformed BibTeX", where, "A brace or quote is never closed, or a comma is missing.")
