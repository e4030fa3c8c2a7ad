"""A file that is cut short or missing is rebuilt with a notice, or named with what to do; nothing else is hidden."""

import json
import os
import re
import shutil
import zipfile

import pytest
from released_home import cut, query, remove, snapshot

from cohlab.models.errors import UserError
from cohlab.platform.corpus import in_memory
from cohlab.platform.corpus.reading import locate
from cohlab.platform.store.damage import flaws
from cohlab.platform.tracking.client import connect

HARMS = pytest.mark.parametrize("harm", [cut, remove])


def harmed(filled, pattern, harm):
    """Also checks that `stored` lists all that it did before."""
    before, path = filled.listed(), min(filled.path.glob(pattern))
    harm(path)
    assert filled.listed().keys() >= before.keys()
    return path


def damaged(filled):
    return [name for name, about in filled.listed().items() if about.startswith("damaged")]


def test_a_file_of_any_format_is_told_wherever_it_is_cut(filled, tmp_path):
    for suffix in ("json", "pt", "npz", "npy", "arrow", "parquet"):
        whole = min(filled.path.rglob(f"*.{suffix}"))
        name = shutil.copy(whole, tmp_path / whole.name).name
        assert not flaws(tmp_path, [name])
        for size in sorted({*range(0, whole.stat().st_size, 97), whole.stat().st_size - 1}, reverse=True):
            os.truncate(tmp_path / name, size)
            assert flaws(tmp_path, [name]), (name, size)


@HARMS
def test_a_corpus_is_rebuilt_with_its_fingerprint(filled, harm):
    (folder,) = filled.path.glob("corpora/[!.]*")
    for name in ("manifest.json", "train.tokens.arrow", "embeddings.npy"):
        embeddings = (folder / "embeddings.npy").read_bytes()
        path = harmed(filled, f"corpora/*/{name}", harm)
        assert damaged(filled) == [f"corpora/{folder.name}"]
        assert filled.repeat("prepare")["fingerprint"] == filled.expected["prepare"]["result"]["fingerprint"]
        assert f"{path} is " in filled.notices
        assert not damaged(filled)
        assert name == "embeddings.npy" or (folder / "embeddings.npy").read_bytes() == embeddings
    harm(folder / "manifest.json")
    filled.printed("stored", f"remove=corpora/{folder.name}")
    assert not folder.exists()


