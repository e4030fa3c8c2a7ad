"""From a row with named columns to a record: which column is the text, the id and the categories."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MISSING_COLUMN, NO_TEXT, Fault
from cohlab.platform.corpus.reading.layouts import LAYOUTS, Misfit
from cohlab.platform.corpus.reading.split_columns import may_hold_splits
from cohlab.platform.corpus.records import Record

TEXT_NAMES = ("abstract", "text", "summary", "sentences", "abstracts", "abstracttext", "abstractnote")
ID_NAMES = ("id", "arxivid", "paperid", "docid", "documentid", "articleid", "entryid", "identifier", "index")
CATEGORY_NAMES = ("categories", "category", "tags", "terms", "subjects", "primarycategory")
FORMATS_WITH_COLUMNS = "CSV, Excel, JSON, JSON Lines, Parquet or Arrow"
OTHER_TEXTS = "<other texts>"  # as a further column: the strings of a row beside its text, by their columns
MOST_LISTED = 60  # columns in a message

_LIST_OF_STRINGS = re.compile(r"""\s*\[\s*(["'].*["']\s*,?\s*)?\]\s*""", re.DOTALL)
_PYTHON_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


class Columns(NamedTuple):
    texts: tuple[str, ...]  # the candidates; a readable row has exactly one
    inner: str | None  # the rest of a dotted `text_field`
    id: str | None
    categories: str | None
    layout: str | None = None  # a key of `LAYOUTS`
    others: tuple[str, ...] = ()  # the layout's columns, and those that show it
    splits: tuple[str, ...] = ()  # those that are called as split columns are


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...], text_field: str | None) -> Columns:
    def first_of(wanted: tuple[str, ...]) -> str | None:
        return next((name for each in wanted for name in names if plain(name) == each), None)

    def called(wanted: str) -> tuple[str, ...]:
        exact = tuple(name for name in names if name == wanted)
        return exact or tuple(name for name in names if plain(name) == plain(wanted))

    inner = None
    if text_field is None:
        texts = tuple(name for name in names if plain(name) in TEXT_NAMES)
    elif not (texts := called(text_field)) and "." in text_field:
        outer, _, inner = text_field.partition(".")
        texts = called(outer)
    plains = [plain(name) for name in names]
    splits = tuple(name for name in names if may_hold_splits(plain(name)) and name not in texts)
    for key, layout in LAYOUTS.items():
        used = tuple(names[plains.index(each)] for each in layout.columns(plains))
        if used and (texts == used[:1] and layout.named if text_field else not texts) and inner is None:
            marks = tuple(name for name in names if plain(name) in layout.marks)
            return Columns(
                used[:1], None, first_of(layout.ids or ID_NAMES), first_of(CATEGORY_NAMES), key, used + marks, splits
            )
    return Columns(texts, inner, first_of(ID_NAMES), first_of(CATEGORY_NAMES), splits=splits)


def _nothing_called(wanted: str, names: Iterable[str]) -> str:
    names = list(names)
    listed = ", ".join(repr(name[:40]) for name in names[:MOST_LISTED]) or "none"
    if len(names) > MOST_LISTED:
        listed += f" and {len(names) - MOST_LISTED} more"
    return f"Nothing is called {wanted}; the columns are {listed}."


def no_text(names: Iterable[str], text_field: str | None, where: str) -> Fault:
    wanted = repr(text_field) if text_field else "abstract, text, summary or sentences"
    return Fault(NO_TEXT, where, f"{_nothing_called(wanted, names)} Name one with data.text_field=NAME.")


def _further(names: tuple[str, ...], wanted: str, where: str) -> Columns | Fault:
    """Any column is found by its name as the text's is."""
    columns = find_columns(names, wanted)
    if len(columns.texts) > 1:
        listed = " and ".join(map(repr, columns.texts))
        raise UserError(f"{where}: more than one column could be {wanted!r}: {listed}. Rename one.")
    return columns if columns.texts else Fault(MISSING_COLUMN, where, _nothing_called(repr(wanted), names))


def further_columns(names: Iterable[str], further: Iterable[str], where: str) -> list[str]:
    """What a table's header calls the columns that are wanted beside the text. It must have them."""
    header, found = tuple(names), list[str]()
    for wanted in further:
        if wanted == OTHER_TEXTS:
            continue
        for name in _listed_names(header, wanted):
            columns = _further(header, name, where)
            if isinstance(columns, Fault):
                raise columns.error()
            found += columns.texts
    return found


@lru_cache(maxsize=256)
def _listed_names(names: tuple[str, ...], wanted: str) -> tuple[str, ...]:
    """Divide `A,B,C` into three names, unless one column is called so, commas and all."""
    if any("," in name and plain(name) == plain(wanted) for name in names):
        return (wanted,)
    return tuple(name.strip() for name in wanted.split(",") if name.strip()) or (wanted,)


def _further_cell(row: Any, wanted: str, text_field: str | None, where: str) -> Any:
    """Return the cell of a further column, a list of cells if several are named, or a `Fault`."""
    names = tuple(row) if isinstance(row, dict) else ()
    if wanted == OTHER_TEXTS:
        texts = find_columns(names, text_field).texts
        return {name: row[name] for name in names if isinstance(row[name], str) and name not in texts}
    cells = [_cell(row, name, where) for name in _listed_names(names, wanted)]
    if len(cells) == 1:
        return cells[0]
    return next((cell for cell in cells if isinstance(cell, Fault)), cells)


def _cell(row: Any, wanted: str, where: str) -> Any:
    """A dotted name leads into an object, or into each of a list of objects."""
    columns = _further(tuple(row) if isinstance(row, dict) else (), wanted, where)
    if isinstance(columns, Fault):
        return columns
    value = row[columns.texts[0]]
    if columns.inner is None or value is None:
        return value
    if not isinstance(value, list):
        return _cell(value, columns.inner, where)
    found = [_cell(each, columns.inner, where) for each in value]
    return next((each for each in found if isinstance(each, Fault)), found)


def choose_columns(names: tuple[str, ...], text_field: str | None, where: str) -> Columns | Fault:
    columns = find_columns(names, text_field)
    if len(columns.texts) > 1:
        listed = " and ".join(map(repr, columns.texts))
        fix = "Choose with data.text_field=NAME" if len(set(columns.texts)) > 1 else "Rename one"
        raise UserError(f"{where}: more than one column could be the text: {listed}. {fix}.")
    return columns if columns.texts else no_text(names, text_field, where)


def _text_value(row: Mapping[str, Any], text_field: str | None, where: str) -> Any:
    columns = choose_columns(tuple(row), text_field, where)
    if isinstance(columns, Fault):
        return columns
    if columns.layout:
        layout, cells = LAYOUTS[columns.layout], {plain(name): row[name] for name in columns.others}
        try:
            return layout.text({name: _unpacked(cells[name]) for name in layout.columns(list(cells))})
        except Misfit as misfit:
            return Fault(misfit.args[0], where, misfit.args[1])
    value = row[columns.texts[0]]
    if columns.inner is None or value is None:
        return value
    rows = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in rows):
        return no_text(row, text_field, where)
    found = [_text_value(each, columns.inner, where) for each in rows]
    return found if isinstance(value, list) else found[0]


