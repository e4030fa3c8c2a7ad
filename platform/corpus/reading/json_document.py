"""One JSON document of any size: an array of records, perhaps inside objects, or a single record.

The standard decoder reads each record from a sliding window. That keeps memory bounded, gives each
record its line, and accepts the NaN that pandas leaves in files.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.fields import holds_text, make_record, no_text, plain
from cohlab.platform.corpus.reading.files import File, open_content
from cohlab.platform.corpus.reading.json_lines import DECODER, UNDECODABLE, malformed
from cohlab.platform.corpus.reading.lines import decoded
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.reading.plain import mostly_documents

MAX_DEPTH = 8  # of the objects around the records
_SPACE = re.compile(r"\s*")
_RECORD_LISTS = ("data", "records", "items", "results", "rows", "entries", "documents", "papers", "articles")
_OBJECTS_TRIED = 100
_MOST_NOTED = 1000
_TOO_LARGE = object()

Found = tuple[str, Any, str | None]  # where, the row, and the key that it is filed under


class _Window:
    """A place in the text, with at least a record's limit of text ahead of it."""

    def __init__(self, text: TextIO, file: File) -> None:
        self.text, self.file = text, file
        self.buffer, self.at, self.line, self.ended = "", 0, 1, False

    @property
    def where(self) -> str:
        return self.file.at(self.line)

    def advance(self, to: int) -> None:
        self.line += self.buffer.count("\n", self.at, to)
        self.at = to
        if not self.ended and len(self.buffer) - to <= MAX_RECORD_BYTES:
            more = self.text.read(2 * MAX_RECORD_BYTES)
            self.buffer, self.at = self.buffer[to:] + more, 0
            self.ended = len(more) < 2 * MAX_RECORD_BYTES

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        self.advance(self.at)
        while (space := _SPACE.match(self.buffer, self.at)) and space.end() > self.at:
            self.advance(space.end())
        return self.buffer[self.at : self.at + 1]

    def expect(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            found = f"found {mark!r}" if mark else "the file is cut off"
            raise Fault("malformed JSON", self.where, f"Expected {' or '.join(marks)}, but {found}.").error()
        self.advance(self.at + 1)
        return mark

    def look(self) -> tuple[Any, int]:
        """The value that starts here and where it ends, without moving past it."""
        self.peek()
        try:
            return DECODER.raw_decode(self.buffer, self.at)
        except json.JSONDecodeError as error:
            ran_out = error.msg.startswith("Unterminated") or error.pos > len(self.buffer) - 10
            if ran_out and not self.ended:
                return _TOO_LARGE, self.at
            where = self.file.at(self.line + self.buffer.count("\n", self.at, error.pos))
            cut_off = error.msg.startswith("Unterminated") or not self.buffer[error.pos :].strip()
            detail = "The file is cut off." if cut_off else f"{error.msg.removesuffix(' at')}."
            raise Fault("malformed JSON", where, detail).error() from None
        except UNDECODABLE as error:
            raise malformed(error, self.where).error() from None

    def take(self) -> Any:
        value, end = self.look()
        if value is _TOO_LARGE:
            raise too_large(self.where).error()
        self.advance(end)
        return value

    def members(self, closer: str) -> Iterator[None]:
        """Enter an array or object, and stop before each member for the caller to take it."""
        self.advance(self.at + 1)
        while self.peek() != closer:
            yield
            if self.expect("," + closer) == closer:
                return
        self.expect(closer)


class _Finder:
    def __init__(self, window: _Window, text_field: str | None) -> None:
        self.window, self.text_field = window, text_field
        self.columns: list[str] = []  # for the message, should none of them be the text
        self.header: list[str] | None = None  # when the rows are arrays, as in pandas' "split" layout

    def _is_record(self, value: Any) -> bool:
        return holds_text(value, self.text_field) and not any(
            isinstance(inner, list) and inner and holds_text(inner[0], self.text_field)
            for key, inner in value.items()
            if plain(key) in _RECORD_LISTS
        )

    def rows(self, key: str | None = None, depth: int = 0) -> Iterator[Found]:
        window = self.window
        mark = window.peek()
        value, _ = window.look()
        strings = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
        if self._is_record(value) or (depth == 0 and (mark == '"' or (strings and not mostly_documents(value)))):
            yield window.where, window.take(), key
        elif strings and key == "columns":
            self.header = window.take()
        elif mark == "[":
            yield from self._array(depth == 0 or plain(key or "") in _RECORD_LISTS)
        elif mark == "{" and depth < MAX_DEPTH:
            for _ in window.members("}"):
                inner = str(window.take())
                window.expect(":")
                self._note([inner] if depth == 0 else [])
                yield from self.rows(inner, depth + 1)
        else:
            window.take()

    def _array(self, of_records: bool) -> Iterator[Found]:
        """An array that may be something else, such as authors, is told by its first objects."""
        unsure: list[Found] = []
        for index, _ in enumerate(self.window.members("]")):
            where, row = self.window.where, self.window.take()
            if self.header and isinstance(row, list):
                row = dict(zip(self.header, row, strict=False))
            if not of_records and index == len(unsure) < _OBJECTS_TRIED and isinstance(row, dict):
                self._note(row if index == 0 else ())
                if of_records := holds_text(row, self.text_field):
                    yield from unsure
                else:
                    unsure.append((where, dict.fromkeys(row), None))
            if of_records:
                yield where, row, None

    def _note(self, names: Iterable[str]) -> None:
        self.columns += islice(names, max(0, _MOST_NOTED - len(self.columns)))


def json_rows(file: File, text_field: str | None) -> Iterator[Found | Fault]:
    """The rows, found by their text column. A document that has none is a fault."""
    with open_content(file) as stream, decoded(stream, file) as text:
        window = _Window(text, file)
        while mark := window.peek():  # jq prints one document after another
            finder, start, found = _Finder(window, text_field), window.where, None
            for found in finder.rows():
                yield found
            if found is None and mark != "[":
                yield no_text(finder.columns, text_field, start)


def member_rows(file: File, name: str) -> Iterator[tuple[str, Any]]:
    """Each element, with its place, of the array called `name` in the outermost object."""
    with open_content(file) as stream, decoded(stream, file) as text:
        window = _Window(text, file)
        while window.peek() == "{":
            for _ in window.members("}"):
                key = window.take()
                window.expect(":")
                for _ in window.members("]") if window.peek() == "[" else [None]:
                    where, row = window.where, window.take()
                    if key == name:
                        yield where, row
        if window.peek():
            window.expect("{")


def read_json_document(part: Part, text_field: str | None) -> Iterator[Item]:
    for number, found in enumerate(json_rows(part.file, text_field), 1):
        if isinstance(found, Fault):
            yield found
        else:
            where, row, key = found
            yield make_record(row, text_field, where, key or part.default_id(number), part.further)
