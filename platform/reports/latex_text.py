"""Text as LaTeX that pdflatex sets without any package, and an upper bound on its width."""

# ruff: noqa: RUF001 (the symbols that look like ASCII are meant)

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from cohlab.platform.reports.formulas import Formula, command_of
from cohlab.platform.reports.labels import parts_of
from cohlab.platform.reports.tables import Score

EM = 9.3  # points, in \footnotesize. The widths are those of Computer Modern, which is wider than Times
SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': "''",
    # At the start of a row these would be read as options of the rule or line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
PUNCTUATION = {"−": "$-$", "–": "{--}", "—": "{---}", "‐": "-", "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"}
LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i"}
# Unicode's combining marks, and the command of each.
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c", "`'^~=u.\"rHv", strict=True))
ACCENTS |= {"\u0323": "d", "\u0327": "c", "\u0331": "b"}
BREAK = r"\allowbreak{}"


class Glyph(NamedTuple):
    """One character or formula: what is never broken across lines."""

    latex: str
    width: float  # points


SPACE = Glyph(" ", 0.34 * EM)
ELLIPSIS = Glyph(r"\ldots{}", 1.4 * EM)


def width_of(glyphs: list[Glyph]) -> float:
    """Return an upper bound on the width of the glyphs in one line, in points."""
    return sum(glyph.width for glyph in glyphs)


def glyphs_of(text: str, most_width: float, has_numbers: bool = False) -> list[Glyph]:
    """Return text as glyphs, without its middle if it is wider than `most_width`.

    If it `has_numbers`, their signs are set as math, so that a minus is no hyphen.
    """
    glyphs = []
    for part in parts_of(text):
        if isinstance(part, Formula):
            glyphs.append(Glyph(f"${part.latex}$", sum(map(_width_in_math, part.text))))
            continue
        part = re.sub(r"\s+", " ", unicodedata.normalize("NFC", part))
        for match in re.finditer(r"(?P<sign>(?<![\w.])[+-](?=\d))|(?P<dash>-(?=-))|.", part):
            if match["sign"] and has_numbers:
                glyphs.append(Glyph(f"${match[0]}$", 0.78 * EM))
            elif match["dash"]:  # two hyphens would merge
                glyphs.append(Glyph("-{}", _width(match[0])))
            else:
                glyphs.append(_glyph(match[0]))
    if width_of(glyphs) <= most_width:
        return glyphs
    return [*_start(glyphs, most_width / 2), ELLIPSIS, *_start(glyphs[::-1], most_width / 2)[::-1]]


def score_glyph(score: Score) -> Glyph:
    """Return a mean, with its standard deviation in smaller type."""
    latex = score.shown_mean.replace("-", "$-$")
    width = sum(map(_width, score.shown_mean.replace("-", "+")))
    if score.is_best:
        latex, width = rf"\textbf{{{latex}}}", 1.16 * width
    if score.std is not None:
        latex += rf"{{\scriptsize$\pm${score.std:.3f}}}"
        width += 0.92 * sum(map(_width, f"+{score.std:.3f}"))
    if score.is_significant:  # it hangs into the space between columns, so that the digits line up
        latex += r"\rlap{$^\dagger$}"
    return Glyph(latex, width)


def breakable(glyphs: list[Glyph], line_width: float) -> str:
    """Return the glyphs as LaTeX in which a word that is wider than the line can be broken, at a sign if possible."""
    latex = []
    for word in _split(glyphs, {" "}):
        if width_of(word) <= line_width:
            latex += [glyph.latex for glyph in word]
            continue
        for piece in _split(word, {r"\_", "=", ",", "/", "-", ":"}):
            between = "" if width_of(piece) <= line_width else BREAK
            latex += [between.join(glyph.latex for glyph in piece), BREAK]
    return "".join(latex)


def widest_word(glyphs: list[Glyph]) -> float:
    """Return the width of the widest word, in points."""
    return max(map(width_of, _split(glyphs, {" "})), default=0)


def _split(glyphs: list[Glyph], separators: set[str]) -> Iterator[list[Glyph]]:
    """Yield runs of glyphs, each with the separator that ends it."""
    start = 0
    for end, glyph in enumerate(glyphs, 1):
        if glyph.latex in separators or end == len(glyphs):
            yield glyphs[start:end]
            start = end


def _start(glyphs: list[Glyph], width: float) -> list[Glyph]:
    """Return the first glyphs that fit a width."""
    for count, glyph in enumerate(glyphs):
        width -= glyph.width
        if width < 0:
            return glyphs[:count]
    return glyphs


def _glyph(character: str) -> Glyph:
    """Return a character as LaTeX. One that pdflatex has no font for is shown as its code point."""
    if character == " ":
        return SPACE
    if character.isascii() and character.isprintable():
        return Glyph(SPECIAL.get(character, character), _width(character))
    if character in PUNCTUATION:
        return Glyph(PUNCTUATION[character], EM)
    if character in LETTERS:
        return Glyph(f"{{\\{LETTERS[character]}}}", 1.03 * EM)
    base, *marks = list(unicodedata.normalize("NFKD", character))
    if command := command_of(character.replace("µ", "μ")):  # the micro sign is a mu
        return Glyph(f"${command}$", 1.25 * EM)
    if base.isascii() and base.isalpha() and marks and all(mark in ACCENTS for mark in marks):
        latex = base
        for mark in marks:
            latex = f"\\{ACCENTS[mark]}{{{latex}}}"
        return Glyph(latex, _width(base) + 0.1 * EM)
    if character in "¹²³":
        return Glyph(f"$^{base}$", _width(base))
    code_point = f"[U+{ord(character):04X}]"
    return Glyph(f"{{{code_point}}}", sum(map(_width, code_point)))


def _width(character: str) -> float:
    if character in "il.,:;'![]":
        return 0.29 * EM
    if character in "fjtrsI()-":
        return 0.41 * EM
    if character in "0123456789acegoz":
        return 0.5 * EM
    if character in "mMW@":
        return 1.03 * EM
    if character.islower() and character != "w":
        return 0.57 * EM
    return 0.84 * EM


def _width_in_math(character: str) -> float:
    """Return a symbol's width, with the space around it if it is an operator or a relation."""
    return 1.2 * EM if character.isalnum() else 1.6 * EM