def holds_text(value: Any, text_field: str | None) -> bool:
    """Whether a JSON value is a row with a text column, and not something that surrounds the rows."""
    return isinstance(value, dict) and bool(find_columns(tuple(value), text_field).texts)


def _unpacked(value: Any) -> Any:
    """A list that was saved into a cell as JSON, or as Python or NumPy prints one; else `value` itself."""
    if not isinstance(value, str) or not _LIST_OF_STRINGS.fullmatch(value):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        # String by string, because NumPy puts no commas between them.
        if _PYTHON_STRING.sub("", value).strip("[], \n\r\t"):
            return value
    try:
        with warnings.catch_warnings(action="ignore"):  # of LaTeX's backslashes
            return [ast.literal_eval(each) for each in _PYTHON_STRING.findall(value)]
    except (ValueError, SyntaxError):
        return value


def is_missing(value: Any) -> bool:
    return value is None or value != value  # pandas writes NaN


def is_blank(cell: Any) -> bool:
    return is_missing(cell) or cell == [] or (isinstance(cell, str) and not cell.strip())


def split_categories(value: Any) -> tuple[str, ...]:
    value = _unpacked(value)
    names = value if isinstance(value, list) else [value]
    joined = " ".join(name for name in names if isinstance(name, str))
    return tuple(dict.fromkeys(re.findall(r"[^\s,;|]+", joined)))


def make_record(
    row: Any, text_field: str | None, where: str, default_id: str, further: tuple[str, ...] = ()
) -> Record | Fault:
    """`row` is a mapping of columns, or the text alone."""
    identifier, categories, layout = None, None, None
    split_cells: tuple[tuple[str, Any], ...] = ()
    text = row
    if isinstance(row, dict):
        text = _text_value(row, text_field, where)
        if isinstance(text, Fault):
            return text
        columns = find_columns(tuple(row), text_field)
        layout = columns.layout
        identifier = None if columns.id is None else row[columns.id]
        categories = None if columns.categories is None else row[columns.categories]
        if columns.splits:
            split_cells = tuple((name, row[name]) for name in columns.splits)
    if isinstance(text, dict) or isinstance(identifier, list | dict):
        detail = 'Save one object for each document (pandas: orient="records"), or set data.text_field=A.B.'
        return Fault("nested text or id", where, detail)
    text = "" if is_missing(text) else _unpacked(text)
    if not all(isinstance(each, str) for each in (text if isinstance(text, list) else [text])):
        detail = f"Expected a string or a list of sentences, and found {text!r:.60}."
        return Fault("not text", where, detail)
    identifier = "" if is_missing(identifier) else str(identifier).strip()
    cells = tuple(_further_cell(row, wanted, text_field, where) for wanted in further) if further else ()
    for cell in cells:
        if isinstance(cell, Fault):
            return cell
    categories = split_categories(categories)
    return Record(
        identifier or default_id, text, where, categories, layout=layout, cells=cells, split_cells=split_cells
    )
