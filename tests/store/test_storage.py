"""Corpora and runs in a shared folder, and in a real S3 server."""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count, islice
from threading import Barrier, Event, Timer
from uuid import uuid4

import pytest
import seaweed
import toy
from botocore.awsrequest import AWSConnection

from cohlab.models.errors import UserError
from cohlab.platform.cluster import check
from cohlab.platform.corpus import cache, shared_storage
from cohlab.platform.corpus.reading import locate, read_records
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.execution.resources import Resources
from cohlab.platform.execution.worker import run_job
from cohlab.platform.store import locks
from cohlab.platform.store.credentials import scrubbed, without_credentials
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import entries, storage, write_bytes
from cohlab.platform.training import inventory, outcomes


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's weed")
    with seaweed.serving(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def in_s3(s3, home, monkeypatch):
    monkeypatch.setenv("COHLAB_STORAGE", f"s3://{seaweed.BUCKET}/{uuid4().hex}/a lab/")
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.5)
    return storage()


@pytest.fixture(params=["folder", "s3"])
def shared(request, home, tmp_path, monkeypatch):
    if request.param == "s3":
        return request.getfixturevalue("in_s3")
    monkeypatch.setenv("COHLAB_STORAGE", str(tmp_path / "shared"))
    return storage()


def unwanted(*arguments, **options):
    pytest.fail("this work was already stored")


def test_a_corpus_is_built_once_and_fetched_once_by_each_node(shared, home, toy_corpus, tmp_path, monkeypatch):
    made = home / "corpora" / "toy-0123"
    assert cache.ensure(made, lambda draft: shutil.copytree(toy_corpus, draft, dirs_exist_ok=True))
    files = {each.name: each.read_bytes() for each in made.iterdir()}
    job = toy.job("cbow", made)
    shutil.rmtree(home)

    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "driver"))
    assert not cache.ensure(tmp_path / "driver" / "corpora" / "renamed-0123", unwanted)
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "worker"))
    assert job.corpus.path == tmp_path / "worker" / "corpora" / "toy-0123"
    monkeypatch.setattr(shared_storage, "fetch", unwanted)
    assert {each.name: each.read_bytes() for each in job.corpus.path.iterdir()} == files

    (listed,) = shared_storage.stored_corpora()
    assert (listed.key, listed.size, listed.manifest()["name"]) == ("0123", sum(map(len, files.values())), "toy")
    assert shared_storage.remove_corpus("0123") == 2 * listed.size
    with pytest.raises(StorageFailed, match="toy-0123 is not in"):
        _ = job.corpus


