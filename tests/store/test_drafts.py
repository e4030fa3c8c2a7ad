"""The drafts of killed processes are swept, and those that may have a live writer are not."""

import os

import pytest

from cohlab.platform.store.storage import remove_atomically, sweep_drafts

FOLDER_DRAFT, FILE_DRAFT = ".draft-0a1b2c3d-my-corpus", ".draft-4e5f6a7b-list.json"


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, set()),
        ({"of": "my-corpus"}, {FILE_DRAFT}),
        ({"idle_seconds": 3600}, {FOLDER_DRAFT}),
        ({"is_locked": lambda name: name == "my-corpus"}, {FOLDER_DRAFT}),
    ],
)
def test_a_sweep_removes_only_the_drafts_that_it_is_told_to(tmp_path, options, left):
    for name in ("my-corpus", FOLDER_DRAFT):
        (tmp_path / name / "inner").mkdir(parents=True)
    (tmp_path / FILE_DRAFT).touch()
    os.utime(tmp_path / FILE_DRAFT, (0, 0))
    sweep_drafts(tmp_path, **options)
    assert set(os.listdir(tmp_path)) == {"my-corpus", *left}


def test_a_removal_that_is_cut_short_leaves_only_a_draft(tmp_path, monkeypatch):
    (tmp_path / "corpus" / "inner").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *arguments, **options: None)
        remove_atomically(tmp_path / "corpus")
    assert not (tmp_path / "corpus").exists()
    sweep_drafts(tmp_path, "corpus")
    assert os.listdir(tmp_path) == []
