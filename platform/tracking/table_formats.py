"""A table as Markdown, CSV, LaTeX and HTML. In each, users' text stays text."""

import csv
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from io import StringIO

from cohlab.platform.evaluation.table import Findings

LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would be read as options of the rule or line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
STYLE = """
body { font: clamp(11px, 1.7vw, 15px)/1.45 system-ui, sans-serif; margin: 1em; max-width: 62em }
body { color: #1c1e21; background: #fff }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .4em }
th, td { padding: .25em .45em; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere }
td:first-child { min-width: 8.5em }
td:nth-last-child(2) { white-space: normal }
img { display: block; max-width: 100%; margin: 1em 0 }
"""


def _markdown_text(text: str) -> str:
    # Entities rather than backslashes, which some renderers do not honour within a table.
    return re.sub(r"[\\`*|<>&~$\n]|(?<!\w)_|_(?!\w)|\](?=\S)", lambda found: f"&#{ord(found[0])};", text)


def markdown(table: Findings) -> str:
    lines = []
    for caption, header, rows in table.sections():
        head, *body = ("| " + " | ".join(map(_markdown_text, row)) + " |" for row in (header, *rows))
        lines += [
            f"**{_markdown_text(caption)}**",
            "",
            head,
            "|---" + "|--:" * (len(header) - 1) + "|",
            *body,
            "",
        ]
    return "\n".join([*lines, *(f"{_markdown_text(each)}\n" for each in table.notes)])


def comma_separated(table: Findings) -> str:
    """Unrounded. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    stream = StringIO()
    csv.writer(stream).writerows(
        [f"'{each}" if isinstance(each, str) and re.match(r"\s*[=+\-@]", each) else each for each in cells]
        for cells in table.records()
    )
    return stream.getvalue()


def _latex_row(cells: Sequence[str]) -> str:
    name, *figures = (each.translate(str.maketrans(LATEX)) for each in cells)
    return " & ".join([name, *(re.sub(r"[+-](?=\d)", r"$\g<0>$", each) for each in figures)]) + r" \\"


def latex(table: Findings) -> str:
    lines = [r"% Needs \usepackage{booktabs}"]
    notes = [rf"\par\smallskip\parbox{{\linewidth}}{{{each.translate(str.maketrans(LATEX))}}}" for each in table.notes]
    for caption, header, rows in table.sections():
        lines += [
            r"\begin{table*}",
            r"\centering\footnotesize",
            rf"\caption{{{caption.translate(str.maketrans(LATEX))}}}",
        ]
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            _latex_row(header),
            r"\midrule",
        ]
        lines += [*map(_latex_row, rows), r"\bottomrule", r"\end{tabular}", *notes, r"\end{table*}", ""]
    return "\n".join(lines)


def html(table: Findings, pictures: Mapping[str, bytes]) -> str:
    """One file that needs no other: `pictures` are PNGs by description."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f"<title>{escape(table.caption)}</title><style>{STYLE}</style>",
    ]
    for caption, header, rows in table.sections():
        parts.append(f"<table><caption>{escape(caption)}</caption>")
        for tag, cells in (("th", header), *(("td", row) for row in rows)):
            parts.append("<tr>" + "".join(f"<{tag}>{escape(each)}</{tag}>" for each in cells) + "</tr>")
        parts.append("</table>")
    parts += [f"<p>{escape(each)}</p>" for each in table.notes]
    parts += [
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        for name, png in pictures.items()
    ]
    return "\n".join([*parts, "</html>"])
