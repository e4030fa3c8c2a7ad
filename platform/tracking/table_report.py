"""Log a table in four formats with its figures, and show it on the run's page."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cohlab.platform.reports import formats
from cohlab.platform.reports.tables import PaperTable
from cohlab.platform.store.storage import write_json
from cohlab.platform.tracking.tracker import TAG_LENGTH, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def log_table(
    run: Run,
    table: PaperTable,
    figures: Mapping[str, "Figure | None"],
    as_json: Mapping[str, Any],
    lead: str | None = None,
) -> None:
    """Log the table and its figures to `run`. A figure that is None is withdrawn, if an earlier command logged it."""
    pictures = {name: _png(figure) for name, figure in figures.items() if figure}
    run.withdraw(*(name for name in figures if name not in pictures))
    texts = {
        "report.html": formats.html(table, pictures, lead),
        "table.md": formats.markdown(table),
        "table.csv": formats.comma_separated(table),
        "table.tex": formats.latex(table),
    }
    with TemporaryDirectory() as scratch:
        for name, picture in pictures.items():
            Path(scratch, name).write_bytes(picture)
        for name, text in texts.items():
            Path(scratch, name).write_bytes(text.encode())
        write_json(Path(scratch, "table.json"), as_json)
        run.log_folder(Path(scratch))
    fits = len(texts["table.md"]) <= TAG_LENGTH
    note = texts["table.md"] if fits else "The table is too long for this box: see report.html under Artifacts."
    run.set_tags({"mlflow.note.content": note, "cohlab.opens": "report.html"})


def _png(figure: "Figure") -> bytes:
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()
