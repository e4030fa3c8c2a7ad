"""Read BibTeX with bibtexparser. Accents, escapes and braces become plain text; formulas stay as they are."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from cohlab.platform.corpus.reading.faults import NO_ABSTRACT, Fault, Item
from cohlab.platform.corpus.reading.formats.exports.placeholders import is_placeholder
from cohlab.platform.corpus.reading.inputs.lines import read_entries
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Record, Skipped
from cohlab.platform.corpus.text.headings import without_headings

_ENTRY_START = re.compile(r"\s*@\w+\s*[{(]")
# LaTeX is decoded a symbol at a time: given a whole abstract, pylatexenc drops unknown macros and all after a bare %.
# The groups are accents and escapes, spaces, named symbols, and what is kept. The rest, fonts and braces, is dropped.
_LATEX = re.compile(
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
def _decode_symbol(latex: str) -> str:
    """Return the character that a LaTeX command stands for, or the command if it stands for none."""
    from pylatexenc.latex2text import LatexNodes2Text

    try:
        character: str = LatexNodes2Text().latex_to_text(latex)
    except (LookupError, AttributeError, TypeError):  # a macro that takes arguments
        return latex
    return character or _NOT_IN_PYLATEXENC.get(latex.removeprefix(r"\text"), latex)


def _replace_latex(match: re.Match[str]) -> str:
    if symbol := match["symbol"] or match["named"]:
        return _decode_symbol(symbol)
    if match["space"]:
        return " "
    return match["kept"] or ""


def _to_record(entry: Any, field_name: str, where: str, default_id: str) -> Item:
    value = next((field.value for field in entry.fields if field.key.lower() == field_name), "{}")
    delimiters = value[:1] + value[-1:]
    if delimiters not in ("{}", '""'):
        return Fault("malformed BibTeX", where, f"The {field_name} must be one text, in braces or quotes.")
    text = without_headings(_LATEX.sub(_replace_latex, value[1:-1]))
    if is_placeholder(text):
        return Skipped(NO_ABSTRACT, where)
    return Record(entry.key or default_id, text, where)


def read_bibtex(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each entry, with the text of its abstract or of the field `text_field`."""
    from bibtexparser import model
    from bibtexparser.entrypoint import parse_string

    logging.getLogger("bibtexparser").setLevel(logging.ERROR)  # what it warns of is reported below, with its line
    field_name = (text_field or "abstract").lower()
    number = 0
    for entry in read_entries(part.file, _ENTRY_START):
        if isinstance(entry, Fault):
            yield entry
            continue
        line_number, lines = entry
        where = part.file.at(line_number)
        for block in parse_string("".join(lines), parse_stack=[]).blocks:
            block = getattr(block, "ignore_error_block", None) or block  # a repeated field is no error: exports do it
            if isinstance(block, model.Entry):
                number += 1
                yield _to_record(block, field_name, where, part.default_id(number))
            elif isinstance(block, model.ParsingFailedBlock):
                number += 1
                yield Fault("malformed BibTeX", where, "A brace or quote is never closed, or a comma is missing.")