def test_a_job_goes_on_from_a_shared_checkpoint(shared, home, toy_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(outcomes, "CHECKPOINT_SECONDS", 0)
    job = toy.job("cbow", toy_corpus, dropout=0.3, epochs=3, epoch_steps=4)
    with closing(run_job(job, Resources())) as epochs:
        first = list(islice(epochs, 2))
    unbroken = toy.complete(replace(job, root=tmp_path / "other"), Resources(), ["test"])
    assert toy.complete(job, Resources(), ["test"]).error is None
    assert outcomes.history(job)[:2] == first  # with their times, so they were not trained again
    assert [each.loss for each in outcomes.history(job)] == [each.loss for each in unbroken.history]
    assert outcomes.results(job, "test").table == outcomes.results(unbroken.job, "test").table
    assert not (home / "runs").exists()


def test_a_job_without_its_weights_trains_again_only_when_it_must(shared, toy_corpus):
    job = toy.job("cbow", toy_corpus, epochs=2, epoch_steps=4)
    history = toy.complete(job, Resources(), ["dev"]).history
    for holder in ("a-study", "another"):
        inventory.hold(job.folder, holder)
    assert inventory.let_go(job.folder, "a-study")
    (whole,) = inventory.stored_outcomes()
    assert (whole.key, whole.state, whole.holders, whole.identity()) == (job.key, "trained", {"another"}, job.identity)
    assert inventory.let_go(job.folder, "another")
    (without_weights,) = inventory.stored_outcomes()
    assert (without_weights.state, without_weights.size) == ("results only", whole.size - whole.weights_size)

    assert toy.complete(job, Resources(), ["dev"]) == outcomes.Outcome(job, history, reused=True)
    assert not outcomes.is_trained(job)
    for request in ({"parts": ["test"]}, {"parts": [], "weights": True}):
        assert not toy.complete(job, Resources(), **request).reused
        assert inventory.drop_weights(job.folder) == whole.weights_size
    assert outcomes.missing(job, ["dev", "test"]) == []
    assert inventory.remove_outcome(job.folder) > 0
    assert inventory.stored_outcomes() == []


def test_results_do_not_outlive_weights_that_a_second_training_changed(home, toy_corpus, monkeypatch):
    job = toy.job("cbow", toy_corpus, epochs=1, epoch_steps=4)
    toy.complete(job, Resources(), ["dev"])
    inventory.drop_weights(job.folder)
    monkeypatch.setattr(
        outcomes, "EARLY_STOPPING_DOCUMENTS", 7
    )  # a difference that the key does not see, as a GPU makes
    toy.complete(job, Resources(), ["test"])
    assert outcomes.missing(job, ["dev", "test"]) == ["dev"]


def test_a_job_that_is_training_is_not_removed(shared, monkeypatch):
    monkeypatch.setattr(locks, "MISSED_BEATS", 200)
    folder = shared / "runs" / "key"
    with locks.locked(folder):
        write_bytes(folder / "checkpoint.pt", b"1234")
        assert (inventory.drop_weights(folder), inventory.remove_outcome(folder)) == (None, None)
    assert inventory.drop_weights(folder) == 4


def test_the_lock_of_a_dead_node_is_taken_over(in_s3):
    write_bytes(in_s3 / locks.NAME, b"a holder that stopped")
    with locks.locked(in_s3, wait=False) as taken:
        assert taken
    assert not (in_s3 / locks.NAME).exists()


@pytest.mark.parametrize("dead_holder", [False, True])
def test_of_two_that_find_the_lock_free_one_gets_it(in_s3, dead_holder, monkeypatch):
    """The second writes only when the first is inside, as a slow network could have it."""
    if dead_holder:
        write_bytes(in_s3 / locks.NAME, b"a holder that stopped")
    look, both, inside, leave = locks._watch_until_free, Barrier(2), Event(), Event()

    def looking_together(path, wait):
        found = look(path, wait)
        if not inside.is_set() and both.wait(30):
            assert inside.wait(30)
        return found

    def contend():
        with locks.locked(in_s3, wait=False) as taken:
            if taken and not inside.is_set():
                inside.set()
                leave.wait(30)
            leave.set()
            return taken

    monkeypatch.setattr(locks, "_watch_until_free", looking_together)
    with ThreadPoolExecutor() as pool:
        assert sorted(each.result() for each in [pool.submit(contend), pool.submit(contend)]) == [False, True]


def test_a_holder_that_stalled_leaves_the_next_one_its_lock(in_s3, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.1)
    with locks.locked(in_s3):
        write_bytes(in_s3 / locks.NAME, b"the next")
        time.sleep(0.3)
    assert (in_s3 / locks.NAME).read_bytes() == b"the next"


def test_ctrl_c_between_any_two_lines_of_a_write_leaves_no_part(in_s3):
    def interrupted_at(line):
        lines = count()

        def trace(frame, event, argument):
            if frame.f_code.co_filename.endswith("store/s3.py"):
                if event == "line" and next(lines) == line:
                    raise KeyboardInterrupt
                return trace
            return None

        write_bytes(in_s3 / "file", b"old")
        with suppress(KeyboardInterrupt):
            before = sys.gettrace()
            try:
                sys.settrace(trace)
                write_bytes(in_s3 / "file", b"new")
            finally:
                sys.settrace(before)
        return (in_s3 / "file").read_bytes()

    assert {interrupted_at(line) for line in range(20)} == {b"old", b"new"}


def test_a_request_that_ends_after_its_headers_stores_nothing(in_s3, monkeypatch):
    def interrupt(connection, body):
        raise KeyboardInterrupt

    write_bytes(in_s3 / "file", b"old")
    with monkeypatch.context() as patch:
        patch.setattr(AWSConnection, "_send_message_body", interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_bytes(in_s3 / "file", b"new")
    time.sleep(0.5)  # for the server to see the connection close
    assert (in_s3 / "file").read_bytes() == b"old"


@pytest.mark.parametrize("in_parts", [False, True])
def test_ctrl_c_within_a_long_write_leaves_no_part(in_s3, in_parts, monkeypatch, request):
    monkeypatch.setattr("cohlab.platform.store.s3.PARTS_FROM_BYTES", 1 << 20 if in_parts else 1 << 30)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # as Ctrl-C does
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    path, new, found = in_s3 / "weights.pt", os.urandom(17 << 20), []

    def write_until(seconds):
        Timer(seconds, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        while True:
            write_bytes(path, new)

    for seconds in (0.001, 0.01, 0.04):
        write_bytes(path, b"old")
        with pytest.raises(KeyboardInterrupt):
            write_until(seconds)
        found.append({b"old": "old", new: "new"}.get(path.read_bytes(), "a part"))
    write_bytes(path, new)
    assert ("a part" in found, path.read_bytes() == new) == (False, True)


def test_a_node_checks_the_storage_and_leaves_nothing_there(shared):
    assert check.check(head=False).endswith(f"passed its check: the storage at {shared}; a step on the CPU.")
    assert entries(shared) == []


def test_input_is_read_from_s3_as_from_a_folder(in_s3, tmp_path):
    for seed, split in enumerate(("train", "dev", "test")):
        lines = "".join(json.dumps({"abstract": " ".join(each)}) + "\n" for each in toy.texts(5, seed)).encode()
        for folder in (tmp_path, in_s3):
            write_bytes(folder / "papers" / f"{split}.jsonl", lines)
    for name, size in (("papers", 15), ("papers/dev.jsonl", 5), ("papers/t*.jsonl", 10)):
        remote, local = (list(read_records(f"{folder}/{name}", ReadConfig())) for folder in (in_s3, tmp_path))
        assert (len(remote), remote) == (size, local)
    assert [each.split for each in locate(f"{in_s3}/papers").parts] == ["dev", "test", "train"]
    with pytest.raises(UserError, match="nothing at s3://"):
        locate(f"{in_s3}/absent")


def test_a_wrong_key_is_named_and_not_shown(s3, in_s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("COHLAB_STORAGE", f"s3://{seaweed.BUCKET}/x?scheme=http")  # another URL, so another client
    with pytest.raises(StorageFailed, match="storage failed at s3://cohlab/x/file") as failure:
        write_bytes(storage() / "file", b"1")
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("setting", ["s3://key:hunter2@bucket/x", "gs://bucket/hunter2", "s3:///hunter2"])
def test_a_storage_that_cannot_be_used_is_refused(setting, monkeypatch):
    monkeypatch.setenv("COHLAB_STORAGE", setting)
    with pytest.raises(UserError, match="COHLAB_STORAGE") as refusal:
        storage()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:pw@host:8080/a.csv?token=t", "https://host:8080/a.csv"),
        ("https://token@host/a@b", "https://host/a@b"),
        ("postgresql+psycopg://ann:p@s/s?w@db:5432/optuna", "postgresql+psycopg://db:5432/optuna"),
        ("s3://key:sec/ret@bucket/prefix?region=x", "s3://bucket/prefix"),
        ("http://[::1]:5000/a@b", "http://[::1]:5000/a@b"),
        ("/data/what?@.txt", "/data/what?@.txt"),
    ],
)
def test_credentials_are_taken_out_of_urls(url, shown):
    assert without_credentials(url) == shown
    assert scrubbed(f"cannot reach '{url}' or {url} now") == f"cannot reach '{shown}' or {shown} now"
    assert outcomes.reason(OSError(url)) == f"OSError: {shown}"
