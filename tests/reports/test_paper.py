"""An experiment's tables, page and PDF, and that every table fits the ACL page."""

import csv
from dataclasses import replace
from io import StringIO

import acl_page
import pytest

from cohlab.platform.reports import formats, formulas, latex_text
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable
from cohlab.platform.reports.appendix import Appendix, CorpusSize, Tuning
from cohlab.platform.reports.labels import Label, check_label
from cohlab.platform.reports.latex import latex_tables
from cohlab.platform.reports.main_table import Cell, MainTable
from cohlab.platform.reports.paper import Paper
from cohlab.platform.reports.tables import Section

OURS = r"$\alpha$-Net (ours)"
METRICS = ["tau", "pmr", "position_accuracy"]
SYSTEMS = {"Ridge": (0.4, "baseline"), "CBOW": (0.41, "cannot tell"), OURS: (0.5, "helps"), "<b>&": (-0.1, "hurts")}
AWKWARD_NAMES = [
    "W" * 400,
    "a long name with many words " * 20,
    "paragraph_vector=false,sentence_count=false,freeze_embeddings=true",
    "Müller, Łódź, Việt, ß, λ≤5 µs, Модель, 中文 🙂",
    '[x] *y* \\end{table} ~^#%&_{} "q" `!` a--b\nc\x00',
    "$" + "W" * 20 + "$ $" + "=M" * 10 + "$",
]


def main_table(systems=SYSTEMS, corpora=("NIPS", "Mine")):
    cells = []
    for corpus in corpora:
        for system, (mean, verdict) in systems.items():
            delta = mean - 0.4
            judged = {"delta": delta, "ci": [delta - 0.03, delta + 0.03], "p": 0.01, "verdict": verdict, "run": "a1b2"}
            cells += [Cell(system, corpus, metric, mean, 0.012, [mean] * 5, **judged) for metric in METRICS]
    return MainTable(cells, "Ridge", warnings=["Try cohlab tune."])


def ablation(names):
    rows = [AblationRow("baseline", "baseline", 0.5, 0.01, 0.0, [0.0, 0.0], 1.0, seeds_used=5)]
    rows += [
        AblationRow(name, "cannot tell", 0.49, 0.01, -0.01, [-0.03, 0.01], 0.3, 0.02, seeds_used=5) for name in names
    ]
    return AblationTable("tau", "test", "NIPS", 5, 400, rows, [], [], 0.01, model=Label(OURS), labels=names)


def appendix(systems=SYSTEMS, corpora=("NIPS", "Mine")):
    searched = Tuning(
        *("", "", "/project/alpha.py", "dev tau"),
        ranges={"learning_rate": "0.0001 to 0.01, log scale", "base": "/project/bert, /project/roberta"},
        chosen={"learning_rate": 0.00123456, "hidden": 128, "base": "/project/bert"},
        pruned_scores=[0.1],
        seeds=5,
        parameters=1_234_567,
        core_hours=0.25,
        gpu_hours=0,
    )
    tunings = [
        replace(searched, system=system, corpus=corpus, scores=[mean, mean - 0.05, mean - 0.2])
        for system, (mean, _) in systems.items()
        for corpus in corpora
    ]
    sizes = [CorpusSize(name, {"train": 2448, "dev": 409, "test": 402}, 20_000, 9000) for name in corpora]
    return Appendix(
        sizes, tunings, ["2 cores of a CPU, 8 GB"], {"python": "3.11.2", "torch": "2.6.0+cpu"}, total_hours=(2, 0)
    )


def test_the_best_is_bold_and_a_difference_has_a_dagger():
    lines = formats.markdown(main_table(corpora=["NIPS"])).splitlines()
    assert [line.split(" | ")[1] for line in lines[4:8]] == [
        "0.400 ± 0.012",
        "0.410 ± 0.012",
        "**0.500** ± 0.012†",
        "-0.100 ± 0.012†",
    ]
    latex = formats.latex(main_table(corpora=["NIPS"]))
    assert (latex.count(r"\textbf{0.500}"), latex.count(r"\textbf"), latex.count(r"^\dagger")) == (3, 3, 6)


def test_latex_has_one_caption_and_no_advice():
    latex = formats.latex(main_table())
    assert latex.count(r"\caption") == 1
    assert "4 systems on NIPS, Mine (test)" in latex
    assert "cohlab" not in latex


