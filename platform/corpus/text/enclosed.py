"""Find the formulas and brackets of a paragraph, within which no sentence ends."""

import re
from collections.abc import Iterator

_FORMULA = re.compile(
    r"""\$\$[^$]{1,600}\$\$                  # $$...$$
    | \$ (?<!\\\$)                           # $...$, unless it runs from one price to the next
        (?! \d[\d,.]*[a-zA-Z]{0,2}[.,;)]?\ [A-Za-z]{2,}\ [^$]{0,300}\$\d ) [^$]{1,300} \$
    | \\\( (?:(?!\\\().){1,300}? \\\)        # \(...\)
    | \\\[ (?:(?!\\\[).){1,600}? \\\]        # \[...\]
    """,
    re.VERBOSE,
)
_SENTENCE_BREAK = re.compile(r"[A-Za-z\d%]\. [A-Z][a-z]*,? [a-z]{2,},? ")
# Each dollar sign is followed by a number, and words but no mathematics lie between them.
_TWO_PRICES = re.compile(r"\$ ?\d(?=[^$]*? [A-Za-z]{2,} )[^$\\^_={}<>+]*+\$ ?\d")
_SHORT_BRACKETS = re.compile(r"\([^()]{1,200}\)|\[[^\[\]]{1,300}\]")


def enclosed_characters(text: str) -> bytearray:
    """Return a flag for each character: whether it lies within a formula or a short pair of brackets."""
    spans: list[tuple[int, int]] = []
    if "(" in text or "[" in text:
        spans += [brackets.span() for brackets in _SHORT_BRACKETS.finditer(text)]
    if "$" in text or "\\" in text:
        spans += _formula_spans(text)
    flags = bytearray(len(text))
    for start, end in spans:
        flags[start:end] = b"\1" * (end - start)
    return flags


def _formula_spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while formula := _FORMULA.search(text, position):
        if ". " in formula[0] and _is_prose(formula):
            position = formula.start() + 1  # its closing sign may open a real formula
        else:
            yield formula.span()
            position = formula.end()


def _is_prose(formula: re.Match[str]) -> bool:
    """Return whether what looks like a formula is running text between two unrelated signs."""
    end_with_digit = formula.end() + 2  # a second price may be written "$ 8"
    return bool(
        _SENTENCE_BREAK.search(formula[0]) or _TWO_PRICES.match(formula.string, formula.start(), end_with_digit)
    )
