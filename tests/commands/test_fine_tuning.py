"""`init=` and `ensemble=`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
import yaml

import cohlab
from cohlab.platform.corpus.adaptation import extend_vocabulary
from cohlab.platform.corpus.document_hashes import seen_before, training_hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.trained.trained_model import TrainedModel

BASE = toy.texts(200, seed=11, sizes=(3, 6))
NEW = [[each.replace("w3", "novel") for each in text] for text in toy.texts(60, seed=12, sizes=(3, 6))]
RECASED = [each.upper().replace(".", " .") for each in BASE[0]]
KEEP = {"leaks": "keep"}  # each toy sentence holds a word that tells its place
DATA = {"dimensions": 8, "word2vec_passes": 1} | KEEP
SMALL = {"encoder": "cbow", "hidden_size": 16, "batch_size": 16, "learning_rate": 0.02, "epochs": 4}
STILL = {"learning_rate": 1e-9, "epochs": 1}
SPLITS = {"train": NEW[:30], "dev": NEW[30:45], "test": [*NEW[45:], RECASED]}


@pytest.fixture(scope="module")
def base(local_ray):
    splits = {"train": BASE[:160], "dev": BASE[160:180], "test": BASE[180:]}
    return cohlab.train("cbow", data=splits, data_options=DATA, params=SMALL)


@pytest.fixture(scope="module")
def still(base):
    return cohlab.train(init=base, data_options=KEEP, data=SPLITS, params=STILL)


def scores(run, texts=BASE[180:]):
    return [each.score for each in cohlab.load(run).score(texts)]


def test_it_starts_from_the_runs_weights_with_more_words(base, still):
    assert still.params == base.params | {"patience": 2} | STILL
    assert scores(still) == pytest.approx(scores(base), abs=1e-4)
    before, after = (cohlab.load(each).lexicon.vocabulary for each in (base, still))
    assert (after[: len(before)], after[len(before) :]) == (before, ["novel"])


def test_fine_tuning_has_a_lower_rate_of_its_own_which_does_not_shrink_again(base):
    first = cohlab.train(init=base, data_options=KEEP, data=SPLITS)
    assert first.params == base.params | {"learning_rate": 0.005, "epochs": 5, "patience": 2}
    assert cohlab.train(init=first, data_options=KEEP, data=SPLITS).params == first.params


@pytest.mark.parametrize("folds", [None, 2])
def test_the_untouched_model_wins_when_every_epoch_is_worse(base, folds):
    ruinous = {"optimizer": "adamw", "learning_rate": 1, "weight_decay": 1, "averaging": 0}
    kept = cohlab.train(init=base, data_options=KEEP, data=SPLITS, params=ruinous, folds=folds)
    assert scores(kept) == pytest.approx(scores(base), abs=1e-5)


def test_what_the_base_was_trained_on_leaves_test_however_it_is_written(still):
    assert still.test_report["documents"] == len(NEW[45:])
    assert any("left out: 1 of test" in each for each in still.warnings)
    again = cohlab.evaluate(still, data=SPLITS, harder=False)
    assert again.metrics == pytest.approx(still.test)


def test_another_version_of_a_training_document_is_known_and_a_shared_disclaimer_is_not(local_ray):
    texts = [[f"{each} " * 6 for each in text] for text in toy.texts(30, seed=13, sizes=(5, 6))]
    corpus = cohlab.prepare({"train": texts[:20], "dev": texts[20:24], "test": texts[24:28]}, data_options=DATA)
    revised, sharing = [*texts[0][:4], texts[28][4]], [texts[0][0], *texts[29][1:]]
    trained = training_hashes(Corpus(Path(corpus.path)))
    assert seen_before([revised, sharing, texts[20], []], trained).tolist() == [True, False, False, False]


def test_a_folder_serves_and_the_lineage_outlives_two_steps(base, still, tmp_path):
    folder = cohlab.export(still, tmp_path / "first").path
    again = cohlab.train(init=folder, data_options=KEEP, data=SPLITS | {"dev": [*NEW[30:45], BASE[1]]}, epochs=1)
    assert any("left out: 1 of dev and 1 of test" in each for each in again.warnings)
    cohlab.export(again, tmp_path / "second")
    lineage = yaml.safe_load((tmp_path / "second/config.yaml").read_text())["lineage"]
    assert (lineage["run"], lineage["before"]["run"]) == (still.run, base.run)
    assert cohlab.train(config=tmp_path / "second").test == again.test
    with pytest.raises(cohlab.UserError, match="documents of these folds"):
        cohlab.train(init=folder, data_options=KEEP, data=SPLITS, folds=2)


@pytest.mark.parametrize(
    ("call", "keys", "named"),
    [
        (cohlab.train, {"params": {"hidden_size": 8, "dropout": 0.3}}, "model.hidden_size=8 changes the shape"),
        (cohlab.train, {"data_options": {"dimensions": 12}}, "data.dimensions=12 changes the shape"),
        (cohlab.ablate, {"data_options": {"lowercase": [True, False]}}, "data.lowercase=false changes the shape"),
        (cohlab.train, {"preset": "tuned"}, "Name the model too"),
        (cohlab.train, {"model": "cnn"}, "is a cbow, not cnn"),
        (cohlab.tune, {"params": {"layers": [1, 2]}}, "model.layers=2 changes the shape"),
        (cohlab.ablate, {"params": {"encoder": ["cbow", "cnn"]}}, "model.encoder=cnn changes the shape"),
    ],
)
def test_a_change_of_shape_is_refused_by_name(base, call, keys, named):
    with pytest.raises(cohlab.UserError, match=named):
        call(init=base, data=SPLITS, **keys | {"data_options": KEEP | keys.get("data_options", {})})


@pytest.mark.slow
def test_a_search_leaves_the_shape_alone_and_its_ablation_starts_from_the_same_run(base):
    found = cohlab.tune(init=base, data_options=KEEP, data=SPLITS, trials=2, epochs=1, folds=0, finalists=1, gain=False)
    assert "learning_rate" in found.to_frame()
    assert "hidden_size" not in found.to_frame()
    table = cohlab.ablate(baseline=found, variants={"still": STILL}, seeds=2, folds=0)
    assert table.rows[1]["mean"] == pytest.approx(
        cohlab.train(init=base, data_options=KEEP, data=SPLITS, params=STILL).test["tau"]
    )


def test_new_words_land_where_a_linear_map_of_the_shared_ones_puts_them():
    random = np.random.default_rng(0)
    own, words = random.normal(size=(3000, 4)).astype(np.float32), [f"w{n}" for n in range(3000)]
    true = own @ random.normal(size=(4, 6)).astype(np.float32)
    vocabulary, vectors = extend_vocabulary(words[:2990][::-1], true[:2990][::-1], words, own)
    assert vocabulary[2990:] == words[2990:]
    np.testing.assert_allclose(vectors[2990:], true[2990:], atol=0.05)


def test_an_ensemble_scores_by_its_seeds_mean_and_stands_alone(base, tmp_path, monkeypatch):
    keys = {"init": base, "data": SPLITS, "epochs": 1, "params": {"patience": 0}}
    joined, members = cohlab.train(ensemble=2, **keys), [cohlab.train(seed=each, **keys) for each in (0, 1)]
    assert scores(members[0]) != scores(members[1])
    assert scores(joined) == pytest.approx(np.mean([scores(each) for each in members], axis=0))
    assert scores(cohlab.train(init=joined, data_options=KEEP, data=SPLITS, params=STILL, seed=1)) == pytest.approx(
        scores(members[1]), abs=1e-4
    )
    folder, expected = cohlab.export(joined, tmp_path / "joined").path, scores(joined)
    assert cohlab.train(config=folder).test == joined.test
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "empty"))
    assert scores(shutil.move(folder, tmp_path / "moved")) == expected


def test_a_model_of_ones_own_is_fine_tuned_from_its_export_alone(local_ray, tmp_path):
    (own := tmp_path / "own.py").write_text("from cohlab.models import cbow\nclass Own(cbow.CbowRegressor): ...\n")
    first = cohlab.train(own, data=SPLITS, data_options=DATA, params=SMALL)
    folder = cohlab.export(first, tmp_path / "exported").path
    own.unlink()
    assert scores(cohlab.train(init=folder, data_options=KEEP, data=SPLITS, params=STILL)) == pytest.approx(
        scores(first), abs=1e-4
    )
    with pytest.raises(cohlab.UserError, match=r"own\.py"):
        cohlab.train(init=first, data_options=KEEP, data=SPLITS)


def test_the_lineage_is_known_when_the_corpora_are_gone(base, still, session_home):
    before = TrainedModel(still.run).trained_on()
    for each in session_home.glob("corpora/*/inherited.npy"):
        shutil.rmtree(each.parent)
    cohlab.export(still, session_home / "without")
    assert np.array_equal(TrainedModel(str(session_home / "without")).trained_on(), before)
