"""Read the rows of a file of predictions: what `order` or `score` prints, as JSON Lines or plain text, or a table."""

import ast
import csv
import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cohlab.models.errors import UserError

FORMS = "Each row needs an `id`, and `sentences` in predicted order, an `order` of indices, or a `score`."

_DELIMITERS = ",\t;"
_NO_VALUE = (None, "", "-")  # `score` prints a dash for a text that it cannot score

Fields = tuple[int, Any]  # a line's number, and the values on it by name


@dataclass(frozen=True)
class Row:
    """What a file says of one text."""

    where: str  # file and line, for messages
    id: str
    order: list[int] | None
    sentences: list[str] | None
    score: float | None


def read_rows(content: bytes, name: str) -> list[Row]:
    """Return the rows of the file with this content. Its first line tells its form."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not text in UTF-8. Save it as UTF-8.") from error
    lines = text.split("\n")
    first_line = next((line for line in lines if line.strip()), "")
    if not first_line:
        raise UserError(f"{name} is empty. {FORMS}")
    if first_line.lstrip().startswith(("{", "[")):
        fields = _json_lines(lines, name)
    elif first_line.startswith("# "):
        fields = _printed_orders(lines)
    elif delimiter := _delimiter_of_header(first_line):
        fields = _table(text, delimiter, name)
    elif first_line.count("\t") == 1:
        fields = _printed_scores(lines)
    else:
        raise UserError(f"{name} is neither JSON Lines, a table with a header, nor printed by `order`. {FORMS}")
    return [_row(values, f"{name}, line {number}") for number, values in fields]


def _json_lines(lines: list[str], name: str) -> Iterator[Fields]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, json.loads(line, parse_float=str)  # so that the id 1501.00010 keeps its last zero
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{name}, line {number}: This is not JSON Lines. Write one whole object on each line."
                ) from error


def _printed_orders(lines: list[str]) -> Iterator[Fields]:
    """Yield each `# ID` with the sentences below it. Where empty lines part the texts, only they start a new one."""
    has_empty_lines = "" in (line.strip() for line in "\n".join(lines).strip().split("\n"))
    texts: list[Fields] = []
    previous = ""
    for number, line in enumerate(lines, 1):
        if line.startswith("# ") and not (has_empty_lines and previous.strip()):
            texts.append((number, {"id": line[2:], "sentences": []}))
        elif line.strip():
            texts[-1][1]["sentences"].append(line)
        previous = line
    return iter(texts)


def _printed_scores(lines: list[str]) -> Iterator[Fields]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            text_id, _, score = line.strip().rpartition("\t")
            yield number, {"id": text_id, "score": score}


def _delimiter_of_header(line: str) -> str | None:
    """Return the delimiter with which this line has a column called id, if any."""
    for delimiter in _DELIMITERS:
        if "id" in (name.strip(' "').lower() for name in line.split(delimiter)):
            return delimiter
    return None


def _table(text: str, delimiter: str, name: str) -> Iterator[Fields]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = (cells for cells in reader if any(cell.strip() for cell in cells))
    try:
        header = next(rows)
        for cells in rows:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error("It has more cells than the header. Put a list in double quotes")
            yield reader.line_num, {column: cell.strip() for column, cell in zip(header, cells, strict=False)}
    except csv.Error as error:
        raise UserError(f"{name}, line {reader.line_num}: {error}.") from error


def _row(values: Any, where: str) -> Row:
    if not isinstance(values, dict):
        raise UserError(f"{where}: This is not a JSON object. Write one on each line, with no list around them.")
    given = {name.strip().lower(): value for name, value in values.items() if value not in _NO_VALUE}
    if _holds_sentence_fits(given.get("sentences")):
        del given["sentences"]
    if not isinstance(given.get("id"), str | int):
        raise UserError(f"{where}: It has no id. {FORMS}")
    return Row(
        where,
        str(given["id"]).strip(),
        _indices(given["order"], where) if "order" in given else None,
        _sentences(given["sentences"], where) if "sentences" in given else None,
        _score(given["score"], where) if "score" in given else None,
    )


def _holds_sentence_fits(sentences: Any) -> bool:
    """Tell whether `score by=sentence` wrote these sentences. They are then no predicted order."""
    return isinstance(sentences, list) and all(isinstance(item, dict) and "fit" in item for item in sentences or [None])


def _indices(value: Any, where: str) -> list[int]:
    """Read a list, or a cell such as `[2, 0, 1]` or `2 0 1`."""
    items = value if isinstance(value, list) else re.findall(r"[^\s,;()\[\]]+", str(value))
    if not all(isinstance(item, str | int) and re.fullmatch(r"\d{1,9}(\.0)?", str(item)) for item in items):
        raise UserError(f"{where}: `order` must be a list of indices, such as [2, 0, 1].")
    return [int(float(item)) for item in items]


def _sentences(value: Any, where: str) -> list[str]:
    """Read a list, or a cell that holds one as JSON or as pandas writes it."""
    if isinstance(value, str):
        value = _list_in_cell(value)
    if not isinstance(value, list) or not all(isinstance(sentence, str) for sentence in value):
        raise UserError(f'{where}: `sentences` must be a list of texts, such as ["It began.", "It ended."].')
    return value


def _list_in_cell(cell: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _score(value: Any, where: str) -> float:
    try:
        score = float(str(value))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise UserError(f"{where}: `score` must be a finite number, such as -0.25; got {str(value)[:40]}.")
    return score
