"""A file that is cut short or missing is rebuilt with a notice, or named with what to do; nothing else is hidden."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from released_home import ARCHIVES, cut, remove, snapshot

from cohlab.models.errors import UserError
from cohlab.platform.corpus import in_memory
from cohlab.platform.corpus.reading import locate
from cohlab.platform.store.damage import flaws
from cohlab.platform.tracking.client import connect

HARMS = pytest.mark.parametrize("harm", [cut, remove])


def harmed(released, pattern, harm):
    """Also checks that `stored` lists all that it did before."""
    before, path = released.listed(), min(released.path.glob(pattern))
    harm(path)
    assert released.listed().keys() >= before.keys()
    return path


def damaged(released):
    return [name for name, about in released.listed().items() if about.startswith("damaged")]


def test_a_file_of_any_format_is_told_wherever_it_is_cut(released, tmp_path):
    for suffix in ("json", "pt", "npz", "npy", "arrow", "parquet"):
        whole = min(released.path.rglob(f"*.{suffix}"))
        name = shutil.copy(whole, tmp_path / whole.name).name
        assert not flaws(tmp_path, [name])
        for size in sorted({*range(0, whole.stat().st_size, 97), whole.stat().st_size - 1}, reverse=True):
            os.truncate(tmp_path / name, size)
            assert flaws(tmp_path, [name]), (name, size)


@HARMS
def test_a_corpus_is_rebuilt_with_its_fingerprint(released, harm):
    (folder,) = released.path.glob("corpora/[!.]*")
    for name in ("manifest.json", "train.tokens.arrow", "embeddings.npy"):
        embeddings = (folder / "embeddings.npy").read_bytes()
        path = harmed(released, f"corpora/*/{name}", harm)
        assert damaged(released) == [f"corpora/{folder.name}"]
        assert released.repeat("prepare")["fingerprint"] == released.expected["prepare"]["result"]["fingerprint"]
        assert f"{path} is " in released.notices
        assert not damaged(released)
        assert name == "embeddings.npy" or (folder / "embeddings.npy").read_bytes() == embeddings
    harm(folder / "manifest.json")
    released.printed("stored", f"remove=corpora/{folder.name}")
    assert not folder.exists()


def test_the_files_that_macos_adds_to_a_copy_are_no_damage(released):
    for path in [each for each in released.path.rglob("*") if each.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07")
    assert not damaged(released)
    assert released.repeat("prepare")["cached"]
    assert released.orders_as_released()


def test_a_rebuilt_corpus_keeps_the_word_vectors_that_its_runs_were_trained_with(released):
    (embeddings,) = released.path.glob("corpora/*/embeddings.npy")
    embeddings.write_bytes(other := embeddings.read_bytes()[:-4] + bytes(4))
    cut(embeddings.with_name("dev.text.arrow"))
    assert not released.repeat("prepare")["cached"]
    assert embeddings.read_bytes() == other


def test_the_shared_copy_of_a_corpus_and_this_machines_mend_each_other(released, tmp_path, monkeypatch):
    monkeypatch.setenv("COHLAB_STORAGE", str(tmp_path / "shared"))
    released.repeat("prepare")
    for root in (tmp_path / "shared", released.path):
        (path,) = root.glob("corpora/*/test.text.arrow")
        whole = path.read_bytes()
        cut(path)
        assert released.repeat("prepare")["cached"]
        assert (path.read_bytes(), f"{path} is damaged" in released.notices) == (whole, True)


def test_the_tokens_are_made_again(released, local_ray):
    released.printed("stored", "remove=tokenized/*")
    released.repeat("prepare", "data.min_count=3")
    path = harmed(released, "tokenized/*/index.npz", cut)
    assert damaged(released) == [f"tokenized/{path.parent.name}"]
    assert released.repeat("prepare", "data.min_count=1")["documents"] == {"train": 157, "dev": 28, "test": 15}
    assert f"{path} is damaged" in released.notices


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
def test_a_saved_model_names_its_file(released, harm):
    run = released.run_id("train")
    released.listed()
    for name in ("model.json", "weights.pt", "vocabulary.json", "embeddings.npy", "data.json", "config.json"):
        (path,) = (released.path / "artifacts" / run).rglob(name)
        whole = path.read_bytes()
        harm(path)
        message = released.refusal("evaluate", f"run={run}")
        assert (f"{path} is " in message, "repeat the command" in message) == (True, True)
        path.write_bytes(whole)
    harmed(released, f"artifacts/{run}/**/weights.pt", harm)
    assert released.orders_as_released("finished")
    assert damaged(released) == [f"mlflow/{run}"]
    released.printed("stored", f"remove=mlflow/{run}")
    assert not damaged(released)


def test_repeating_a_search_saves_its_model_again(released, local_ray):
    shutil.rmtree(released.path / "artifacts" / released.run_id("finished"))
    assert "model.json is missing" in released.refusal("order", f"run={released.run_id('finished')}", "input=new.jsonl")
    released.repeat("finished")
    assert released.orders_as_released("finished")


def emptied(path):
    os.truncate(path, 0)


def less_a_byte(path):
    os.truncate(path, path.stat().st_size - 1)


@pytest.mark.parametrize("harm", [cut, remove, emptied, less_a_byte])
def test_a_damaged_database_is_named_and_never_replaced(released, harm):
    for pattern, name in (("mlflow.db", "mlflow/mlflow.db"), ("studies/finished-*/optuna.db", "studies/finished")):
        path = harmed(released, pattern, harm)
        before = snapshot(released.path, pattern)
        message = released.refusal(*released.expected["finished"]["words"])
        assert (f"{path} is " in message, f"`cohlab stored remove={name}`" in message) == (True, True)
        assert snapshot(released.path, pattern) == before
    assert set(damaged(released)) == {"studies/finished", "mlflow/mlflow.db"}
    assert released.orders_as_released()
    released.printed("stored", "remove=studies/finished")
    assert damaged(released) == ["mlflow/mlflow.db"]


def test_a_new_mlflow_database_keeps_the_models_and_the_damaged_one(released):
    left = harmed(released, "mlflow.db", cut).read_bytes()
    released.printed("stored", "remove=mlflow/mlflow.db")
    assert [each.read_bytes() for each in released.path.glob("backups/mlflow-damaged-*")] == [left]
    client, experiment = connect()
    assert client.search_runs([experiment]) == []
    assert released.orders_as_released()


@HARMS
def test_the_homes_marker_is_written_again(released, harm):
    path = harmed(released, "home.json", harm)
    assert not flaws(released.path, [path.name])
    assert released.orders_as_released()


def every_file():
    with tarfile.open(ARCHIVES / "c8a16fc.tar.xz") as packed:
        files = [each for each in packed if each.isfile() and each.name.startswith("home/")]
    return [(each.name[5:], harm) for each in files for harm in (cut, remove) if each.size or harm is remove]


def commands_that_read(released, path):
    kind, run = path.parts[0], f"run={released.run_id('train')}"
    words = {name: each["words"] for name, each in released.expected.items()}
    if kind == "artifacts":
        has_model = path.parts[1] in (released.run_id("train"), released.run_id("finished"))
        return [["evaluate", f"run={path.parts[1]}" if has_model else run]]
    if kind == "runs":
        job = (released.path / kind / path.parts[1] / "job.json").read_text()
        if "opener" in job:
            return [words["own"]]
        if any((released.path / kind / path.parts[1]).glob("holds/study-*")) or '"dcm"' in job:
            return [words["finished" if '"dcm"' in job else "unfinished"]]
        return [words["train" if any((released.path / kind / path.parts[1]).glob("test-*")) else "ablation"]]
    if kind == "studies":
        return [words[path.parts[1].partition("-")[0]]]
    if kind == "tokenized":
        return [[*words["prepare"], "data.min_count=1"]]
    return [["evaluate", run, "split=dev"], words["prepare" if kind == "corpora" else "train"]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "harm"), every_file())
def test_every_file_in_turn(released, local_ray, name, harm):
    commands, path = commands_that_read(released, Path(name)), released.path / name
    before = released.listed()
    harm(path)
    assert released.listed().keys() >= before.keys()
    for words in commands:
        status, _, err = released.cli(*words)
        assert status == 0 or (status == 2 and (str(path) in err or "no whole corpus" in err)), err
    if left := damaged(released):
        released.printed("stored", f"remove=studies/*,{','.join(left)}", "force=true")
        assert not damaged(released)
