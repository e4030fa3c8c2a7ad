"""`evaluate` against people's ratings, and on documents that a run has seen."""

import json

import numpy as np
import pandas as pd
import pytest
import toy

import cohlab

KEEP = {"leaks": "keep"}  # each toy sentence holds a word that tells its place
SMALL = {"epochs": 2, "params": {"hidden_size": 8}, "data_options": {"word2vec_passes": 1} | KEEP}
TRAINING = pd.DataFrame({"id": [f"d{n}" for n in range(80)], "sentences": toy.texts(80)})
RANDOM = np.random.default_rng(0)
SHARES = RANDOM.integers(0, 4, 60)
# A rating falls with the number of sentences that are moved from the front to the end.
RATED = pd.DataFrame(
    {
        "text": [" ".join(each[n:] + each[:n]) for each, n in zip(toy.texts(60, 7, (5, 8)), SHARES, strict=True)],
        "Coherence": 5.0 - SHARES,
        "source": [f"a{n % 10}" for n in range(60)],
    }
)


@pytest.fixture(scope="module")
def run(local_ray):
    return cohlab.train("cbow", TRAINING, **SMALL).run


def rated(run, frame=RATED, **keys):
    keys["data_options"] = KEEP | keys.get("data_options", {})
    return cohlab.evaluate(run, frame, **{"rating": "coherence", "group": "source", "harder": False} | keys)


def seen(result):
    return [each for each in result.warnings if "was trained on" in each]


def test_it_correlates_the_very_scores_that_score_gives(run):
    frame = pd.concat([RATED, pd.DataFrame({"text": ["", "First w1."], "Coherence": [1, 2]})], ignore_index=True)
    result = rated(run, frame, group=None)
    frame = frame.assign(score=[each.score for each in cohlab.score(run, frame)]).query("text != ''")
    frame = frame.fillna({"score": frame.score.median()})
    found, words = result.correlation, frame.text.str.split().str.len()
    for name in ("spearman", "kendall"):
        assert found[name] == pytest.approx(frame.score.corr(frame.Coherence, name))
        assert found["length"][name] == pytest.approx(words.corr(frame.Coherence, name))
    assert (result.split, found["documents"], found["unscored"], found["groups"]) == ("all", 61, 1, None)
    assert any("of one sentence. They are ranked in the middle" in each for each in result.warnings)
    assert (list(result.metrics), result.skipped_by_reason) == (["spearman", "length_spearman"], {"empty": 1})
    assert result.to_frame().set_index("metric").loc["spearman"].tolist() == [found["spearman"], *found["ci"]]
    assert not seen(result)


def test_within_groups_from_a_frame_and_from_the_command_line(run, cli, tmp_path):
    more = {"text": RATED.text[:4], "Coherence": [1, 2, 2, None], "source": ["alone", "level", "level", "a0"]}
    frame = pd.concat([RATED, pd.DataFrame(more)], ignore_index=True)
    result = rated(run, frame, data_options={"on_error": "skip"})
    scored = RATED.assign(score=[each.score for each in cohlab.score(run, RATED)])
    expected = np.mean([each.score.corr(each.Coherence, "spearman") for _, each in scored.groupby("source")])
    found = result.correlation
    assert found["spearman"] == pytest.approx(expected)
    assert (found["documents"], found["groups"], found["skipped"]) == (60, 10, {"no rating": 1})
    assert "of 12, 1 have one document and 1 have one rating" in result.warnings[-1]

    frame.to_csv(tmp_path / "rated.csv")
    words = ["evaluate", f"run={run}", f"data={tmp_path}/rated.csv", "rating=coherence", "group=source", "harder=false"]
    words.append("data.leaks=keep")
    assert json.loads(cli(*words, "data.on_error=skip", "format=json")[1])["correlation"] == found
    assert f"{found['length']['kendall']:.3f}" in cli(*words, "data.on_error=skip")[1].partition("length alone")[2]
    status, _, err = cli(*words)
    assert (status, "rated.csv, line 65: no rating" in err) == (2, True)


def test_a_named_split_keeps_its_own_records(run):
    found = rated(run, {"train": RATED[:25], "dev": RATED[25:30], "test": RATED[30:]}, split="test")
    assert found.correlation == rated(run, RATED[30:]).correlation


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (RATED, {"rating": "fluency"}, "Nothing is called 'fluency'; the columns are 'text', 'Coherence', 'source'"),
        (RATED, {"rating": "source"}, "rating is not a number. Its 'source' is 'a0'"),
        (RATED.assign(Coherence=3), {}, "Every rating in 'coherence' is 3"),
        (RATED.assign(Coherence=None), {"data_options": {"on_error": "skip"}}, r"got 0. Left out: 60 \(no rating\)"),
        (RATED.assign(text=""), {}, r"got 0. Left out: 60 \(empty\)"),
        (RATED.assign(source=range(60)), {}, "Of its 60, 60 have one document"),
        (RATED.assign(source="a"), {}, "at least 2 groups in which the ratings differ, and gives 1"),
    ],
)
def test_what_gives_no_correlation_is_refused(run, frame, keys, message):
    with pytest.raises(cohlab.UserError, match=message):
        rated(run, frame, **keys)


def test_it_leaves_out_documents_that_the_run_or_its_ancestor_trained_on(run):
    trained = cohlab.evaluate(run, split="train", harder=False)
    assert not seen(trained) + seen(cohlab.evaluate(run, harder=False))
    tuned = cohlab.train(data=toy.texts(60, seed=3), init=run, epochs=1, data_options=SMALL["data_options"])
    retyped = [[sentence.upper() for sentence in each] for each in TRAINING.sentences]
    for each in (run, tuned):
        result = cohlab.evaluate(each, retyped, split="all", harder=False, data_options=KEEP)
        (warning,) = seen(result)
        assert f"trained on {trained.documents} of these 80 documents" in warning
        assert result.documents == 80 - trained.documents


def test_a_folder_that_has_lost_its_hashes_needs_its_corpus(run, tmp_path):
    folder = cohlab.export(run, tmp_path / "model").path
    (tmp_path / "model" / "trained_on.npy").unlink()
    assert "left out" in seen(cohlab.evaluate(folder, TRAINING, split="all", harder=False))[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COHLAB_HOME", str(tmp_path / "home"))
        with pytest.raises(cohlab.UserError, match="cannot be checked"):
            cohlab.evaluate(folder, TRAINING, split="all", harder=False)


def test_a_group_that_is_typed_in_two_ways_is_pointed_out(run):
    assert rated(run, RATED.assign(source=["A0.", *RATED.source[1:]])).warnings[-2].startswith("'A0.' and 'a0' count")
