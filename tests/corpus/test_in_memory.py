"""Texts held in Python give the records that a file of them gives."""

import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus import in_memory
from cohlab.platform.corpus.reading import locate, read_records
from cohlab.platform.corpus.settings import ReadConfig

TEXTS = ['It rained, "hard". We stayed in.', "Ünë left at 5/6.\nThen 東京 slept.", "A third. Its end."]
COLUMNS = {"Paper ID": ["1501.00010", "b", "c"], "abstract": TEXTS, "categories": ["cs.CL", "cs.LG math.CO", ""]}


def records(source, text_field=None):
    found = read_records(str(source), ReadConfig(text_field=text_field))
    return [(each.id, each.text, each.categories) for each in found]


@pytest.fixture
def read(home):
    return lambda data, text_field=None: records(in_memory.keep(data, text_field), text_field)


TABLES = {
    "frame": lambda: pd.DataFrame(COLUMNS),
    "frame of Arrow types": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "frame of categories": lambda: pd.DataFrame(COLUMNS, dtype="category"),
    "frame indexed by id": lambda: pd.DataFrame(COLUMNS).set_index("Paper ID"),
    "frame with two indices": lambda: pd.DataFrame(COLUMNS).set_index(["Paper ID", "categories"]),
    "table": lambda: pa.table(COLUMNS),
    "record batch": lambda: pa.record_batch(COLUMNS),
    "data set": lambda: datasets.Dataset.from_dict(COLUMNS),
    "data set for torch": lambda: datasets.Dataset.from_dict(COLUMNS).with_format("torch"),
    "streamed data set": lambda: datasets.Dataset.from_dict(COLUMNS).to_iterable_dataset(),
    "dicts": lambda: pd.DataFrame(COLUMNS).to_dict("records"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_as_its_csv_is(kind, read, tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "papers.csv", index=False)
    assert read(TABLES[kind]()) == records(tmp_path / "papers.csv")


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series, pa.array, lambda x: pa.chunked_array([x])])
def test_a_sequence_holds_texts(kind, read):
    assert read(kind(TEXTS)) == [(str(n), text, ()) for n, text in enumerate(TEXTS, 1)]


def test_lists_of_sentences_stay_whole(read):
    lists = [["One. Still one.", "Two."], ["Three.", "Four."]]
    arrays = pd.DataFrame({"sentences": list(map(np.array, lists))})
    for data in (lists, np.array(lists), arrays, datasets.Dataset.from_dict({"sentences": lists})):
        assert [text for _, text, _ in read(data)] == lists


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_text_is_blank_and_keeps_its_place(missing, read):
    for data in ([missing, "A. B."], pd.DataFrame({"text": [missing, "A. B."], "id": [missing, "x"]}, dtype=object)):
        assert [text for _, text, _ in read(data)] == ["", "A. B."]
        assert read(data)[0][0] == "1"


def test_an_index_gives_ids_unless_it_only_numbers_the_rows(read):
    frame = pd.DataFrame({"text": TEXTS}, index=[7, 3, 3])
    for data, ids in (
        (frame, "123"),
        (frame.rename_axis("report"), "733"),
        (frame.set_axis(list("xyz")), "xyz"),
        (frame.set_axis(list("xyz")).assign(id=list("pqr")), "pqr"),
    ):
        assert [each[0] for each in read(data)] == list(ids)


def test_other_columns_are_not_stored_and_do_not_change_the_corpus(home):
    frame = pd.DataFrame(COLUMNS)
    odd = pd.DataFrame({0: [b"\xff"] * 3, ("a", "b"): [np.zeros(10**6)] * 3, "when": pd.NaT, "rating": [1, 2, 3]})
    wider = pd.concat([frame, odd, odd[["when"]]], axis=1)
    assert in_memory.keep(wider) == in_memory.keep(frame) == in_memory.keep(pa.table(COLUMNS))
    assert in_memory.keep(frame[:2]) != in_memory.keep(frame)
    file = locate(in_memory.keep(wider, named=["rating"])).parts[0].file.name
    rows = [json.loads(each.read_text().splitlines()[0]) for each in home.glob(f"inputs/given/*/data/{file}")]
    assert sorted(len(each) for each in rows) == [3, 3, 4]


def test_text_field_names_a_column(read):
    frame = pd.DataFrame({"abstract": "Not. This.", 0: TEXTS, "paper": [{"body": each} for each in TEXTS]})
    for field in ("0", "paper.body"):
        assert [text for _, text, _ in read(frame, field)] == TEXTS
    assert [text for _, text, _ in read(TEXTS, "body")] == TEXTS


def test_a_selection_of_a_data_set_is_what_counts(read):
    assert [each[0] for each in read(datasets.Dataset.from_dict(COLUMNS).select([2, 1]))] == ["c", "b"]


def test_a_dict_gives_the_splits(home):
    whole = datasets.Dataset.from_dict({"text": TEXTS})
    parts = {"train": whole.select([0]), "validation": whole.select([1]), "test": whole.select([2])}
    source = in_memory.keep(datasets.DatasetDict(parts))
    assert source == in_memory.keep({"Train": TEXTS[:1], "dev": pd.DataFrame({"text": TEXTS[1:2]}), "test": TEXTS[2:]})
    assert [each.split for each in locate(source).parts] == ["dev", "test", "train"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "must be a path, a list of texts.*got 7"),
        ({}, "must be a path"),
        ([], "The data holds no texts"),
        (pd.DataFrame(), "The data holds no texts"),
        ({"train": TEXTS, "dev": []}, "The dev split holds no texts"),
        ({"text": TEXTS}, "make a DataFrame"),
        ({"trian": TEXTS}, "Did you mean 'train'"),
        ({"../train": TEXTS}, "Unknown split"),
        ({"dev": TEXTS, "valid": TEXTS}, "same split"),
        ({"train": "train.csv"}, "one folder"),
        ([Path("a.csv"), Path("b.csv")], "a folder or a glob"),
        ([b"A. B."], "Decode"),
        (["A. B.", 5], "line 2.*found 5"),
        (pd.DataFrame({"title": TEXTS, "year": 1}), "the columns are 'title', 'year'"),
        (pd.DataFrame({"text": TEXTS, "abstract": TEXTS}), "more than one column"),
        (pd.DataFrame([TEXTS[:2]], columns=["text", "text"]), "two columns named 'text'"),
    ],
)
def test_what_is_not_texts_is_refused_with_its_cause(data, message, read, home):
    with pytest.raises(UserError, match=message):
        read(data)
    assert not list(home.glob("inputs/given/.draft-*"))
