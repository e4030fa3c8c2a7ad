"""The names of rows. A name is text; only in a `Label`, which an author wrote, is `$...$` math."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from cohlab.models.errors import UserError
from cohlab.platform.reports.formulas import Formula, parse_formula

NAMES_SHOWN = 4
# Pandoc's rule, by which "$5 or $6" is no math.
_MATH = re.compile(r"\$(?!\s)([^$]+)(?<!\s)\$(?!\d)")
_ABSOLUTE_PATH = re.compile(r"(?P<prefix>\w+:(?!//))?~?/(?P<path>.+)", re.DOTALL)


class Label(str):
    """The name that an author gave to a system or a variant. As a string it is what they typed."""

    @cached_property
    def parts(self) -> list[str | Formula]:
        """Its text and its formulas, in order. What cannot be parsed as a formula stays text."""
        parts: list[str | Formula] = []
        end = 0
        for match in _MATH.finditer(self):
            with suppress(UserError):
                parts += [self[end : match.start()], parse_formula(match[1])]
                end = match.end()
        return [*parts, self[end:]]


def parts_of(text: str) -> list[str | Formula]:
    """Return the text and the formulas of a label. Any other string is text alone."""
    return text.parts if isinstance(text, Label) else [text]


def joined(*pieces: str) -> Label:
    """Join labels and other text, as for a caption. Only the labels' dollar signs are math."""
    label = Label("".join(pieces))
    label.parts = [part for piece in pieces for part in parts_of(piece)]
    return label


def in_unicode(text: str) -> str:
    """Return a name with its formulas in Unicode, for a plot."""
    return "".join(part.text if isinstance(part, Formula) else part for part in parts_of(text))


def math_mistake(name: str) -> str | None:
    """Return a sentence on the first `$...$` in the name that is not plain math, if there is one."""
    for match in _MATH.finditer(name):
        try:
            parse_formula(match[1])
        except UserError as reason:
            return f"In the name '{name}', {match[0]} cannot be set as math: {reason}."
    return None


def check_label(name: str) -> None:
    """Raise a `UserError` if a `$...$` in the name is not plain math."""
    if mistake := math_mistake(name):
        raise UserError(rf"{mistake} Use letters, common symbols such as \alpha, _ and ^, accents and fonts.")


def without_folders(names: Iterable[str]) -> dict[str, str]:
    """Map each name to itself, but an absolute path to as few of its last parts as tell it from the other names."""
    shown = {name: name for name in names}
    paths = {name: match for name in shown if (match := _ABSOLUTE_PATH.fullmatch(name))}

    def ending(name: str, length: int) -> str:
        if name not in paths:
            return name
        return (paths[name]["prefix"] or "") + "/".join(paths[name]["path"].strip("/").split("/")[-length:])

    for name in paths:
        for length in range(1, name.count("/") + 1):
            shown[name] = ending(name, length)
            if all(ending(other, length) != shown[name] for other in shown if other != name):
                break
    return shown


def first_names(names: Sequence[str], shown: int = NAMES_SHOWN) -> str:
    """List the first few names, and count the rest."""
    listed = ", ".join(names[:shown])
    if len(names) > shown:
        return f"{listed} and {len(names) - shown} more"
    return listed
