"""Ratings and pairs as objectives: in `prepare`, `train`, `tune`, `ablate`, `compare` and `experiment`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy

import cohlab
from cohlab.platform.ablation.factors import plan_design
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.corpus.stored_corpus import prepared_records
from cohlab.platform.training.preferences import ComparedTexts

DATA = {"word2vec_passes": 1, "dimensions": 16}
SMALL = {"hidden_size": 8, "learning_rate": 0.02, "epochs": 6, "patience": 0, "batch_size": 16}


def rotated(sentences, by):
    return sentences[by:] + sentences[:by]


def rated_frame(count, seed):
    """People here like a text better the *farther* it is from its true order, which no ordering objective teaches."""
    texts = toy.texts(count, seed, (5, 8))
    moved = np.random.default_rng(seed).integers(0, 3, count)
    sentences = [rotated(text, by) for text, by in zip(texts, moved, strict=True)]
    ids = [f"s{seed}-{number}" for number in range(count)]
    return pd.DataFrame({"id": ids, "sentences": sentences, "stars": moved, "prompt": np.arange(count) // 6})


RATED = rated_frame(300, seed=11)
PAIRS = pd.DataFrame([{"Better": text, "Worse": text[::-1]} for text in toy.texts(150, 15, (5, 8))])


def write(frame, path):
    frame.to_json(path, orient="records", lines=True)
    return str(path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    frames = {"rated": RATED, "other": rated_frame(60, 13), "pairs": PAIRS}
    frames["prose"] = pd.DataFrame({"sentences": [*toy.texts(120, 14), *RATED.sentences[:30]]})
    return {name: write(frame, folder / f"{name}.jsonl") for name, frame in frames.items()}


@pytest.fixture(scope="module")
def learnt(files):
    return cohlab.train("cbow", files["rated"], rating="stars", group="prompt", params=SMALL, data_options=DATA)


def splits_of(prepared):
    return {split: list(prepared_records(Corpus(Path(prepared.path)), split)) for split in SPLITS}


def test_rated_texts_are_prepared_as_they_are_and_groups_stay_whole():
    short = pd.DataFrame([{"id": "short", "sentences": ["1. Alone."], "stars": 1, "prompt": 0}])
    frame = pd.concat([RATED, short], ignore_index=True)
    splits = splits_of(cohlab.prepare(frame, rating="stars", group="prompt", data_options=DATA))
    stored = {text.id: (text.text, *text.judgement[:2]) for texts in splits.values() for text in texts}
    assert stored == {row.id: (row.sentences, row.stars, str(row.prompt)) for row in frame.itertuples()}
    groups = [{text.judgement.group for text in texts} for texts in splits.values()]
    assert sum(map(len, groups)) == 50


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_pair_is_never_parted_and_counts_once(tmp_path, suffix):
    frame = pd.concat([PAIRS, PAIRS[:3]], ignore_index=True).map(" ".join)
    frame.loc[len(frame)] = ["It rained.", ""]
    path = tmp_path / f"pairs.{suffix}"
    write(frame, path) if suffix == "jsonl" else getattr(frame, f"to_{suffix}")(path, index=False)
    prepared = cohlab.prepare(str(path), data_options=DATA | {"limit": 40})
    assert (prepared.judgements, prepared.skipped) == ("pairs", {"duplicate": 3, "empty": 1})
    assert prepared.documents["train"] == 40
    for texts in splits_of(prepared).values():
        assert [text.text[::-1] for text in texts[::2]] == [text.text for text in texts[1::2]]
        assert [text.judgement.rating for text in texts] == [1, 0] * (len(texts) // 2)


def test_texts_are_compared_only_within_their_group(files):
    prepared = cohlab.prepare(files["rated"], rating="stars", group="prompt", data_options=DATA)
    train = Corpus(Path(prepared.path)).split("train")
    texts = ComparedTexts(train)
    lists = texts.lists(np.random.default_rng(0))
    judgements = train[np.concatenate(lists)].column("judgement").to_pylist()
    pairs = [(judgements[better], judgements[worse]) for better, worse in texts.pairs(lists).tolist()]
    assert len(pairs) > len(lists)
    assert all(better["rating"] > worse["rating"] and better["group"] == worse["group"] for better, worse in pairs)


def test_a_model_learns_the_ratings_and_not_the_order(learnt, files):
    assert list(learnt.test) == ["spearman", "length_spearman"]
    assert learnt.test["spearman"] > 0.6
    again = cohlab.evaluate(learnt)
    assert again.metrics == pytest.approx(learnt.test)
    assert again.correlation["ci"] == pytest.approx(learnt.test_report["intervals"]["spearman"])
    assert (again.harder, again.by_length) == (None, [])

    pooled = cohlab.evaluate(learnt, files["other"], rating="stars")
    scores = pd.Series([text.score for text in cohlab.score(learnt, files["other"])])
    assert pooled.metrics["spearman"] == pytest.approx(scores.corr(rated_frame(60, 13).stars, "spearman"))
    assert pooled.correlation["ci"] == pytest.approx(pooled.intervals["spearman"])


def test_pairs_teach_a_model_the_opposite_of_what_ratings_taught_it(learnt, files, tmp_path):
    assert cohlab.evaluate(learnt, files["pairs"]).preference["accuracy"] < 0.2
    tuned = cohlab.train(init=learnt, data=files["pairs"], params=SMALL, data_options=DATA)
    assert tuned.test == {"preference": 1.0, "length_preference": 0.0}  # equal lengths tie, and a tie is a loss
    exported = cohlab.export(tuned, tmp_path / "model").path
    swapped = PAIRS.rename(columns={"Better": "worse", "Worse": "better"})
    result = cohlab.evaluate(exported, swapped)
    assert (result.preference["accuracy"], result.preference["pairs"]) == (0, tuned.test_report["documents"] / 2)


def test_a_file_of_scores_is_compared_with_a_run(learnt, files, tmp_path):
    other = rated_frame(60, 13)
    scores = write(other[["id"]].assign(score=-other.stars), tmp_path / "contrary.jsonl")
    result = cohlab.compare([learnt, scores], data=files["other"], rating="stars", group="prompt")
    contrary = result.rows[1]
    assert (result.metric, contrary["mean"], contrary["verdict"]) == ("spearman", pytest.approx(-1), "lower")
    assert f"Length alone: {result.length['spearman']:.3f}" in str(result)


@pytest.mark.parametrize(
    ("model", "data", "keys", "message"),
    [
        ("linear", "rated", {"rating": "stars"}, "learns only from texts in their true order.*data.train="),
        ("cbow", "rated", {"rating": "stars", "metric": "tau"}, "metric=tau needs texts in their true order"),
        ("cbow", "pairs", {"metric": "spearman"}, "metric=spearman needs ratings"),
        ("cbow", "pairs", {"rating": "stars"}, "holds pairs"),
        ("cbow", "rated", {"rating": "stars", "group": "id"}, "measures nothing"),
    ],
)
def test_what_cannot_be_learnt_or_measured_is_refused(files, model, data, keys, message):
    with pytest.raises(cohlab.UserError, match=message):
        cohlab.train(model, files[data], data_options=DATA, **keys)


def test_another_rating_keeps_the_runs_groups_and_changed_ratings_are_another_corpus(tmp_path):
    path = write(RATED.assign(faults=-RATED.stars), tmp_path / "two.jsonl")
    run = cohlab.train("cbow", path, rating="stars", group="prompt", params=SMALL, data_options=DATA)
    assert cohlab.evaluate(run, rating="faults").metrics["spearman"] == pytest.approx(-run.test["spearman"])
    exported = cohlab.export(run, tmp_path / "model").path
    write(RATED.assign(stars=-RATED.stars), tmp_path / "two.jsonl")
    with pytest.raises(cohlab.UserError, match="other ratings"):
        cohlab.train(config=f"{exported}/config.yaml")


def test_dev_and_test_do_not_change_with_the_part_of_other_texts_that_is_learnt(files, local_ray):
    data = DATA | {"train": files["prose"], "leaks": "keep"}
    whole, part = (cohlab.prepare(files["rated"], rating="stars", data_options=data | {"limit": n}) for n in (None, 20))
    assert part.documents == whole.documents | {"train": 20}
    assert whole.documents["dev"] + whole.documents["test"] < len(RATED)

    run = cohlab.train(
        "fitness", files["rated"], rating="stars", epochs=1, params={"base": "linear"}, data_options=data
    )
    assert list(run.test) == ["spearman", "length_spearman"]
    with pytest.raises(cohlab.UserError, match="which no one has judged"):
        cohlab.evaluate(run, split="train")


def test_fields_that_ratings_leave_unused_are_not_ablated_by_default(files):
    def factors(**data):
        design = plan_design(AblationSettings(model="contrastive"), {}, {"source": files["rated"], **data})
        return design.fields

    assert "shuffle" in factors() & factors(rating="stars", train=files["prose"])
    assert factors(rating="stars") == {"neighbour_weight", "echoes", "reading", "frozen_share"}


def test_ratings_choose_a_model_that_learns_from_other_texts(files, local_ray):
    data = DATA | {"train": files["prose"], "leaks": "keep"}
    params = {"penalty": [1, 1e9]}
    keys = {"rating": "stars", "space": "none", "finalists": 1, "gain": False, "seeds": 2}
    result = cohlab.tune("linear", files["rated"], params=params, data_options=data, **keys)
    assert result.trials["complete"] == 2
    assert result.test["spearman"] < 0  # it has learnt the true order, which these people dislike
    assert any("that are also in prose.jsonl are left out" in warning for warning in result.warnings)


def test_an_experiment_trains_once_and_scores_on_other_judged_corpora(learnt, files, local_ray, tmp_path):
    settings = {f"data.{name}": value for name, value in DATA.items()}
    system = {"model": "cbow"} | {f"model.{name}": value for name, value in SMALL.items()}
    file = {
        "corpora": {
            "Other": {"data": files["other"], "rating": "stars", "models_of": "Rated"},
            "Rated": {"data": files["rated"], "rating": "stars", "group": "prompt", **settings},
            "Pairs": {"data": files["pairs"], "models_of": "Rated"},
        },
        "systems": {"CBOW": system},
        "trials": 0,
        "seeds": 2,
        "ablate": {"system": "CBOW", "corpora": ["Other"], "model.learning_rate": 1e-9},
    }
    result = cohlab.experiment(file, out=tmp_path / "paper")
    cells = {(cell["system"], cell["corpus"], cell["metric"]): cell for cell in result.cells}
    columns = [("Other", "spearman"), ("Rated", "spearman"), ("Pairs", "preference")]
    assert list(cells) == [(system, *column) for system in ("CBOW", "Length alone") for column in columns]
    assert result.trainings == 3  # the first seed is that of `learnt`
    alone = cohlab.evaluate(learnt, files["other"], rating="stars").metrics
    assert cells["CBOW", "Other", "spearman"]["seeds"][0] == pytest.approx(alone["spearman"])
    assert cells["Length alone", "Other", "spearman"]["mean"] == pytest.approx(alone["length_spearman"])

    again = cohlab.experiment(str(tmp_path / "paper" / "locked.yaml"), out=tmp_path / "again")
    assert (again.trainings, [cell["mean"] for cell in again.cells]) == (0, [cell["mean"] for cell in result.cells])


def test_an_ablation_is_judged_by_preferences(learnt, files, local_ray, cli):
    fields = [f"init={learnt.run}", "model.learning_rate=0.02,1e-9"]
    data = [f"data.{name}={value}" for name, value in DATA.items()]
    status, out, err = cli("ablate", f"data={files['pairs']}", *fields, *data, "seeds=2", "format=json")
    assert status == 0, err
    result = json.loads(out)
    assert (result["metric"], result["length"]["preference"], result["by_length"]) == ("preference", 0, [])
    means = {row["variant"]: row["mean"] for row in result["rows"]}
    assert means["learning_rate=1e-09"] < 0.2 < 0.8 < means["learning_rate=0.02"]
