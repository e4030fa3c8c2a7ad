"""Split and group columns."""

import io
import json

import pandas as pd
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus import in_memory
from cohlab.platform.corpus.reading import locate, read_part, read_records
from cohlab.platform.corpus.records import Skipped
from cohlab.platform.corpus.settings import ReadConfig

WRITERS = {
    "csv": lambda frame, file: frame.to_csv(file, index=False),
    "jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "json": lambda frame, file: frame.to_json(file, orient="records"),
    "parquet": lambda frame, file: frame.to_parquet(file),
    "arrow": lambda frame, file: frame.to_feather(file),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False),
}


def frame_of(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"text": [f"Boat {row} left. It came back." for row in range(rows)], **columns})


def table(suffix="csv", **columns):
    file = io.BytesIO()
    WRITERS[suffix](frame_of(**columns), file)
    return file.getvalue()


def splits(records):
    return [record.split for record in records]


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_with_columns_gives_splits_and_groups(read, suffix):
    content = table(suffix, Partition=["Training", " val", "TEST"], author=[7, 7, 8])
    records = read(f"a.{suffix}", content, group="Author")
    assert splits(records) == ["train", "dev", "test"]
    assert [record.group for record in records] == ["7", "7", "8"]


def test_a_data_frame_keeps_its_split_and_group_columns():
    source = in_memory.keep(frame_of(set=["testing", "development"], author=[7.0, 8.5]), further=["author"])
    records = list(read_records(source, ReadConfig(group="author")))
    assert [(record.split, record.group) for record in records] == [("test", "7"), ("dev", "8.5")]


def test_the_column_can_be_named_or_ignored(read):
    content = table(split=["train", "test"], role=["dev", "train"])
    assert splits(read("a.csv", content, split_field="role")) == ["dev", "train"]
    assert splits(read("a.csv", content, split_field="none")) == [None, None]


@pytest.mark.parametrize("values", [["news", "wiki"], ["sport", "training", "food", "travel"], [1, 2], ["", ""]])
def test_a_column_about_something_else_is_no_split_column(read, save, values):
    assert splits(read("a.csv", table(set=values))) == [None] * len(values)
    assert [part.split_field for part in locate(str(save("a.csv", table(set=values)))).parts] == [None]


@pytest.mark.parametrize(("value", "reason"), [("holdout", "unknown split"), ("", "no split")])
def test_a_row_without_a_known_split_is_refused_or_counted(read, value, reason):
    content = table(split=["train", value, "test"])
    with pytest.raises(UserError, match=rf"a.csv, line 3: {reason}.*data.split_field=none"):
        read("a.csv", content)
    assert read("a.csv", content, on_error="skip")[1] == Skipped(reason, "a.csv, line 3")


def test_numbered_splits_are_not_guessed(read):
    with pytest.raises(UserError, match="line 2: unknown split"):
        read("a.csv", table(split=[0, 1, 2]))


def test_splits_that_start_below_the_first_rows_are_not_missed(read):
    with pytest.raises(UserError, match=r"line 152.*data.split_field"):
        read("a.csv", table(split=[""] * 150 + ["test"]))


def test_every_part_of_a_large_file_has_the_column(save):
    source = locate(str(save("a.jsonl", table("jsonl", split=["train"] * 150 + ["test"] * 50))), 2000)
    assert len(source.parts) > 2
    records = [record for part in source.parts for record in read_part(part, ReadConfig())]
    assert splits(records) == ["train"] * 150 + ["test"] * 50


def test_two_split_columns_are_refused(read):
    with pytest.raises(UserError, match=r"more than one column.*data.split_field=split"):
        read("a.csv", table(split=["train", "test"], old_split=["test", "train"]))


def test_the_more_held_out_of_a_files_name_and_its_column_wins(save):
    save("train.csv", table(split=["train", "val"]))
    folder = save("test.csv", table(split=["train", "train"])).parent
    assert splits(read_records(str(folder), ReadConfig())) == ["test", "test", "train", "dev"]


@pytest.mark.parametrize("key", ["group", "split_field"])
@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_a_named_column_must_be_there(read, key, on_error):
    config = {key: "author", "on_error": on_error}
    for suffix in ("csv", "jsonl"):
        with pytest.raises(UserError, match="Nothing is called 'author'"):
            read(f"a.{suffix}", table(suffix, year=[1, 2]), **config)
    with pytest.raises(UserError, match=rf"{key}=author names a column, but a.txt"):
        read("a.txt", "The boat left. It came back.\nThe tide rose. It fell again.\n", **config)


def test_a_blank_group_is_refused(read):
    with pytest.raises(UserError, match="line 1: no group"):
        read("a.jsonl", json.dumps({"text": "One. Two.", "author": None}), group="author")
