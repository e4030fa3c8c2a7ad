"""Read one JSON document of any size: an array of records, perhaps inside objects, or a single record.

The standard decoder reads each record from a sliding window. That keeps memory bounded, gives each
record its line, and accepts the NaN that pandas leaves in files.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TextIO

from cohlab.platform.corpus.reading.columns.fields import has_text_column, make_record, no_text, normalized_name
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.formats.json_lines import DECODER, UNDECODABLE, malformed_json
from cohlab.platform.corpus.reading.formats.prose import mostly_documents
from cohlab.platform.corpus.reading.inputs.files import File, open_content
from cohlab.platform.corpus.reading.inputs.lines import open_text
from cohlab.platform.corpus.reading.parts import Part

MAX_DEPTH = 8  # of the objects around the records
_SPACE = re.compile(r"\s*")
_RECORD_LISTS = ("data", "records", "items", "results", "rows", "entries", "documents", "papers", "articles")
_OBJECTS_TRIED = 100
_MOST_NOTED_COLUMNS = 1000
_TOO_LARGE = object()  # stands for a value that does not fit in the window


class JsonRow(NamedTuple):
    """A value that is taken for a record."""

    where: str
    value: Any
    key: str | None = None  # under which its parent object holds it


def read_json_document(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each row of the document."""
    for number, row in enumerate(json_rows(part.file, text_field), 1):
        if isinstance(row, Fault):
            yield row
        else:
            yield make_record(row.value, text_field, row.where, row.key or part.default_id(number), part.further)


def json_rows(file: File, text_field: str | None) -> Iterator[JsonRow | Fault]:
    """Yield the rows, which are found by their text column. A document that has none is a fault."""
    with open_content(file) as stream, open_text(stream, file) as text:
        window = _Window(text, file)
        while opener := window.peek():  # jq prints one document after another
            finder = _RowFinder(window, text_field)
            start = window.where
            has_rows = False
            for row in finder.rows():
                has_rows = True
                yield row
            if not has_rows and opener != "[":
                yield no_text(finder.seen_columns, text_field, start)


