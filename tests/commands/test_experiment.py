"""`experiment` on real Ray, Optuna and MLflow. The tests share one small experiment."""

import json
import shutil
from pathlib import Path

import acl_page
import projects
import pytest
import toy

import cohlab
from cohlab.platform.config.yaml_files import dump_yaml
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.experiments.experiment_file import ExperimentFile
from cohlab.platform.tracking.tracker import Tracker

OURS = r"$\alpha$-Net"
DATA = {"dimensions": 8, "word2vec_passes": 1, "leaks": "keep"}
FAILS_ON_A_LATER_SEED = "return float('nan') if torch.initial_seed() == 1 else 1"


def write_texts(path, count):
    path.write_text("\n".join(json.dumps({"sentences": text}) for text in toy.texts(count, sizes=(3, 6))))


def description(folder):
    return {
        "corpora": {"Toy": {"data": str(folder / "toy.jsonl"), "folds": 0} | {f"data.{k}": v for k, v in DATA.items()}},
        "systems": {
            "Ridge": {"model": "linear", "space": {"penalty": [1, 100]}},
            OURS: {"model": str(folder / "mine.py"), "epochs": 2},
            "Reversed": {"predictions": {"Toy": str(folder / "reversed.jsonl")}},
        },
        "metrics": ["tau", "discrimination"],
        "trials": 2,
        "finalists": 1,
        "seeds": 2,
        "ablate": {"system": OURS, "model.epochs": 1},
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory, local_ray):
    folder = tmp_path_factory.mktemp("experiment")
    write_texts(folder / "toy.jsonl", 260)
    projects.with_helper(folder)
    projects.write(folder, {"mine.yaml": "learning_rate: tag(log, interval(0.01, 0.5))"})
    corpus = Corpus(Path(cohlab.prepare(folder / "toy.jsonl", data_options=DATA).path))
    rows = [{"id": record.id, "sentences": record.text[::-1]} for record in prepared_records(corpus, "test")]
    (folder / "reversed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture(scope="module")
def first(folder):
    (folder / "paper.yaml").write_text(dump_yaml(description(folder)))
    return cohlab.experiment(folder / "paper.yaml", out=folder / "out")


def cells_of(result):
    return {(cell["system"], cell["metric"]): cell for cell in result.cells}


def test_the_table_has_every_system_and_the_ablation_starts_from_its_cell(first, tmp_path):
    cells = cells_of(first)
    assert list(cells) == [
        ("Ridge", "tau"),
        ("Ridge", "discrimination"),
        (OURS, "tau"),
        (OURS, "discrimination"),
        ("Reversed", "tau"),
    ]
    assert cells["Ridge", "tau"]["mean"] > 0.8
    assert [cells["Reversed", "tau"][key] for key in ("mean", "verdict", "run")] == [-1, "lower", None]
    (ablation,) = first.ablations
    assert [row["variant"] for row in ablation["rows"]] == ["baseline", "epochs=1"]
    assert ablation["rows"][0]["seeds"] == pytest.approx(cells[OURS, "tau"]["seeds"])
    assert r"$\alpha$-Net" in Path(first.path, "table.tex").read_text()
    assert Path(first.path, "paper.pdf").exists() == bool(shutil.which("pdflatex"))
    if acl_page.IS_INSTALLED:
        acl_page.typeset(first.to_latex(), tmp_path)


def test_a_cells_run_is_the_model_of_a_seed_that_chose_nothing(first):
    cells = cells_of(first)
    run = cells[OURS, "tau"]["run"]
    scores = cohlab.evaluate(run).metrics
    for metric in ("tau", "discrimination"):
        assert scores[metric] == pytest.approx(cells[OURS, metric]["seeds"][0])
    assert Tracker().client.get_run(run).data.params["seed"] == "3"


def test_a_cells_run_is_exported_and_fine_tuned(first, folder, tmp_path):
    cell = cells_of(first)[OURS, "tau"]
    exported = cohlab.export(cell["run"], tmp_path / "model")
    untouched = cohlab.train(init=exported, data=folder / "toy.jsonl", data_options=DATA, epochs=0)
    assert untouched.test["tau"] == pytest.approx(cell["seeds"][0])


def test_a_further_system_trains_nothing_else(first, folder, tmp_path):
    content = description(folder)
    content["systems"]["Fixed"] = {"model": "linear", "space": "none", "model.penalty": 7}
    assert cohlab.experiment(content, out=tmp_path, dry_run=True).trainings == content["seeds"]


def test_the_locked_file_has_the_lag_and_the_appendix_says_how_trials_were_chosen(first):
    assert "lag: 4" in Path(first.path, "locked.yaml").read_text()
    assert "TPE" not in Path(first.path, "appendix.md").read_text()  # two trials are too few for it


def test_the_example_can_be_read():
    example = ExperimentFile.read(str(Path(__file__).parents[2] / "examples" / "paper.yaml"))
    assert (len(example.systems), len(example.corpora), len(example.metrics)) == (3, 2, 3)


def test_a_further_seed_trains_nothing_else(first, folder, tmp_path):
    content = description(folder)
    content["systems"] = {name.replace("Ridge", "Renamed"): entry for name, entry in content["systems"].items()}
    content["seeds"] = 3
    assert cohlab.experiment(content, out=tmp_path, dry_run=True).trainings == 3  # two systems, and one variant
    extended = cohlab.experiment(content, out=tmp_path)
    assert (extended.trainings, first.trainings > 6) == (3, True)
    assert cells_of(extended)[OURS, "tau"]["seeds"][:2] == cells_of(first)[OURS, "tau"]["seeds"]


def test_the_locked_file_repeats_it_in_an_empty_home(first, folder, home, cli, tmp_path):
    for name in ("out", "toy.jsonl"):  # without the model's files and the predictions
        copy = shutil.copytree if name == "out" else shutil.copy
        copy(folder / name, tmp_path / name)
    words = ["experiment", f"file={tmp_path / 'out' / 'locked.yaml'}", f"out={tmp_path / 'again'}"]
    status, _, err = cli(*words)
    assert status == 0, err
    for name in ("table.csv", "ablation.csv"):
        assert (tmp_path / "again" / name).read_bytes() == (folder / "out" / name).read_bytes()

    write_texts(tmp_path / "toy.jsonl", 261)
    status, _, err = cli(*words)
    assert (status, "The content of the corpus 'Toy'" in err) == (2, True)


def test_one_failed_seed_leaves_its_row_without_a_score(folder, tmp_path):
    projects.write(tmp_path, {"flaky.py": projects.model(scale=FAILS_ON_A_LATER_SEED)})
    systems = {"Ridge": "linear", "Flaky": {"model": tmp_path / "flaky.py", "epochs": 1}}
    content = {"corpora": description(folder)["corpora"], "systems": systems, "trials": 0, "seeds": 2}
    cells = cells_of(cohlab.experiment(content, out=tmp_path / "out"))
    assert (cells["Flaky", "tau"]["mean"], cells["Flaky", "tau"]["verdict"]) == (None, "failed")
    assert len(cells["Ridge", "tau"]["seeds"]) == 2
