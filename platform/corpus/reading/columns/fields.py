"""Make a record from a row with named columns: find its text, its id, its categories and any further cells."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.layouts import LAYOUTS, PAIRS, MalformedRow
from cohlab.platform.corpus.reading.columns.split_columns import may_hold_splits
from cohlab.platform.corpus.reading.faults import MISSING_COLUMN, NO_TEXT, Fault
from cohlab.platform.corpus.records import Record

# The usual names of columns, without case or punctuation. Ids and categories are in order of preference.
TEXT_NAMES = ("abstract", "text", "summary", "sentences", "abstracts", "abstracttext", "abstractnote")
ID_NAMES = ("id", "arxivid", "paperid", "docid", "documentid", "articleid", "entryid", "identifier", "index")
CATEGORY_NAMES = ("categories", "category", "tags", "terms", "subjects", "primarycategory")

FORMATS_WITH_COLUMNS = "CSV, Excel, JSON, JSON Lines, Parquet or Arrow"
OTHER_TEXTS = "<other texts>"  # as a further column: the strings of a row beside its text, by their columns
MOST_LISTED = 60  # columns in a message

_LIST_OF_STRINGS = re.compile(r"""\s*+\[\s*+(["'].*["']\s*+,?\s*+)?\]\s*+""", re.DOTALL)
_PYTHON_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


class Columns(NamedTuple):
    """Which of a row's columns hold what."""

    texts: tuple[str, ...]  # the candidates for the text; a readable row has exactly one
    inner: str | None  # the rest of a dotted `text_field`
    id: str | None
    categories: str | None
    layout: str | None = None  # a key of `LAYOUTS`
    layout_columns: tuple[str, ...] = ()  # the layout's text columns, and those by which it is recognized
    splits: tuple[str, ...] = ()  # columns that are named like split columns


def make_record(
    row: Any, text_field: str | None, where: str, default_id: str, further: tuple[str, ...] = ()
) -> Record | Fault:
    """Return the record of a row, which is a dict of columns or the text alone. `further` columns give its `cells`."""
    text = row
    identifier = categories = layout = worse = None
    split_cells: tuple[tuple[str, Any], ...] = ()
    if isinstance(row, dict):
        text = _text_value(row, text_field, where)
        if isinstance(text, Fault):
            return text
        columns = find_columns(tuple(row), text_field)
        layout = columns.layout
        if layout == PAIRS:
            worse = _as_text(row[columns.layout_columns[1]], where)
        if columns.id is not None:
            identifier = row[columns.id]
        if columns.categories is not None:
            categories = row[columns.categories]
        if columns.splits:
            split_cells = tuple((name, row[name]) for name in columns.splits)

    if isinstance(text, dict) or isinstance(identifier, list | dict):
        detail = 'Save one object for each document (pandas: orient="records"), or set data.text_field=A.B.'
        return Fault("nested text or id", where, detail)
    text = _as_text(text, where)
    if isinstance(text, Fault):
        return text
    if isinstance(worse, Fault):
        return worse
    identifier = "" if is_missing(identifier) else str(identifier).strip()

    cells = [_further_cell(row, wanted, text_field, where) for wanted in further]
    if fault := _first_fault(cells):
        return fault
    return Record(
        identifier or default_id,
        text,
        where,
        split_categories(categories),
        layout=layout,
        cells=tuple(cells),
        split_cells=split_cells,
        worse=worse,
    )


def _as_text(cell: Any, where: str) -> str | list[str] | Fault:
    """Return a cell as raw text or as a list of sentences."""
    text = "" if is_missing(cell) else _parse_list_cell(cell)
    passages = text if isinstance(text, list) else [text]
    if not all(isinstance(passage, str) for passage in passages):
        return Fault("not text", where, f"Expected a string or a list of sentences, and found {text!r:.60}.")
    return text


@lru_cache(maxsize=1024)
def normalized_name(name: str) -> str:
    """Return a column's name without case, spaces or punctuation. Names are compared in this form."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], text_field: str | None) -> Columns:
    """Tell from a row's column names which hold what. The text is in `text_field`, or else under a usual name."""
    inner = None
    if text_field is None:
        texts = tuple(name for name in names if normalized_name(name) in TEXT_NAMES)
    else:
        texts = _columns_called(text_field, names)
        if not texts and "." in text_field:
            outer, _, inner = text_field.partition(".")
            texts = _columns_called(outer, names)
    categories = _preferred_column(CATEGORY_NAMES, names)
    splits = tuple(name for name in names if may_hold_splits(normalized_name(name)) and name not in texts)

    plain_names = [normalized_name(name) for name in names]
    for key, layout in LAYOUTS.items():
        text_columns = tuple(names[plain_names.index(column)] for column in layout.columns(plain_names))
        if not text_columns or inner is not None:
            continue
        main_column = text_columns[:1]
        applies = (layout.applies_when_named and texts == main_column) if text_field else not texts
        if applies:
            signs = tuple(name for name in names if normalized_name(name) in layout.signs)
            id_column = _preferred_column(layout.ids or ID_NAMES, names)
            return Columns(main_column, None, id_column, categories, key, text_columns + signs, splits)
    return Columns(texts, inner, _preferred_column(ID_NAMES, names), categories, splits=splits)


def choose_columns(names: tuple[str, ...], text_field: str | None, where: str) -> Columns | Fault:
    """Return a row's columns if exactly one can be the text. None is a fault, and several are an error."""
    columns = find_columns(names, text_field)
    if len(columns.texts) > 1:
        listed = " and ".join(map(repr, columns.texts))
        fix = "Choose with data.text_field=NAME" if len(set(columns.texts)) > 1 else "Rename one"
        raise UserError(f"{where}: more than one column could be the text: {listed}. {fix}.")
    return columns if columns.texts else no_text(names, text_field, where)


def further_columns(names: Iterable[str], further: Iterable[str], where: str) -> list[str]:
    """Return what a table's header calls the columns that are wanted beside the text. Raise if it lacks one."""
    header = tuple(names)
    header_names: list[str] = []
    for wanted in further:
        if wanted == OTHER_TEXTS:
            continue
        for name in _listed_names(header, wanted):
            columns = _find_further_column(header, name, where)
            if isinstance(columns, Fault):
                raise columns.error()
            header_names += columns.texts
    return header_names


def no_text(names: Iterable[str], text_field: str | None, where: str) -> Fault:
    """Return the fault of a row without a text column. It lists the columns that the row has."""
    names = list(names)
    wanted = repr(text_field) if text_field else "abstract, text, summary or sentences"
    detail = f"{_nothing_called(wanted, names)} Name one with data.text_field=NAME."
    if not text_field and {"better", "worse"} & set(map(normalized_name, names)):
        detail += " For pairs, give both `better` and `worse`."
    return Fault(NO_TEXT, where, detail)


def has_text_column(value: Any, text_field: str | None) -> bool:
    """Tell whether a JSON value is a row with a text column, and not something that surrounds the rows."""
    return isinstance(value, dict) and bool(find_columns(tuple(value), text_field).texts)


def is_missing(value: Any) -> bool:
    """Tell whether a value is None or NaN."""
    return value is None or value != value  # pandas writes NaN


def is_blank(cell: Any) -> bool:
    """Tell whether a cell is missing, an empty list, or only blank space."""
    return is_missing(cell) or cell == [] or (isinstance(cell, str) and not cell.strip())


def split_categories(value: Any) -> tuple[str, ...]:
    """Return the distinct categories in a cell, which may be a list or a string such as `cs.CL, cs.LG`."""
    value = _parse_list_cell(value)
    names = value if isinstance(value, list) else [value]
    joined = " ".join(name for name in names if isinstance(name, str))
    return tuple(dict.fromkeys(re.findall(r"[^\s,;|]+", joined)))


def _columns_called(wanted: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns with exactly this name, or else those that differ only in case and punctuation."""
    exact = tuple(name for name in names if name == wanted)
    return exact or tuple(name for name in names if normalized_name(name) == normalized_name(wanted))


def _preferred_column(usual_names: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    """Return the column that has the earliest of `usual_names`."""
    for usual_name in usual_names:
        for name in names:
            if normalized_name(name) == usual_name:
                return name
    return None


def _text_value(row: Mapping[str, Any], text_field: str | None, where: str) -> Any:
    """Return what a row holds as its text, not yet checked, or a `Fault`."""
    columns = choose_columns(tuple(row), text_field, where)
    if isinstance(columns, Fault):
        return columns
    if columns.layout:
        layout = LAYOUTS[columns.layout]
        cells = {normalized_name(name): row[name] for name in columns.layout_columns}
        try:
            return layout.text({name: _parse_list_cell(cells[name]) for name in layout.columns(list(cells))})
        except MalformedRow as error:
            reason, detail = error.args
            return Fault(reason, where, detail)
    value = row[columns.texts[0]]
    if columns.inner is None or value is None:
        return value
    inner_rows = value if isinstance(value, list) else [value]
    if not all(isinstance(inner_row, dict) for inner_row in inner_rows):
        return no_text(row, text_field, where)
    texts = [_text_value(inner_row, columns.inner, where) for inner_row in inner_rows]
    return texts if isinstance(value, list) else texts[0]


def _further_cell(row: Any, wanted: str, text_field: str | None, where: str) -> Any:
    """Return the cell of a further column, a list of cells if several are named, or a `Fault`."""
    names = tuple(row) if isinstance(row, dict) else ()
    if wanted == OTHER_TEXTS:
        texts = find_columns(names, text_field).texts
        return {name: row[name] for name in names if isinstance(row[name], str) and name not in texts}
    cells = [_cell(row, name, where) for name in _listed_names(names, wanted)]
    if len(cells) == 1:
        return cells[0]
    return _first_fault(cells) or cells


def _cell(row: Any, wanted: str, where: str) -> Any:
    """Return one column's cell, or a `Fault`. A dotted name leads into an object, or into each of a list of objects."""
    columns = _find_further_column(tuple(row) if isinstance(row, dict) else (), wanted, where)
    if isinstance(columns, Fault):
        return columns
    value = row[columns.texts[0]]
    if columns.inner is None or value is None:
        return value
    if not isinstance(value, list):
        return _cell(value, columns.inner, where)
    cells = [_cell(inner_row, columns.inner, where) for inner_row in value]
    return _first_fault(cells) or cells


def _first_fault(cells: list[Any]) -> Fault | None:
    for cell in cells:
        if isinstance(cell, Fault):
            return cell
    return None


def _find_further_column(names: tuple[str, ...], wanted: str, where: str) -> Columns | Fault:
    """Find any column by its name, as the text's is found. The result has it in `texts`."""
    columns = find_columns(names, wanted)
    if len(columns.texts) > 1:
        listed = " and ".join(map(repr, columns.texts))
        raise UserError(f"{where}: more than one column could be {wanted!r}: {listed}. Rename one.")
    return columns if columns.texts else Fault(MISSING_COLUMN, where, _nothing_called(repr(wanted), names))


@lru_cache(maxsize=256)
def _listed_names(names: tuple[str, ...], wanted: str) -> tuple[str, ...]:
    """Divide `A,B,C` into three names, unless one column is called so, commas and all."""
    if any("," in name and normalized_name(name) == normalized_name(wanted) for name in names):
        return (wanted,)
    return tuple(name.strip() for name in wanted.split(",") if name.strip()) or (wanted,)


def _nothing_called(wanted: str, names: Iterable[str]) -> str:
    """Return the sentence that says that a column is missing, and lists those that are there."""
    names = list(names)
    listed = ", ".join(repr(name[:40]) for name in names[:MOST_LISTED]) or "none"
    if len(names) > MOST_LISTED:
        listed += f" and {len(names) - MOST_LISTED} more"
    return f"Nothing is called {wanted}; the columns are {listed}."


def _parse_list_cell(value: Any) -> Any:
    """Return the list that was saved into a cell as JSON, or as Python or NumPy prints one; else `value` itself."""
    if not isinstance(value, str) or not _LIST_OF_STRINGS.fullmatch(value):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # String by string, because NumPy puts no commas between them.
    between_strings = _PYTHON_STRING.sub("", value)
    if between_strings.strip("[], \n\r\t"):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):  # of LaTeX's backslashes
            return [ast.literal_eval(literal) for literal in _PYTHON_STRING.findall(value)]
    except (ValueError, SyntaxError):
        return value
