"""Ratings and groups come through every format that has columns."""

import json
from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus import in_memory
from cohlab.platform.corpus.ratings import read_rated
from cohlab.platform.corpus.reading.columns.fields import OTHER_TEXTS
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


def read(path, rating="mean_rating", group="source", skip=False, **keys):
    skipped = Counter()
    records = read_rated(
        str(path), ReadConfig(group=group, on_error="skip" if skip else "fail", **keys), rating, skipped
    )
    return SimpleNamespace(
        values=[record.cells.mean for record in records],
        groups=[record.group for record in records],
        texts=[record.text for record in records],
        skipped=skipped,
    )


@pytest.fixture
def of_cells(tmp_path):
    def run(cells, rating="r", **options):
        rows = [json.dumps({"text": f"A. B {number}.", "r": cell}) for number, cell in enumerate(cells)]
        (tmp_path / "a.jsonl").write_text("\n".join(rows))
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
        assert (read(path, skip=True).texts, read(path, skip=True).skipped) == (["A b. C d.", "G h."], {reason: 1})


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 4 ", "\N{MINUS SIGN}.5", "1e1", True], [4, -0.5, 10, 1]),
        (["1,250", "3,5", "4"], [1.25, 3.5, 4]),
        ([[1, 2, None, "NA"], 3], [1.5, 3]),
        ([{"annot0": 1.0, "annot1": 2.0}, {"rater_a": 3, "rater_b": None}], [1.5, 3]),
    ],
)
def test_numbers_as_people_write_them(of_cells, cells, values):
    assert of_cells(cells).values == values


@pytest.mark.parametrize("cell", ["good", "4/5", "inf", "1e999", "1_0", "1,250", {"flow": 1}, [1, "x"]])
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


@pytest.mark.parametrize("cell", [[None], "NA", {}])
def test_a_cell_without_any_raters_number_is_no_rating(of_cells, cell):
    with pytest.raises(UserError, match="line 2: no rating"):
        of_cells([3, cell])


def test_different_qualities_are_averaged_only_on_request(of_cells):
    cells = [{"flow": 1.5, "grammar": 4.5}]
    with pytest.raises(UserError, match=r"rating=r.flow, or take their mean with rating=r.flow,r.grammar"):
        of_cells(cells)
    assert of_cells(cells, "r.flow,r.grammar").values == [3]


@pytest.mark.parametrize("name", WRITERS)
def test_a_column_for_each_rater_gives_their_mean(name, tmp_path):
    WRITERS[name](FRAME.assign(second=[4.5, None, 0]), path := tmp_path / name)
    assert read(path, "mean_rating,second").values == [4, -1, 5]
    with pytest.raises(UserError, match="Nothing is called 'third'"):
        read(path, "second,third")


def test_a_comma_may_be_part_of_a_columns_name(tmp_path):
    FRAME.rename(columns={"Mean rating": "Flow, mean"}).to_csv(path := tmp_path / "a.csv")
    assert read(path, "Flow, mean").values == [3.5, -1, 10]


def test_a_row_for_each_rater_gives_each_text_once_in_its_group(tmp_path):
    second = FRAME.assign(**{"Mean rating": [4.5, 1, 0], "source": [*"xyz"]})
    pd.concat([FRAME.assign(worker="w1"), second.assign(worker="w2")]).to_csv(path := tmp_path / "a.csv")
    assert read(path, group=None).values == [4, 0, 5]
    assert (read(path).values, read(path).groups) == ([4, 0, 10, 0], [*"xyxz"])


@pytest.mark.parametrize("name", [*WRITERS, "a DataFrame"])
def test_an_article_is_not_taken_for_its_rated_summaries(name, tmp_path):
    summaries = [f"Summary {number} is here. It is short." for number in range(3)]
    frame = FRAME.assign(text="The article is long. It goes on.", output=summaries)
    if name in WRITERS:
        WRITERS[name](frame, path := tmp_path / name)
    else:
        path = in_memory.keep(frame, further=["mean_rating", OTHER_TEXTS])
    with pytest.raises(UserError, match=r"data.text_field=output"):
        read(path, group=None)
    assert read(path, group=None, text_field="output").texts == summaries
    assert read(path, group=None, text_field="text").values == [pytest.approx(12.5 / 3)]
