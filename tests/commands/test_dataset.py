"""The records that `split=` stands for in an input that no model was trained on."""

import pandas as pd
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.trained.dataset import Dataset


def write(path, **splits_by_id):
    sentences = [[f"We met {name}.", "Then we left."] for name in splits_by_id]
    frame = pd.DataFrame({"id": list(splits_by_id), "sentences": sentences, "split": list(splits_by_id.values())})
    frame.to_json(path, orient="records", lines=True)
    return path


def ids_in_test(source):
    return sorted(document.id for document in Dataset(str(source), SplitConfig(), None).select("test").documents)


def test_the_later_split_counts_where_a_file_and_its_column_disagree(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    write(folder / "train.jsonl", a="train", b="test")
    write(folder / "test.jsonl", c="train", d="test")
    assert ids_in_test(folder) == ["b", "c", "d"]


def test_the_column_alone_divides_a_lone_file(tmp_path):
    assert ids_in_test(write(tmp_path / "test.jsonl", c="train", d="test")) == ["d"]


def test_a_split_that_the_input_lacks_is_not_drawn_from_its_train(tmp_path):
    with pytest.raises(UserError, match=r"no document in test.*split=all"):
        ids_in_test(write(tmp_path / "texts.jsonl", a="train", b="train", c="train", d="validation"))
