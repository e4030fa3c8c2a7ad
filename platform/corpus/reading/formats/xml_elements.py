"""Parse the records of an XML file of any size, one tree at a time. Entities are refused, never expanded."""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString, errors

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, iterparse

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, too_large
from cohlab.platform.corpus.reading.inputs.files import File, open_content

_CHUNK_BYTES = 2**16
_MAY_BE_EMPTY = ("feed", "OAI-PMH", "PubmedArticleSet")
_SECOND_ROOT = errors.codes[errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT]


def read_elements(file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    """Yield each outermost element that has one of `names`, with its line. Tags lose their namespace."""
    with open_content(file) as stream:
        yield from read_elements_from(stream, file, names)


def read_elements_from(stream: BinaryIO, file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    """Do as `read_elements` does, for the content of `file` in an open stream."""
    try:
        yield from _parse(stream, file, names)
    except DefusedXmlException:
        raise UserError(f"{file.name} declares XML entities, which are never expanded. Remove them.") from None
    except UserError:
        raise
    except (LookupError, ValueError):
        raise UserError(f"{file.name} declares an encoding that cannot be read. Save it as UTF-8.") from None


def root_name(stream: BinaryIO) -> str | None:
    """Return the name of the outermost element without its namespace, or None if the stream is not readable XML."""
    try:
        _, root = next(iterparse(stream, events=("start",)))
    except (ParseError, LookupError, ValueError):
        return None
    return str(root.tag).rpartition("}")[2]


def text_of(element: Element | None) -> str:
    """Return all the text inside an element, stripped. A missing element has none."""
    return "" if element is None else "".join(element.itertext()).strip()


class _RecordParser:
    """A parser of one XML document, which builds a tree for each record and for nothing else.

    It keeps the bytes since the last boundary (the start of a record or of an element outside records, or the end of a
    record). They show when a record is too large, and hold the start of a second document if one follows.
    """

    def __init__(self, record_names: tuple[str, ...], encoding: str | None, lines_before: int = 0) -> None:
        self.record_names = record_names
        self.lines_before = lines_before
        self.parser = DefusedXMLParser(target=self, encoding=encoding)
        self.expat = self.parser.parser
        self.builder = TreeBuilder()
        self.root_name = ""
        self.depth = 0  # inside the current record
        self.finished: list[tuple[int, Element]] = []  # records not yet taken, with their lines
        self.record_count = 0
        self.boundary_line = lines_before + 1
        self.boundary_offset = 0
        self.kept = b""
        self.kept_offset = 0  # of the first kept byte in the document

    @property
    def bytes_since_boundary(self) -> int:
        """The size so far of the record that is being parsed."""
        return self.kept_offset + len(self.kept) - self.boundary_offset

    def bytes_from_error(self) -> bytes:
        """Return what was fed from the place of the parser's error on."""
        return self.kept[self.expat.ErrorByteIndex - self.kept_offset :]

    def feed(self, chunk: bytes) -> None:
        """Parse the next bytes. An empty chunk ends the document."""
        self.kept = self.kept[self.boundary_offset - self.kept_offset :] + chunk
        self.kept_offset = self.boundary_offset
        if chunk:
            self.parser.feed(chunk)
        else:
            self.parser.close()

    # The parser calls `start`, `data` and `end`.

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        self.root_name = self.root_name or name
        if not self.depth:
            self._note_boundary()
            self.builder = TreeBuilder()
        if self.depth or name in self.record_names:
            self.depth += 1
            self.builder.start(name, attributes)

    def data(self, text: str) -> None:
        if self.depth:
            self.builder.data(text)

    def end(self, tag: str) -> None:
        if self.depth:
            self.depth -= 1
            element = self.builder.end(tag.rpartition("}")[2])
            if not self.depth:
                self.finished.append((self.boundary_line, element))
                self.record_count += 1
                self._note_boundary()

    def _note_boundary(self) -> None:
        self.boundary_line = self.lines_before + self.expat.CurrentLineNumber
        self.boundary_offset = self.expat.CurrentByteIndex


def _parse(stream: BinaryIO, file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    """Yield the records of each document in a stream. Harvesters write one after another, with nothing around them."""
    parser = _RecordParser(names, file.encoding)
    next_document = b""  # its first bytes, once the parser has met them
    while True:
        chunk = next_document or stream.read(_CHUNK_BYTES)
        next_document = b""
        try:
            parser.feed(chunk)
        except ParseError as error:
            line = parser.lines_before + error.position[0]
            if error.code != _SECOND_ROOT:
                raise _malformed_xml(error, file.at(line), at_end=not chunk) from None
            next_document = parser.bytes_from_error()
        yield from parser.finished
        parser.finished.clear()
        if parser.bytes_since_boundary > MAX_RECORD_BYTES:
            raise too_large(file.at(parser.boundary_line)).error()
        document_ended = bool(next_document) or not chunk
        if document_ended and not parser.record_count and parser.root_name not in _MAY_BE_EMPTY:
            raise UserError(
                f"{file.name} is XML with the root <{parser.root_name}>. Only Atom, OAI-PMH and PubMed XML are read."
            )
        if next_document:
            parser = _RecordParser(names, file.encoding, lines_before=line - 1)
        elif not chunk:
            return


def _malformed_xml(error: ParseError, where: str, *, at_end: bool) -> UserError:
    cause = (ErrorString(error.code) or "").capitalize()
    hint = "It is cut off." if at_end else "Check for an unescaped & or <, and for a wrong encoding (data.encoding=)."
    return Fault("malformed XML", where, f"{cause}. {hint}").error()
