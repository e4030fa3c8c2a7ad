"""Tables as plain text, Markdown, CSV and HTML; latex.py has LaTeX. In each, users' text stays text."""

import csv
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from html import escape
from io import BytesIO, StringIO
from itertools import groupby
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cohlab.platform.reports.formulas import Formula
from cohlab.platform.reports.labels import in_unicode, parts_of
from cohlab.platform.reports.latex import latex_tables
from cohlab.platform.reports.tables import Block, Link, PaperTable, Score, Section, cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
th.text, td.text { text-align: left; white-space: normal }
th.group { text-align: center; border-inline: .6em solid var(--paper) }
.score { white-space: nowrap }
img { display: block; max-width: 100%; margin: 1em 0; background: #fff; border-radius: 4px }
@media (max-width: 30em) { table { font-size: 13px } }
"""


def markdown_text(text: str) -> str:
    """Escape text for Markdown. This uses entities, since some renderers ignore backslashes within a table."""
    return re.sub(r"[\\`*|<>&~$\n]|(?<!\w)_|_(?!\w)|\](?=\S)", lambda match: f"&#{ord(match[0])};", text)


def _marked_up(text: str, escaped: Callable[[str], str]) -> str:
    """Escape a name for HTML or Markdown, which both take <sub> and <sup> for its formulas."""
    pieces = []
    for part in parts_of(text):
        if isinstance(part, Formula):
            pieces.append(re.sub(r"[*|_\[\]]", lambda match: f"&#{ord(match[0])};", part.html))
        else:
            pieces.append(escaped(part))
    return "".join(pieces)


def _markdown_cell(value: Any) -> str:
    if isinstance(value, Score) and value.is_best:
        return str(value).replace(value.shown_mean, f"**{value.shown_mean}**", 1)
    if isinstance(value, Link):
        text = markdown_text(value).replace("[", "&#91;").replace("]", "&#93;")
        return f"[{text}]({quote(value.url, safe=':/?#&=%')})"
    return _marked_up(cell(value), markdown_text)


def markdown_section(section: Section) -> str:
    """Return one table with its caption as Markdown."""
    head, *body = ("| " + " | ".join(map(_markdown_cell, row)) + " |" for row in (section.flat_header(), *section.rows))
    rule = "|---" * section.text_columns + "|--:" * (len(section.header) - section.text_columns) + "|"
    return "\n".join([f"**{_markdown_cell(section.caption)}**", "", head, rule, *body, ""])


def markdown(table: PaperTable) -> str:
    """Return the table and its notes as Markdown."""
    return "\n".join([*map(markdown_section, table.sections()), *(f"{_markdown_cell(note)}\n" for note in table.notes)])


def comma_separated(table: PaperTable, *more: PaperTable) -> str:
    """Return the unrounded table as CSV, and under it the rows of `more` tables with the same columns."""
    stream = StringIO()
    writer = csv.writer(stream)
    for record in [*table.records(), *(record for other in more for record in other.records()[1:])]:
        writer.writerow(map(_without_formula, record))
    return stream.getvalue()


def _without_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell):
        return f"'{cell}"
    return cell


def latex(table: PaperTable) -> str:
    """Return the table as LaTeX for a paper: each section with its caption, and none of the notes."""
    return latex_tables(table.sections())


def html_text(value: Any) -> str:
    """Return a cell, a caption or a sentence as HTML."""
    if isinstance(value, Score):
        mean = f"<b>{value.shown_mean}</b>" if value.is_best else value.shown_mean
        return f'<span class="score">{str(value).replace(value.shown_mean, mean, 1)}</span>'
    if isinstance(value, Link):  # MLflow shows a report in a frame
        return f'<a href="{escape(value.url)}" target="_blank">{escape(value)}</a>'
    return _marked_up(cell(value), escape)


def _html_row(tag: str, values: Sequence[Any], text_columns: int) -> str:
    cells = []
    for place, value in enumerate(values):
        opening = f'{tag} class="text"' if 0 < place < text_columns else tag
        cells.append(f"<{opening}>{html_text(value)}</{tag}>")
    return f"<tr>{''.join(cells)}</tr>"


def _html_groups(groups: Sequence[str]) -> str:
    cells = []
    for group, columns in groupby(groups):
        style = ' class="group"' if group else ""
        cells.append(f'<th{style} colspan="{len(list(columns))}">{html_text(group)}</th>')
    return f"<tr>{''.join(cells)}</tr>"


def html_blocks(blocks: Sequence[Block]) -> str:
    """Return tables and paragraphs as a piece of HTML."""
    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(f"<p>{html_text(block)}</p>")
            continue
        parts.append(f'<div class="table"><table><caption><span>{html_text(block.caption)}</span></caption>')
        if block.groups:
            parts.append(_html_groups(block.groups))
        parts.append(_html_row("th", block.header, block.text_columns))
        parts += [_html_row("td", row, block.text_columns) for row in block.rows]
        parts.append("</table></div>")
    return "\n".join(parts)


def html_picture(description: str, picture: bytes) -> str:
    """Return an image tag that holds a PNG."""
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(picture).decode()}">'


def html_page(title: str, body: Sequence[str]) -> str:
    """Return a self-contained page around pieces of HTML."""
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(in_unicode(title))}</title><style>{STYLE}</style>",
    ]
    return "\n".join([*head, *body, "</html>"])


def html(table: PaperTable, pictures: Mapping[str, bytes], lead: str | None = None) -> str:
    """Return a self-contained page. `pictures` are PNGs by their description, and a `lead` opens it in bold."""
    body = [
        f"<h2>{html_text(table.caption)}</h2><p><b>{html_text(lead)}</b></p>" if lead else "",
        html_blocks([*table.sections(), *(note for note in table.notes if note != lead)]),
        *(html_picture(name, picture) for name, picture in pictures.items()),
    ]
    return html_page(table.caption, body)


def png(figure: "Figure", dpi: int = 100) -> bytes:
    """Return a figure as a PNG."""
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return stream.getvalue()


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
        for place, name in enumerate(block.flat_header()):
            table.add_column(name, justify="left" if place < block.text_columns else "right", overflow="fold")
        for row in block.cells():
            table.add_row(*row)
        print(block.caption, file=stream)
        console.print(table)
        print(file=stream)
    return stream.getvalue()