def test_missing_failed_and_published_scores():
    cells = [
        Cell("a", "NIPS", "tau", 0.5, seeds=[0.5], published=0.6),
        Cell("b", "NIPS", "tau", verdict="failed", error="it diverged"),
        Cell("b", "Mine", "tau", 0.3, seeds=[0.3]),
    ]
    table = MainTable(cells, None, other_corpora=["NIPS"])
    assert table.sections()[0].cells() == [["a", "0.500", "0.600", "-"], ["b", "failed", "-", "0.300"]]
    assert "NIPS (NOT the paper's corpus)" in table.caption
    assert table.notes[0] == "b failed on NIPS: it diverged"


def test_the_csv_is_the_same_in_another_home():
    table = main_table()
    elsewhere = replace(table, cells=[replace(cell, run="c3d4") for cell in table.cells])
    assert formats.comma_separated(table) == formats.comma_separated(elsewhere)
    rows = list(csv.DictReader(StringIO(formats.comma_separated(table))))
    assert (len(rows), rows[6]["system"], rows[6]["mean"], rows[6]["verdict"]) == (24, OURS, "0.5", "helps")


@acl_page.needs_latex
def test_a_paper_has_every_table_on_its_page_and_in_its_pdf(tmp_path):
    paper = Paper("A & B", main_table(), appendix(), [ablation(["no $h_t$"])])
    files = paper.files()
    assert (files["paper.pdf"][:4], paper.warnings) == (b"%PDF", [])
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    page = files["report.html"].decode()
    for text in (acl_page.compiled_text(tmp_path / "paper.tex"), page):
        for words in ("Scores of 4", "400 documents", "2,448", "0.00123", "1,234,567", "2.000", "2 cores", "Dodge"):
            assert words in text
        assert "/project" not in text
    assert page.index("has the highest test") < page.index("<table")
    assert ("<b>&" in page, page.count("<img")) == (False, 2)
    acl_page.typeset(r"\input{table}\input{ablation}\input{differences}\input{appendix}", tmp_path)


def test_the_appendix_gives_every_version():
    versions = {f"package{number}": "10.20.30" for number in range(30)}
    latex = Appendix([], [], [], versions).latex()
    assert all(f"{name} 10.20.30" in latex for name in versions)


def test_without_pdflatex_there_is_a_warning_and_the_other_files(monkeypatch):
    monkeypatch.setenv("PATH", "")
    paper = Paper("title", main_table(), Appendix([], [], [], {}))
    assert {"paper.tex", "paper.pdf"} & paper.files().keys() == {"paper.tex"}
    assert "pdflatex is not installed" in paper.warnings[0]


@acl_page.needs_latex
@pytest.mark.parametrize(
    "table",
    [
        main_table(corpora=[f"corpus {number}" for number in range(7)]),
        main_table(dict.fromkeys(AWKWARD_NAMES, (-0.5, "hurts")), AWKWARD_NAMES),
        appendix(dict.fromkeys(AWKWARD_NAMES[::2], (0.5, "helps")), AWKWARD_NAMES[::2]),
        replace(ablation(AWKWARD_NAMES), corpus="M" * 300, stopped="time"),
    ],
    ids=["wide", "names", "appendix", "ablation"],
)
def test_wide_tables_and_long_names_fit(table, tmp_path):
    acl_page.typeset(formats.latex(table), tmp_path)


@acl_page.needs_latex
def test_a_long_table_is_continued_and_loses_no_row(tmp_path):
    names = [f"variant{number}." for number in range(255)]
    text = acl_page.typeset(formats.latex(ablation(names)), tmp_path)
    assert all(name in text for name in names)


@acl_page.needs_latex
def test_all_that_a_label_may_hold_compiles(tmp_path):
    maths = [f"a{token} b" for token in (*formulas.SYMBOLS, *formulas.OPERATORS, *formulas.ESCAPES)]
    maths += [f"x_{command}{{A}}^{command}{{B}}" for command in (*formulas.ACCENTS, *formulas.MATH_FONTS, r"\sqrt")]
    maths += [f"x_{command}{{a b}}" for command in formulas.TEXT_FONTS]
    maths += [r"\frac1{n+1}", "x^2'", "x''_1^2", "_1", "{}", "{x^1}^2", r"\hat{x^1}^2", r"\sum_i^n", r"\sqrt[3]", "λx"]
    labels = [Label(f"${math}$") for math in maths]
    for label in labels:
        check_label(label)
    characters = [*latex_text.PUNCTUATION, *formulas.SYMBOLS.values(), *map(chr, range(0x250))]
    lines = ["".join(characters[start : start + 16]) for start in range(0, len(characters), 16)]
    acl_page.typeset(latex_tables([Section(labels[0], ["name"], [[name] for name in (*labels, *lines)])]), tmp_path)