def member_rows(file: File, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each element, with its place, of the array called `name` in the outermost object."""
    with open_content(file) as stream, open_text(stream, file) as text:
        window = _Window(text, file)
        while window.peek() == "{":
            for _ in window.members("}"):
                key = window.take()
                window.expect(":")
                for where, value in _elements_or_value(window):
                    if key == name:
                        yield where, value
        if window.peek():
            window.expect("{")


class _Window:
    """A position in the text, with at least a record's limit of text ahead of it."""

    def __init__(self, text: TextIO, file: File) -> None:
        self.text = text
        self.file = file
        self.buffer = ""
        self.position = 0  # in the buffer
        self.line = 1
        self.has_read_all = False

    @property
    def where(self) -> str:
        """The file and the current line, for messages."""
        return self.file.at(self.line)

    def advance(self, position: int) -> None:
        """Move forward to `position`, and read more text if little is left."""
        self.line += self.buffer.count("\n", self.position, position)
        self.position = position
        if not self.has_read_all and len(self.buffer) - position <= MAX_RECORD_BYTES:
            more = self.text.read(2 * MAX_RECORD_BYTES)
            self.buffer = self.buffer[position:] + more
            self.position = 0
            self.has_read_all = len(more) < 2 * MAX_RECORD_BYTES

    def peek(self) -> str:
        """Move past blank space, and return the next character. At the end, return the empty string."""
        self.advance(self.position)
        while (space := _SPACE.match(self.buffer, self.position)) and space.end() > self.position:
            self.advance(space.end())
        return self.buffer[self.position : self.position + 1]

    def expect(self, allowed: str) -> str:
        """Take the next character and return it. Raise unless it is one of those `allowed`."""
        character = self.peek()
        if not character or character not in allowed:
            instead = f"found {character!r}" if character else "the file is cut off"
            raise Fault("malformed JSON", self.where, f"Expected {' or '.join(allowed)}, but {instead}.").error()
        self.advance(self.position + 1)
        return character

    def peek_value(self) -> tuple[Any, int]:
        """Return the value that starts here and where it ends, without moving past it."""
        self.peek()
        try:
            return DECODER.raw_decode(self.buffer, self.position)
        except json.JSONDecodeError as error:
            is_in_string = error.msg.startswith("Unterminated")
            ran_out = is_in_string or error.pos > len(self.buffer) - 10
            if ran_out and not self.has_read_all:
                return _TOO_LARGE, self.position
            where = self.file.at(self.line + self.buffer.count("\n", self.position, error.pos))
            is_cut_off = is_in_string or not self.buffer[error.pos :].strip()
            detail = "The file is cut off." if is_cut_off else f"{error.msg.removesuffix(' at')}."
            raise Fault("malformed JSON", where, detail).error() from None
        except UNDECODABLE as error:
            raise malformed_json(error, self.where).error() from None

    def take(self) -> Any:
        """Return the value that starts here, and move past it."""
        value, end = self.peek_value()
        if value is _TOO_LARGE:
            raise too_large(self.where).error()
        self.advance(end)
        return value

    def members(self, closer: str) -> Iterator[None]:
        """Enter an array or object, and stop before each member for the caller to take it."""
        self.advance(self.position + 1)
        while self.peek() != closer:
            yield
            if self.expect("," + closer) == closer:
                return
        self.expect(closer)


def _elements_or_value(window: _Window) -> Iterator[tuple[str, Any]]:
    """Take each element of the array that starts here, with its place; or the one value, if it is no array."""
    if window.peek() == "[":
        for _ in window.members("]"):
            yield window.where, window.take()
    else:
        yield window.where, window.take()


class _RowFinder:
    """A walk through one JSON document in search of its rows."""

    def __init__(self, window: _Window, text_field: str | None) -> None:
        self.window = window
        self.text_field = text_field
        self.seen_columns: list[str] = []  # for the message, should none of them be the text
        self.header: list[str] | None = None  # when the rows are arrays, as in pandas' "split" layout

    def rows(self, key: str | None = None, depth: int = 0) -> Iterator[JsonRow]:
        """Yield the rows in the value that starts here, which its parent holds under `key`."""
        window = self.window
        opener = window.peek()
        value, _ = window.peek_value()
        is_strings = isinstance(value, list) and bool(value) and all(isinstance(member, str) for member in value)
        is_lone_text = depth == 0 and (opener == '"' or (is_strings and not mostly_documents(value)))
        if self._is_record(value) or is_lone_text:
            yield JsonRow(window.where, window.take(), key)
        elif is_strings and key == "columns":
            self.header = window.take()
        elif opener == "[":
            yield from self._array_rows(holds_records=depth == 0 or normalized_name(key or "") in _RECORD_LISTS)
        elif opener == "{" and depth < MAX_DEPTH:
            for _ in window.members("}"):
                member_key = str(window.take())
                window.expect(":")
                if depth == 0:
                    self._note_columns([member_key])
                yield from self.rows(member_key, depth + 1)
        else:
            window.take()

    def _is_record(self, value: Any) -> bool:
        """Tell whether a value has a text column, and is not a wrapper around a list of records."""
        if not has_text_column(value, self.text_field):
            return False
        record_lists = [member for key, member in value.items() if normalized_name(key) in _RECORD_LISTS]
        return not any(
            isinstance(member, list) and member and has_text_column(member[0], self.text_field)
            for member in record_lists
        )

    def _array_rows(self, *, holds_records: bool) -> Iterator[JsonRow]:
        """Yield an array's rows. One that may hold something else, such as authors, is judged by its first objects."""
        undecided: list[JsonRow] = []  # the objects so far, while none has a text column
        for index, (where, value) in enumerate(_elements_or_value(self.window)):
            if self.header and isinstance(value, list):
                value = dict(zip(self.header, value, strict=False))
            only_objects_so_far = index == len(undecided) and isinstance(value, dict)
            if not holds_records and only_objects_so_far and index < _OBJECTS_TRIED:
                if index == 0:
                    self._note_columns(value)
                holds_records = has_text_column(value, self.text_field)
                if holds_records:
                    yield from undecided
                else:
                    undecided.append(JsonRow(where, dict.fromkeys(value)))  # its names are enough for its fault
            if holds_records:
                yield JsonRow(where, value)

    def _note_columns(self, names: Iterable[str]) -> None:
        self.seen_columns += islice(names, max(0, _MOST_NOTED_COLUMNS - len(self.seen_columns)))
