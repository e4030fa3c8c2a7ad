"""Tables as plain text, Markdown, CSV, LaTeX and HTML. In each, users' text stays text."""

import csv
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from io import StringIO

from cohlab.platform.reports.tables import Block, PaperTable

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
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
# A table that is wider than the screen scrolls by itself, while its caption and first column stay in view.
STYLE = """
:root { color-scheme: light dark; --ink: #1c1e21; --paper: #fff; --rule: #ddd; -webkit-text-size-adjust: 100% }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e6e9; --paper: #15191e; --rule: #3c434b } }
body { font: 15px/1.45 system-ui, sans-serif; margin: 1em; max-width: 70em; overflow-wrap: anywhere }
body { color: var(--ink); background: var(--paper) }
.table { overflow-x: auto; margin: 1em 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; overflow-wrap: normal }
caption { text-align: left; font-size: 15px; font-weight: 600; padding-bottom: .4em }
caption span { display: block; position: sticky; left: 0; max-width: calc(100vw - 3em); overflow-wrap: anywhere }
th, td { padding: .25em .45em; text-align: right; border-bottom: 1px solid var(--rule) }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 9.2em }
th:first-child, td:first-child { position: sticky; left: 0; background: var(--paper) }
td:nth-last-child(2) { white-space: normal }
img { display: block; max-width: 100%; margin: 1em 0; background: #fff; border-radius: 4px }
@media (max-width: 30em) { table { font-size: 13px } }
"""


def markdown_text(text: str) -> str:
    """Escape text for Markdown. This uses entities, since some renderers ignore backslashes within a table."""
    return re.sub(r"[\\`*|<>&~$\n]|(?<!\w)_|_(?!\w)|\](?=\S)", lambda match: f"&#{ord(match[0])};", text)


def markdown(table: PaperTable) -> str:
    """Return the table and its notes as Markdown."""
    lines = []
    for caption, header, rows in table.sections():
        head, *body = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in (header, *rows))
        lines += [
            f"**{markdown_text(caption)}**",
            "",
            head,
            "|---" + "|--:" * (len(header) - 1) + "|",
            *body,
            "",
        ]
    return "\n".join([*lines, *(f"{markdown_text(note)}\n" for note in table.notes)])


def comma_separated(table: PaperTable) -> str:
    """Return the unrounded table as CSV."""
    stream = StringIO()
    writer = csv.writer(stream)
    for record in table.records():
        writer.writerow(map(_without_formula, record))
    return stream.getvalue()


def _without_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell):
        return f"'{cell}"
    return cell


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def _latex_row(cells: Sequence[str]) -> str:
    """Return one row. The signs of its numbers are set in math mode, so that a minus is no hyphen."""
    name, *figures = map(_latex_text, cells)
    return " & ".join([name, *(re.sub(r"[+-](?=\d)", r"$\g<0>$", figure) for figure in figures)]) + r" \\"


def latex(table: PaperTable) -> str:
    """Return a booktabs table for each section, with the notes under it."""
    lines = [r"% Needs \usepackage{booktabs}"]
    notes = [rf"\par\smallskip\parbox{{\linewidth}}{{{_latex_text(note)}}}" for note in table.notes]
    for caption, header, rows in table.sections():
        lines += [
            r"\begin{table*}",
            r"\centering\footnotesize",
            rf"\caption{{{_latex_text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            _latex_row(header),
            r"\midrule",
            *map(_latex_row, rows),
            r"\bottomrule",
            r"\end{tabular}",
            *notes,
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def html_blocks(blocks: Sequence[Block]) -> str:
    """Return tables and paragraphs as a piece of HTML."""
    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(f"<p>{escape(block)}</p>")
            continue
        parts.append(f'<div class="table"><table><caption><span>{escape(block.caption)}</span></caption>')
        parts.append(_html_row("th", block.header))
        parts += [_html_row("td", row) for row in block.cells()]
        parts.append("</table></div>")
    return "\n".join(parts)


def html(table: PaperTable, pictures: Mapping[str, bytes], lead: str | None = None) -> str:
    """Return a self-contained page. `pictures` are PNGs by their description, and a `lead` opens it in bold."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(table.caption)}</title><style>{STYLE}</style>",
        f"<h2>{escape(table.caption)}</h2><p><b>{escape(lead)}</b></p>" if lead else "",
        html_blocks([*table.sections(), *(note for note in table.notes if note != lead)]),
    ]
    parts += [
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        for name, png in pictures.items()
    ]
    return "\n".join([*parts, "</html>"])


def plain(blocks: Sequence[Block], width: int) -> str:
    """Return tables and lines for a terminal. Rich's markup is off, so users' text stays text."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    stream = StringIO()
    console = Console(file=stream, markup=False, emoji=False, width=width, color_system=None, force_jupyter=False)
    for block in blocks:
        if isinstance(block, str):
            print(block, file=stream)
            continue
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for place, name in enumerate(block.header):
            table.add_column(name, justify="right" if place else "left", overflow="fold")
        for row in block.cells():
            table.add_row(*row)
        print(block.caption, file=stream)
        console.print(table)
        print(file=stream)
    return stream.getvalue()
