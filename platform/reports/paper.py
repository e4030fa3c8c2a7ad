"""Everything that an experiment writes: its tables in each format, one page, and one PDF."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ClassVar

from cohlab.platform.reports import formats
from cohlab.platform.reports.ablation_table import AblationTable
from cohlab.platform.reports.appendix import CURVE_FILE, Appendix
from cohlab.platform.reports.latex import latex_tables, latex_text
from cohlab.platform.reports.main_table import MainTable
from cohlab.platform.reports.tables import PaperTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 150
LATEX_SECONDS = 120
PREAMBLE = r"""\documentclass[11pt,a4paper]{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{booktabs,graphicx,float}
% Times, as in the ACL's template. A small TeX Live lacks its fonts, and then txfonts.sty too.
\IfFileExists{txfonts.sty}{\usepackage[T1]{fontenc}\usepackage{times}}{}
% There is no text to float around, so each table stays where it is.
\floatplacement{table}{H}
\floatplacement{figure}{H}
\renewenvironment{table*}{\begin{table}}{\end{table}}
\raggedbottom"""


@dataclass(frozen=True)
class Paper:
    """The results of an experiment. `figures` are further plots, by the names of their PNG files."""

    # The patterns of the files that one command may write and the next may not.
    OPTIONAL_FILES: ClassVar = (
        *(f"{stem}.{suffix}" for stem in ("ablation", "more_tables") for suffix in ("tex", "md", "csv")),
        "ablation_[0-9].png",
        "ablation_[0-9][0-9].png",
        "differences.tex",
        CURVE_FILE,
        "paper.pdf",
    )

    title: str
    main: MainTable
    appendix: Appendix
    ablations: list[AblationTable] = field(default_factory=list)
    more_tables: list[PaperTable] = field(default_factory=list)
    figures: "Mapping[str, Figure]" = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list, init=False)  # `files` says here why it made no PDF

    def files(self) -> dict[str, bytes]:
        """Return every file by its name. paper.pdf is among them if pdflatex is installed."""
        pictures = {name: formats.png(figure, DPI) for name, figure in self._figures().items()}
        texts = self._tables()
        texts["report.html"] = self._page(pictures)
        texts["paper.tex"] = self._document(texts, pictures)
        files = {name: text.encode() for name, text in texts.items()} | pictures
        if pdf := self._compiled(files):
            files["paper.pdf"] = pdf
        return files

    def _figures(self) -> "dict[str, Figure]":
        from cohlab.platform.reports.ablation_plots import forest_plot  # Matplotlib is slow to import

        figures = {**self.figures, **self.appendix.figures()}
        figures |= {_forest_file(number): forest_plot(table) for number, table in enumerate(self.ablations, 1)}
        return {name: figure for name, figure in figures.items() if figure}

    def _tables(self) -> dict[str, str]:
        """Return the files of the tables. Several ablations share theirs."""
        texts = {"appendix.tex": self.appendix.latex(), "appendix.md": formats.markdown(self.appendix)}
        tables_by_file: dict[str, list[PaperTable]] = {
            "table": [self.main],
            "ablation": [*self.ablations],
            "more_tables": self.more_tables,
        }
        for stem, tables in tables_by_file.items():
            if tables:
                texts[f"{stem}.tex"] = latex_tables([section for table in tables for section in table.sections()])
                texts[f"{stem}.md"] = "\n".join(map(formats.markdown, tables))
                texts[f"{stem}.csv"] = formats.comma_separated(*tables)
        if differences := self.main.differences():
            texts["differences.tex"] = latex_tables(differences)
        return texts

    def _page(self, pictures: Mapping[str, bytes]) -> str:
        """Return the page, which opens with the conclusion."""
        body = [
            f"<h1>{formats.html_text(self.title)}</h1>",
            f"<p><b>{formats.html_text(self.main.conclusion)}</b></p>",
            formats.html_blocks([*self.main.sections(), *self.main.notes, *self.main.differences()]),
            *(formats.html_blocks([*table.sections(), *table.notes]) for table in self.more_tables),
            *(formats.html_picture(name, pictures[name]) for name in self.figures),
        ]
        if self.ablations:
            body.append("<h2>Ablation</h2>")
        for number, table in enumerate(self.ablations, 1):
            body.append(formats.html_blocks([*table.sections(), *table.notes]))
            body.append(formats.html_picture("Differences from the baseline", pictures[_forest_file(number)]))
        body += ["<h2>Appendix</h2>", formats.html_blocks(self.appendix.sections())]
        if CURVE_FILE in pictures:
            body.append(formats.html_picture("Expected best score by budget", pictures[CURVE_FILE]))
        return formats.html_page(self.title, [*body, formats.html_blocks(self.appendix.notes)])

    def _document(self, texts: Mapping[str, str], pictures: Mapping[str, bytes]) -> str:
        """Return paper.tex, which reads the other files."""

        def inputs(*stems: str) -> list[str]:
            return [rf"\input{{{stem}}}" for stem in stems if f"{stem}.tex" in texts]

        lines = [
            PREAMBLE,
            r"\begin{document}",
            rf"\begin{{center}}\Large\bfseries {latex_text(self.title)}\end{{center}}",
            *inputs("table", "more_tables", "ablation"),
            *(_latex_figure(name) for name in self.figures),
            r"\section*{Appendix}",
            *inputs("differences", "appendix"),
        ]
        if CURVE_FILE in pictures:
            lines.append(_latex_figure(CURVE_FILE, self.appendix.curve_caption))
        return "\n".join([*lines, r"\end{document}", ""])

    def _compiled(self, files: Mapping[str, bytes]) -> bytes | None:
        """Return the PDF of paper.tex, or None with a warning."""
        if not shutil.which("pdflatex"):
            self.warnings.append("There is no paper.pdf, since pdflatex is not installed. paper.tex has the tables.")
            return None
        command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        with TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            try:
                ended = subprocess.run(
                    command,
                    cwd=folder,
                    env=os.environ | {"max_print_line": "1000"},  # an error stays on one line
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=LATEX_SECONDS,
                )
            except subprocess.TimeoutExpired:
                reason = f"it took over {LATEX_SECONDS} seconds"
            else:
                if ended.returncode == 0:
                    return Path(folder, "paper.pdf").read_bytes()
                errors = [line.strip("! .") for line in ended.stdout.splitlines() if line.startswith("!")]
                reason = errors[0] if errors else f"exit status {ended.returncode}"
        self.warnings.append(f"There is no paper.pdf, since pdflatex failed: {reason}. Compile paper.tex to see more.")
        return None


def _forest_file(number: int) -> str:
    return f"ablation_{number}.png"


def _latex_figure(file: str, caption: str | None = None) -> str:
    lines = [
        r"\begin{figure}",
        r"\centering",
        rf"\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{{{file}}}",
    ]
    if caption:
        lines.append(rf"\caption{{{latex_text(caption)}}}")
    return "\n".join([*lines, r"\end{figure}"])