def test_the_files_that_macos_adds_to_a_copy_are_no_damage(filled):
    for path in [each for each in filled.path.rglob("*") if each.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07")
    assert not damaged(filled)
    assert filled.repeat("prepare")["cached"]
    assert filled.orders_as_released()


def test_a_rebuilt_corpus_keeps_the_word_vectors_that_its_runs_were_trained_with(filled):
    (embeddings,) = filled.path.glob("corpora/*/embeddings.npy")
    embeddings.write_bytes(other := embeddings.read_bytes()[:-4] + bytes(4))
    cut(embeddings.with_name("dev.text.arrow"))
    assert not filled.repeat("prepare")["cached"]
    assert embeddings.read_bytes() == other


def test_the_shared_copy_of_a_corpus_and_this_machines_mend_each_other(filled, tmp_path, monkeypatch):
    monkeypatch.setenv("COHLAB_STORAGE", str(tmp_path / "shared"))
    filled.repeat("prepare")
    for root in (tmp_path / "shared", filled.path):
        (path,) = root.glob("corpora/*/test.text.arrow")
        whole = path.read_bytes()
        cut(path)
        assert filled.repeat("prepare")["cached"]
        assert (path.read_bytes(), f"{path} is damaged" in filled.notices) == (whole, True)


def test_the_tokens_are_made_again(filled, local_ray):
    filled.printed("stored", "remove=tokenized/*")
    filled.repeat("prepare", "data.min_count=3")
    path = harmed(filled, "tokenized/*/index.npz", cut)
    assert damaged(filled) == [f"tokenized/{path.parent.name}"]
    assert (
        filled.repeat("prepare", "data.min_count=1")["documents"] == filled.expected["prepare"]["result"]["documents"]
    )
    assert f"{path} is damaged" in filled.notices


@HARMS
def test_inputs_are_unpacked_again_or_named(home, tmp_path, harm):
    with zipfile.ZipFile(tmp_path / "texts.zip", "w") as packed:
        for name in ("a.txt", "b.txt"):
            packed.writestr(name, f"One {name}. Two.\n" * 9)
    whole = locate(str(tmp_path / "texts.zip")).fingerprint()
    harm(next(home.glob("inputs/unpacked/*/b.txt")))
    assert locate(str(tmp_path / "texts.zip")).fingerprint() == whole

    given = in_memory.keep(["One. Two.", "Three. Four."])
    harm(next(home.glob("inputs/given/*/data/*")))
    with pytest.raises(UserError, match=r"data\.jsonl is (damaged|missing)\. Give the same texts"):
        locate(given)
    assert locate(in_memory.keep(["One. Two.", "Three. Four."])).parts


@HARMS
def test_a_saved_model_names_its_file(filled, harm):
    run = filled.run_id("train")
    filled.listed()
    for name in ("model.json", "weights.pt", "vocabulary.json", "embeddings.npy", "data.json", "config.json"):
        (path,) = (filled.path / "artifacts" / run).rglob(name)
        whole = path.read_bytes()
        harm(path)
        message = filled.refusal("evaluate", f"run={run}")
        assert (f"{path} is " in message, "repeat the command" in message) == (True, True)
        path.write_bytes(whole)
    harmed(filled, f"artifacts/{run}/**/weights.pt", harm)
    assert filled.orders_as_released("finished")
    assert damaged(filled) == [f"mlflow/{run}"]
    filled.printed("stored", f"remove=mlflow/{run}")
    assert not damaged(filled)


def test_repeating_a_search_saves_its_model_again(filled, local_ray):
    shutil.rmtree(filled.path / "artifacts" / filled.run_id("finished"))
    assert "model.json is missing" in filled.refusal("order", f"run={filled.run_id('finished')}", "input=new.jsonl")
    filled.repeat("finished")
    assert filled.orders_as_released("finished")


def emptied(path):
    os.truncate(path, 0)


def less_a_byte(path):
    os.truncate(path, path.stat().st_size - 1)


@pytest.mark.parametrize("harm", [cut, remove, emptied, less_a_byte])
def test_a_damaged_database_is_named_and_never_replaced(filled, harm):
    for pattern, name in (("mlflow.db", "mlflow/mlflow.db"), ("studies/finished-*/optuna.db", "studies/finished")):
        path = harmed(filled, pattern, harm)
        before = snapshot(filled.path, pattern)
        message = filled.refusal(*filled.expected["finished"]["words"])
        assert (f"{path} is " in message, f"`cohlab stored remove={name}`" in message) == (True, True)
        assert snapshot(filled.path, pattern) == before
    assert set(damaged(filled)) == {"studies/finished", "mlflow/mlflow.db"}
    assert filled.orders_as_released()
    filled.printed("stored", "remove=studies/finished")
    assert damaged(filled) == ["mlflow/mlflow.db"]


def test_a_new_mlflow_database_keeps_the_models_and_the_damaged_one(filled):
    left = harmed(filled, "mlflow.db", cut).read_bytes()
    filled.printed("stored", "remove=mlflow/mlflow.db")
    assert [each.read_bytes() for each in filled.path.glob("backups/mlflow-damaged-*")] == [left]
    client, experiment = connect()
    assert client.search_runs([experiment]) == []
    assert filled.orders_as_released()


@HARMS
def test_the_homes_marker_is_written_again(filled, harm):
    path = harmed(filled, "home.json", harm)
    assert not flaws(filled.path, [path.name])
    assert filled.orders_as_released()


def one_file_of_each_kind(filled, area):
    """The files of the corpus, of its tokens, or of the trained model's job or run. Splits have the same kinds."""
    run = filled.run_id("train")
    statement = "SELECT value FROM tags WHERE key = 'cohlab.job' AND run_uuid = ?"
    ((job,),) = query(filled.path / "mlflow.db", statement, run)
    folder = {"runs": job, "artifacts": run}.get(area, "[!.]*")
    paths = sorted(path for path in filled.path.glob(f"{area}/{folder}/**/[!.]*") if path.is_file())
    return {re.sub(r"^(train|dev|test)\.", "", path.name): path for path in paths if path.stat().st_size}.values()


def reader_of(filled, area):
    """A command that reads this area, the JSON keys that must not change, and the result that has them."""
    prepare, train = filled.expected["prepare"], filled.expected["train"]
    if area == "corpora":
        return train["words"], ["dev", "test"], train["result"]
    if area == "tokenized":
        return prepare["words"], ["fingerprint", "documents", "sentences", "lengths"], prepare["result"]
    if area == "runs":
        return train["words"], ["dev", "test", "test_report"], train["result"]
    report = train["result"]["test_report"]
    return ["evaluate", f"run={filled.run_id('train')}", "harder=false"], ["documents", "metrics"], report


@pytest.mark.slow
@HARMS
@pytest.mark.parametrize("area", ["corpora", "tokenized", "runs", "artifacts"])
def test_a_damaged_file_gives_the_same_result_or_is_named(filled, area, harm, tmp_path):
    words, keys, expected = reader_of(filled, area)
    filled.listed()  # which upgrades the copy's paths
    files = one_file_of_each_kind(filled, area)
    assert len(files) >= 4
    whole = shutil.copytree(filled.path / area, tmp_path / "whole")
    for path in files:
        if area == "tokenized":  # tokens are read only to make a corpus
            filled.printed("stored", "remove=corpora/*")
        listed = filled.listed()
        harm(path)
        assert filled.listed().keys() >= listed.keys(), path
        status, out, err = filled.cli(*words, "format=json")
        if status == 0:
            assert {key: json.loads(out)[key] for key in keys} == {key: expected[key] for key in keys}, path
        else:  # only a saved model cannot be made again unasked
            assert (area, status, str(path) in err) == ("artifacts", 2, True), err
        if left := damaged(filled):
            filled.printed("stored", f"remove={','.join(left)}")
            assert not damaged(filled), path
        shutil.rmtree(filled.path / area)
        shutil.copytree(whole, filled.path / area)
