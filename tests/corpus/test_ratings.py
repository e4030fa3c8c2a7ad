"""Ratings and groups come through every format that has columns."""

import json

import pandas as pd
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.ratings import ratings_of
from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.settings import ReadConfig

FRAME = pd.DataFrame({"Mean rating": [3.5, -1, 10], "text": ["A b. C d.", "E f.", "G h."], "source": [*"xyx"]})
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
}


def read(path, rating="mean_rating", group="source", skip=False):
    records = list(read_records(str(path), ReadConfig(), (rating, group) if group else (rating,)))
    return ratings_of(records, rating, group, skip)


@pytest.fixture
def of_cells(tmp_path):
    def run(cells, rating="r", **options):
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": "A. B.", "r": each}) for each in cells))
        return read(tmp_path / "a.jsonl", rating, None, **options)

    return run


@pytest.mark.parametrize("name", WRITERS)
def test_every_table_gives_them_or_says_what_it_lacks(name, tmp_path):
    WRITERS[name](FRAME, path := tmp_path / name)
    assert (read(path).values, read(path).groups) == ([3.5, -1, 10], ["x", "y", "x"])
    with pytest.raises(UserError, match=r"Nothing is called 'article'.*'Mean rating', 'text', 'source'"):
        read(path, group="article")
    for column, reason in (("Mean rating", "no rating"), ("source", "no group")):
        holed = FRAME.assign(**{column: FRAME[column].where([True, False, True])})
        WRITERS[name](holed, path := tmp_path / f"{len(column)}{name}")
        with pytest.raises(UserError, match=rf"(line|row) \d: {reason}.*data.on_error=skip"):
            read(path)
        assert (read(path, skip=True).rows, read(path, skip=True).skipped) == ([0, 2], {reason: 1})


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 4 ", "\N{MINUS SIGN}.5", "1e1", True], [4, -0.5, 10, 1]),
        (["1,250", "3,5", "4"], [1.25, 3.5, 4]),
        ([[1, 2, None], 3], [1.5, 3]),
    ],
)
def test_numbers_as_people_write_them(of_cells, cells, values):
    assert of_cells(cells).values == values


@pytest.mark.parametrize("cell", ["good", "4/5", "inf", "1e999", "1_0", "1,250", {"a": 1}, [1, "x"], [None]])
def test_anything_else_is_refused_with_its_line(of_cells, cell):
    with pytest.raises(UserError, match="line 2: rating is not a number"):
        of_cells(["3", cell])


def test_commas_beside_points_are_not_guessed_at(of_cells):
    with pytest.raises(UserError, match="'3,5'"):
        of_cells(["1.250", "3,5"])


def test_a_dotted_name_reaches_each_raters_number(of_cells):
    assert of_cells([{"flow": 4}, [{"flow": 1}, {"flow": 2}]], "r.flow").values == [4, 1.5]


def test_two_columns_of_one_name_and_a_format_without_columns_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,r,r\nA. B.,1,2\n")
    (tmp_path / "a.txt").write_text("It rained. We stayed in.\n")
    with pytest.raises(UserError, match="more than one column could be 'r'"):
        read(tmp_path / "a.csv", "r", None)
    with pytest.raises(UserError, match="this format has no column 'r'"):
        read(tmp_path / "a.txt", "r", None)
