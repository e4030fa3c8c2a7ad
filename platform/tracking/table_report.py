"""Log a report's files to a run, and show its conclusion and tables in the run's Overview."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from cohlab.platform.reports import formats
from cohlab.platform.reports.tables import Block, PaperTable
from cohlab.platform.tracking import page_links
from cohlab.platform.tracking.tracker import TAG_LENGTH, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAP = "&emsp;"  # MLflow gives a table no margin and its cells no padding, and drops any style
LONGEST_LEAD = 900  # characters; escaped, each may take five


def log_table(
    run: Run,
    table: PaperTable,
    figures: Mapping[str, "Figure | None"],
    as_json: Mapping[str, Any],
    lead: str | None = None,
    further: Sequence[Block] = (),
) -> None:
    """Log the table in four formats with its figures. One that is None is withdrawn, if an earlier command logged it.

    `lead` is the conclusion that opens the report. The `further` tables and notes end it, and are in no other file.
    """
    pictures = {name: formats.png(figure) for name, figure in figures.items() if figure}
    run.withdraw(*(name for name in figures if name not in pictures))
    page, closing_tag, _ = formats.html(table, pictures, lead).rpartition("</html>")
    texts = {
        page_links.REPORT: page + formats.html_blocks(further) + closing_tag,
        "table.md": page_links.without_links(formats.markdown(table)),
        "table.csv": formats.comma_separated(table),
        "table.tex": formats.latex(table),
    }
    run.log_dict(dict(as_json), "table.json")
    log_report(run, pictures | {name: text.encode() for name, text in texts.items()}, table, lead)


def log_report(run: Run, files: Mapping[str, bytes], table: PaperTable, lead: str | None = None) -> None:
    """Log `files`, among them report.html. The Overview gets a link to the report, the `lead`, and the table."""
    run.log_pages(files, overview(table, lead))


def overview(table: PaperTable, lead: str | None) -> str:
    """Return the Markdown of a run's Overview. It ends before the first table or note that MLflow has no room for."""
    text = f"[Open the full report]({page_links.REPORT_PAGE})"  # first, since MLflow folds all but a few lines away
    if lead:
        text += f"\n\n{formats.markdown_text(shorten(lead, LONGEST_LEAD))}"
    ending = "\n\nThe rest is in the full report."
    for block in _blocks(table, lead):
        if page_links.longest_length(f"{text}\n\n{block}{ending}") > TAG_LENGTH:
            return text + ending
        text += f"\n\n{block}"
    return text


def _blocks(table: PaperTable, lead: str | None) -> Iterator[str]:
    for section in table.sections():
        spaced = formats.markdown_section(section).replace(" |", f"{GAP}|")  # a cell's own bars are escaped
        yield f"{spaced.rstrip()}\n\n{GAP}"
    yield from (formats.markdown_text(note) for note in table.notes if note != lead)
