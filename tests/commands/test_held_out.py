"""Which documents `evaluate`, `compare` and `explain` score, and what they say of the rest."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohlab
from cohlab.platform.trained.trained_model import TrainedModel

WORDS = [f"{first}{second}{third}" for first in "bdfgklmnprst" for second in "aeiou" for third in "dlmnrs"]
DATA = {"dimensions": 8, "word2vec_passes": 1}
SMALL = {"hidden_size": 8, "epochs": 1}


def texts(count, seed):
    """Documents of four sentences that share nothing but words, and have no position leak."""
    random = np.random.default_rng(seed)
    return [[" ".join(random.choice(WORDS, 14)).capitalize() + "." for _ in range(4)] for _ in range(count)]


OWN, NEW = texts(120, seed=1), texts(40, seed=2)


def write(path, documents, **columns):
    pd.DataFrame({"sentences": documents, **columns}).to_json(path, orient="records", lines=True)
    return path


def numbered(documents):
    return [[f"{place}. {sentence}" for place, sentence in enumerate(document, 1)] for document in documents]


@pytest.fixture(scope="module")
def own_file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("held_out") / "own.jsonl", OWN)


@pytest.fixture(scope="module")
def run(own_file, local_ray):
    return cohlab.train("cbow", own_file, params=SMALL, data_options=DATA)


@pytest.fixture(scope="module")
def sizes(run, own_file):
    return cohlab.prepare(own_file, data_options=DATA).documents


def evaluate(*arguments, **keys):
    return cohlab.evaluate(*arguments, harder=False, **keys)


def test_an_input_without_splits_is_scored_whole(run, cli, tmp_path):
    path = write(tmp_path / "test.jsonl", [*NEW, ["Only one."]])
    path.write_text(path.read_text() + "{broken\n")
    options = {"data_options": {"on_error": "skip"}}
    scored = evaluate(run, path, **options)
    assert (scored.documents, scored.split, scored.skipped) == (40, "all", 2)
    assert scored.skipped_by_reason["under two sentences"] == 1
    assert scored.metrics == pytest.approx(cohlab.load(run).evaluate(NEW).metrics())
    assert "Scored 40 documents from all of test.jsonl, which has no splits. Skipped: 1 " in repr(scored)

    compared = cohlab.compare([run, run], data=path, **options)
    assert (compared.documents, compared.split, compared.skipped_by_reason) == (40, "all", scored.skipped_by_reason)
    explained = cohlab.explain(run, data=path, documents=1, out=tmp_path / "page.html", **options)
    assert (explained.drawn_from, explained.skipped) == (40, scored.skipped_by_reason)


def test_an_input_with_splits_gives_its_test_split(run, tmp_path):
    expected = cohlab.load(run).evaluate(NEW[25:]).metrics()
    column = write(tmp_path / "column.jsonl", [*NEW, NEW[-1]], split=["train"] * 20 + ["dev"] * 5 + ["test"] * 16)
    for data in (column, {"train": NEW[:25], "test": [*NEW[25:], NEW[-1]]}):
        scored = evaluate(run, data)
        assert (scored.documents, scored.split, scored.skipped_by_reason) == (15, "test", {"duplicate": 1})
        assert scored.metrics == pytest.approx(expected)
    assert evaluate(run, column, split="dev").documents == 5


def test_the_runs_own_input_gives_its_own_test_split_wherever_it_lies(own_file, local_ray, tmp_path):
    limited = cohlab.train("cbow", own_file, params=SMALL, data_options=DATA | {"limit": 30})
    for data in (None, own_file, shutil.copy(own_file, tmp_path / "moved.jsonl")):
        scored = evaluate(limited, data)
        assert (scored.documents, scored.split, scored.skipped) == (limited.test_report["documents"], "test", 0)
        assert scored.metrics == pytest.approx(limited.test)


def test_train_and_dev_are_left_out_however_they_are_written(run, sizes, tmp_path):
    revised = [[*(sentence.upper() for sentence in document[:3]), "Another end."] for document in OWN]
    for disguised in (revised, numbered(OWN)):
        scored = evaluate(run, disguised)
        assert scored.skipped_by_reason == {"seen in training": sizes["train"], "seen in dev": sizes["dev"]}
        assert scored.documents == sizes["test"]

    mixed = write(tmp_path / "mixed.jsonl", OWN + NEW)
    with_dev = evaluate(run, mixed, split="all")
    assert with_dev.skipped_by_reason == {"seen in training": sizes["train"]}
    assert any("which flatters its scores" in warning for warning in with_dev.warnings)
    assert evaluate(run, mixed, split="train").documents == 160
    assert evaluate(run, split="train").documents == sizes["train"]


def test_rated_texts_that_were_seen_are_left_out(run, sizes):
    frame = pd.DataFrame({"sentences": OWN + NEW, "rating": np.arange(160) % 5})
    scored = evaluate(run, frame, rating="rating")
    assert scored.correlation["documents"] == scored.documents == sizes["test"] + 40


def test_a_model_knows_what_it_and_its_ancestor_saw_when_the_corpora_are_gone(own_file, home, local_ray, tmp_path):
    first = cohlab.train("cbow", own_file, params=SMALL, data_options=DATA)
    tuned = cohlab.train(init=first, data=texts(60, seed=3), epochs=1, data_options={"word2vec_passes": 1})
    before = evaluate(tuned, OWN)
    cohlab.stored(remove="corpora/*")
    folder = cohlab.export(tuned, tmp_path / "exported").path
    assert before.skipped_by_reason == evaluate(first, OWN).skipped_by_reason
    assert before.skipped_by_reason["seen in training"] > 80
    assert before.skipped_by_reason["seen in dev"] > 0
    for model in (tuned, folder):
        after = evaluate(model, OWN)
        assert (after.skipped_by_reason, after.metrics) == (before.skipped_by_reason, before.metrics)
    assert evaluate(tuned).metrics == pytest.approx(tuned.test)


def test_a_fine_tuning_is_not_tested_on_the_dev_of_its_ancestor(run, sizes):
    splits = {"train": texts(40, seed=4), "dev": texts(10, seed=5), "test": OWN + NEW}
    tuned = cohlab.train(init=run, data=splits, epochs=1, data_options={"word2vec_passes": 1})
    assert tuned.test_report["documents"] == sizes["test"] + len(NEW)
    assert evaluate(tuned).metrics == pytest.approx(tuned.test)
    assert f"init={run.run}" in cohlab.compare([tuned, tuned]).over_seeds


def test_an_export_of_an_earlier_release_is_checked_by_its_file(run, sizes, tmp_path, monkeypatch):
    folder = Path(cohlab.export(run, tmp_path / "exported").path)
    np.save(folder / "trained_on.npy", TrainedModel(str(folder)).trained_on())
    (folder / "chosen_on.npy").unlink()
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "empty"))
    assert evaluate(folder, OWN + NEW).skipped_by_reason == {"seen in training": sizes["train"]}


def test_a_model_that_cannot_be_checked_is_refused_unless_told(released):
    run = released.run_id("train")
    released.printed("stored", "remove=corpora/*", "force=true")
    for words in (["evaluate", f"run={run}"], ["explain", f"run={run}"], ["compare", f"runs={run},{run}"]):
        assert "add unchecked=true" in released.refusal(*words, "data=new.jsonl")
    (scored,) = released.printed("evaluate", f"run={run}", "data=new.jsonl", "unchecked=true")
    assert scored["documents"] == 6
    assert any("cannot be checked" in warning for warning in scored["warnings"])


def test_leaks_are_removed_from_outside_input(run):
    clean, leaking = evaluate(run, NEW), evaluate(run, numbered(NEW))
    assert leaking.metrics == pytest.approx(clean.metrics)
    assert (len(clean.warnings), len(leaking.warnings)) == (0, 1)
    assert evaluate(run, numbered(NEW), data_options={"leaks": "keep"}).metrics != clean.metrics


def test_leaks_are_not_scored_in_a_split_that_a_release_stored(released):
    run = f"run={released.run_id('train')}"
    (kept,) = released.printed("evaluate", run, "data.leaks=keep")
    (cleaned,) = released.printed("evaluate", run)
    assert kept["scored"] == cleaned["scored"] == "the run's own test split of stories.jsonl"
    assert kept["documents"] == cleaned["documents"]
    assert cleaned["metrics"]["tau"] < kept["metrics"]["tau"] - 0.3  # the stories are made from a template
    assert any("scores are too high" in warning for warning in kept["warnings"])
    assert not any("scores are too high" in warning for warning in cleaned["warnings"])
    assert any("Removed a position leak" in warning for warning in cleaned["warnings"])


def test_order_gives_back_the_users_own_sentences(local_ray):
    model = cohlab.load(cohlab.train("cbow", numbered(OWN), params=SMALL, data_options=DATA))
    for given, ordering, clean in zip(numbered(NEW), model.order(numbered(NEW)), model.order(NEW), strict=True):
        assert ordering.order == clean.order
        assert ordering.sentences == [given[index] for index in ordering.order]


def test_one_sentence_has_no_score(run, cli, tmp_path):
    path = write(tmp_path / "short.jsonl", [NEW[0][:1], NEW[0][:2]])
    lines = cli("score", f"run={run.run}", f"input={path}", "format=json")[1].splitlines()
    assert [type(json.loads(line)["score"]) for line in lines] == [type(None), float]
    assert cohlab.load(run).order([NEW[0][:1]])[0].order == [0]


def test_explain_measures_context_only_on_texts_that_are_new(run, sizes, tmp_path):
    explained = cohlab.explain(run, OWN + NEW, documents=1, context_documents=160, out=tmp_path / "page.html")
    assert list(explained.context[-1].values())[1] == 160 - sizes["train"]
