"""What a run's pages show: the Overview, the links of its report, and whose curve it has."""

from pathlib import Path
from types import SimpleNamespace

import toy

from cohlab.platform.ablation.table_artifacts import conclusion
from cohlab.platform.reports.ablation_table import AblationRow, AblationTable
from cohlab.platform.reports.tables import Link, Section
from cohlab.platform.tracking import page_links
from cohlab.platform.tracking.table_report import log_table, overview
from cohlab.platform.tracking.tracker import TAG_LENGTH, Tracker
from cohlab.platform.training.loop import Epoch


def table_of(*sections):
    return SimpleNamespace(caption="Scores", notes=["A note."], sections=lambda: list(sections), records=list)


def test_the_overview_opens_with_the_link_and_the_conclusion_and_keeps_cells_apart():
    text = overview(table_of(Section("Scores", ["row", "mean", "std"], [["a | b", 0.211, 0.022]])), "It *won*.")
    assert text.startswith(f"[Open the full report]({page_links.REPORT_PAGE})\n\nIt &#42;won&#42;.")
    assert "| a &#124; b&emsp;| 0.211&emsp;| 0.022&emsp;|" in text


def test_a_long_overview_ends_between_tables_and_still_fits_with_its_links():
    rows = [[Link(str(number), page_links.child_page(f"trial {number}"))] for number in range(20)]
    text = overview(table_of(*[Section("Trials", ["trial"], rows)] * 9), "*" * 899)
    assert len(page_links.filled_in(text, "1" * 18, "f" * 32, {})) <= TAG_LENGTH
    assert text.endswith("The rest is in the full report.")


def test_links_lead_to_the_runs_that_they_name(toy_corpus, tmp_path):
    name = "trial (1) of 100%"
    links = [[Link(text, page_links.child_page(target))] for text, target in (("one", name), ("gone", "trial 2"))]
    with Tracker.session() as session:
        study = session.open("linked", "study")
        trial = study.child(name, toy.job("cbow", toy_corpus, epochs=2))
        log_table(study, table_of(Section("Trials", ["trial"], links)), {}, {}, "It won.")
    runs = f"#/experiments/{session.experiment}/runs"
    note = session.client.get_run(study.id).data.tags["mlflow.note.content"]
    assert f"[Open the full report]({runs}/{study.id}/artifacts/report.html)" in note
    assert f"[one]({runs}/{trial.id})" in note
    assert f"[gone]({runs}/{study.id})" in note
    files = Path(session.client.download_artifacts(study.id, "", str(tmp_path)))
    assert f'href="{runs}/{trial.id}"' in (files / "report.html").read_text()
    assert "| one |" in (files / "table.md").read_text()


def test_a_run_that_decodes_otherwise_does_not_call_the_curve_its_own(toy_corpus):
    with Tracker.session() as session:
        runs = [session.open_job(toy.job("dcm", toy_corpus, **fields)) for fields in ({}, {"beam_width": 1})]
        for run in runs:
            run.log_epochs([Epoch(1, 1.0, 0.5, 0.5, 1, 2.0)], "tau")
    curves = [[name for name in run.client.get_run(run.id).data.metrics if "dev" in name] for run in runs]
    assert curves == [["epoch_dev_tau"], ["epoch_dev_tau_with_default_decoding"]]


def test_an_ablations_conclusion_names_its_model_and_the_largest_difference_first():
    rows = [
        AblationRow("baseline", "baseline", 0.4),
        AblationRow("dropout=0", "cannot tell", 0.401, delta=0.001),
        AblationRow("filters=5", "hurts", 0.3, delta=-0.1),
        AblationRow("rate=9", "failed", error="it diverged"),
    ]
    assert conclusion(AblationTable("tau", "dev", "lee", 3, 30, rows, [], [], 0.01, model="dcm")) == (
        "The baseline, dcm, has tau 0.400 on lee, dev. "
        "Hurts: filters=5 (-0.100). Cannot tell: dropout=0 (+0.001). Failed: rate=9."
    )
