"""`out=` never loses a file of the user's."""

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.experiments.output_folder import OutputFolder


def texts(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_a_folder_with_the_authors_own_paper_is_refused(tmp_path):
    (tmp_path / "paper.tex").write_text("mine")
    OutputFolder(str(tmp_path)).check(["table.*"])
    with pytest.raises(UserError, match=r"already has paper\.tex"):
        OutputFolder(str(tmp_path)).check(["paper.*"])
    with pytest.raises(UserError, match="must be a folder"):
        OutputFolder(str(tmp_path / "paper.tex" / "out")).check([])


def test_only_unchanged_files_of_ours_are_replaced_or_removed(tmp_path):
    folder = OutputFolder(str(tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    assert folder.write(dict.fromkeys(["table.tex", "table.csv", "ablation.tex", "ablation.csv"], b"old")) == []
    for name in ("table.tex", "ablation.tex"):
        (tmp_path / name).write_text("edited")

    folder.check(["table.*"])
    (warning,) = folder.write({"table.tex": b"new", "table.csv": b"new"})
    assert "table.edited-1.tex" in warning
    assert texts(tmp_path) == {
        "notes.txt": "mine",
        "table.tex": "new",
        "table.csv": "new",
        "table.edited-1.tex": "edited",
        "ablation.tex": "edited",
    }
