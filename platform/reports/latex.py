"""Tables as LaTeX that fits the ACL page, and needs no package but booktabs.

Type is never shrunk to fit. A narrow table takes one column and any other both; long names wrap; and a table with too
many columns or rows is continued in another.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import Any

from cohlab.platform.reports.latex_text import Glyph, breakable, glyphs_of, score_glyph, widest_word, width_of
from cohlab.platform.reports.tables import Score, Section, cell

# In points.
COLUMN_WIDTH = 219  # 7.7 cm
TEXT_WIDTH = 455  # 16 cm
GAP = 8  # between columns
WRAPPED_WIDTH = 80  # no column is made narrower than this by wrapping its cells
NARROWEST_GROUP = 45
LONGEST_CELL = 1000
LONGEST_CAPTION = 2000
LONGEST_WORD = 120  # of a caption; a longer one may be broken

MOST_LINES = 44  # of one table; the page holds 63, and the caption needs some


def latex_tables(sections: Sequence[Section]) -> str:
    """Return the sections as floating tables."""
    tables = [table for section in sections for table in _Layout(section).tables()]
    return "\n".join([r"% Needs \usepackage{booktabs}", *tables])


def latex_text(text: str) -> str:
    """Return a caption or a title as LaTeX."""
    return breakable(glyphs_of(text, LONGEST_CAPTION), LONGEST_WORD)


def _cell_glyphs(value: Any, has_numbers: bool) -> list[Glyph]:
    if isinstance(value, Score):
        return [score_glyph(value)]
    return glyphs_of(cell(value), LONGEST_CELL, has_numbers)


class _Layout:
    """Fits one section to the page. Columns are known by their index, and `widths` map some of them to points."""

    def __init__(self, section: Section) -> None:
        self.section = section
        self.groups = section.groups or [""] * len(section.header)
        self.header = [_cell_glyphs(name, has_numbers=False) for name in section.header]
        self.rows = [
            [_cell_glyphs(value, column >= section.text_columns) for column, value in enumerate(row)]
            for row in section.rows
        ]
        self.least_widths = [self._least_width(column) for column in range(len(self.header))]

    def tables(self) -> Iterator[str]:
        """Yield the table, and as many continuations as it needs."""
        caption = latex_text(self.section.caption)
        continued = ""
        for columns in self._column_sets():
            widths = self._widths(columns)
            for rows in self._row_sets(widths):
                yield self._table(caption + continued, widths, rows)
                continued = " (continued)"

    def _least_width(self, column: int) -> float:
        """Return the width that a column needs if its heading and its long cells wrap."""
        heading, cells = self.header[column], [row[column] for row in self.rows]
        wrapped = min(WRAPPED_WIDTH, max([widest_word(heading), *map(width_of, cells)]))
        unbreakable = [glyph.width for glyphs in (heading, *cells) for glyph in glyphs]
        return max([wrapped, *unbreakable, NARROWEST_GROUP if self.groups[column] else 0])

    def _column_sets(self) -> list[list[int]]:
        """Deal the columns out to tables. Each repeats those that name the rows, and a group stays whole if it fits."""
        names = list(range(self.section.text_columns))

        def fit(columns: list[int]) -> bool:
            return sum(self.least_widths[column] + GAP for column in columns) - GAP / 2 <= TEXT_WIDTH

        units = []
        for group, members in groupby(range(len(names), len(self.header)), self.groups.__getitem__):
            columns = list(members)
            units += [columns] if group and fit(names + columns) else [[column] for column in columns]
        column_sets = [names]
        for unit in units:
            if column_sets[-1] == names or fit(column_sets[-1] + unit):
                column_sets[-1] = column_sets[-1] + unit
            else:
                column_sets.append(names + unit)
        return column_sets

    def _widths(self, columns: list[int]) -> dict[int, float]:
        """Share the room that is left among the columns that would wrap, beginning with those that lack least."""
        widths = {column: self.least_widths[column] for column in columns}
        lacking = {
            column: max(0, max(width_of(row[column]) for row in (self.header, *self.rows)) - widths[column])
            for column in columns
        }
        room = max(0, TEXT_WIDTH - _total(widths))
        for served, column in enumerate(sorted(columns, key=lacking.__getitem__)):
            share = min(lacking[column], room / (len(columns) - served))
            widths[column] += share
            room -= share
        return widths

    def _row_sets(self, widths: dict[int, float]) -> list[list[list[list[Glyph]]]]:
        """Deal the rows out to tables, so that each fits the height of a page."""

        def height(row: list[list[Glyph]]) -> int:
            return max(_lines(row[column], width) for column, width in widths.items())

        head_height = height(self.header)
        head_height += max(_lines(glyphs, width) for glyphs, _, width in self._spans(widths))
        row_sets: list[list[list[list[Glyph]]]] = [[]]
        lines = head_height
        for row in self.rows:
            if row_sets[-1] and lines + height(row) > MOST_LINES:
                row_sets.append([])
                lines = head_height
            row_sets[-1].append(row)
            lines += height(row)
        return row_sets

    def _spans(self, widths: dict[int, float]) -> Iterator[tuple[list[Glyph], int, float]]:
        """Yield each group's heading, its number of columns, and their width together."""
        for group, members in groupby(widths, self.groups.__getitem__):
            spanned = [widths[column] for column in members]
            yield glyphs_of(group, LONGEST_CELL / 2), len(spanned), sum(spanned) + GAP * (len(spanned) - 1)

    def _table(self, caption: str, widths: dict[int, float], rows: list[list[list[Glyph]]]) -> str:
        environment = "table" if _total(widths) <= COLUMN_WIDTH else "table*"
        alignments = "".join(self._alignment(column) for column in widths)
        lines = [
            rf"\begin{{{environment}}}",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}",
            rf"\begin{{tabular}}{{@{{}}{alignments}}}",
            r"\toprule",
            *self._group_rows(widths),
            self._row(self.header, widths, anchor="b"),
            r"\midrule",
            *(self._row(row, widths, anchor="t") for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{caption}}}",
            rf"\end{{{environment}}}",
            "",
        ]
        return "\n".join(lines)

    def _alignment(self, column: int) -> str:
        return "l" if column < self.section.text_columns else "r"

    def _group_rows(self, widths: dict[int, float]) -> list[str]:
        """Return the row of the groups' headings and the rules under them, if the table has groups."""
        cells, rules = [], []
        first = 1
        for glyphs, count, width in self._spans(widths):
            cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_boxed(glyphs, width, 'c', 'b')}}}")
            if glyphs:
                rules.append(rf"\cmidrule(lr){{{first}-{first + count - 1}}}")
            first += count
        return [" & ".join(cells) + r" \\", "".join(rules)] if rules else []

    def _row(self, row: list[list[Glyph]], widths: dict[int, float], anchor: str) -> str:
        cells = [_boxed(row[column], width, self._alignment(column), anchor) for column, width in widths.items()]
        return " & ".join(cells) + r" \\"


def _total(widths: dict[int, float]) -> float:
    """Return the width of a table. It has half a gap after its last column, where a dagger may hang."""
    return sum(widths.values()) + GAP * (len(widths) - 0.5)


def _fits(glyphs: list[Glyph], width: float) -> bool:
    return round(width_of(glyphs) - width, 2) <= 0


def _lines(glyphs: list[Glyph], width: float) -> int:
    """Return about how many lines a cell takes, allowing for ragged ends."""
    return 1 if _fits(glyphs, width) else ceil(1.5 * width_of(glyphs) / width)


def _boxed(glyphs: list[Glyph], width: float, alignment: str, anchor: str) -> str:
    """Return a cell, in a box that wraps if it is too wide. Its `anchor` line, t or b, is level with the row."""
    if _fits(glyphs, width):
        return "".join(glyph.latex for glyph in glyphs)
    ragged = {"l": r"\raggedright", "c": r"\centering", "r": r"\raggedleft"}[alignment]
    return rf"\parbox[{anchor}]{{{width:.1f}pt}}{{{ragged}\strut {breakable(glyphs, width)}\strut}}"
