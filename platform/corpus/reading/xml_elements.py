"""The records of an XML file of any size, one tree at a time. Entities are refused, never expanded."""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString, errors

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, iterparse

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, too_large
from cohlab.platform.corpus.reading.files import File, open_content

CHUNK_BYTES = 2**16
_MAY_BE_EMPTY = ("feed", "OAI-PMH", "PubmedArticleSet")
_SECOND_ROOT = errors.codes[errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT]


class _Collector:
    """A parser of one document, which builds a tree for each record and for nothing else."""

    def __init__(self, names: tuple[str, ...], encoding: str | None, lines_before: int = 0) -> None:
        self.names, self.lines_before = names, lines_before
        self.parser = DefusedXMLParser(target=self, encoding=encoding)
        self.expat = self.parser.parser
        self.finished: list[tuple[int, Element]] = []
        self.builder = TreeBuilder()
        self.depth, self.line = 0, lines_before + 1
        self.root, self.records = "", 0
        self.settled_bytes, self.unsettled = 0, b""  # all that was fed: up to the last boundary of a record, and after
        self.kept_from = 0

    def _settle(self) -> None:
        self.line = self.lines_before + self.expat.CurrentLineNumber
        self.settled_bytes = self.expat.CurrentByteIndex

    def feed(self, chunk: bytes) -> None:
        """An empty chunk ends the document."""
        self.unsettled = self.unsettled[self.settled_bytes - self.kept_from :] + chunk
        self.kept_from = self.settled_bytes
        if chunk:
            self.parser.feed(chunk)
        else:
            self.parser.close()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        self.root = self.root or name
        if not self.depth:
            self._settle()
            self.builder = TreeBuilder()
        if self.depth or name in self.names:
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
                self.finished.append((self.line, element))
                self.records += 1
                self._settle()


def _parse(stream: BinaryIO, file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    collector, again = _Collector(names, file.encoding), b""
    while True:
        chunk, again = again or stream.read(CHUNK_BYTES), b""
        try:
            collector.feed(chunk)
        except ParseError as error:
            line = collector.lines_before + error.position[0]
            again = collector.unsettled[collector.expat.ErrorByteIndex - collector.kept_from :]
            if error.code != _SECOND_ROOT:
                hint = (
                    "Check for an unescaped & or <, and for a wrong encoding (data.encoding=)."
                    if chunk
                    else "It is cut off."
                )
                cause = (ErrorString(error.code) or "").capitalize()
                raise Fault("malformed XML", file.at(line), f"{cause}. {hint}").error() from None
        yield from collector.finished
        collector.finished.clear()
        if collector.kept_from + len(collector.unsettled) - collector.settled_bytes > MAX_RECORD_BYTES:
            raise too_large(file.at(collector.line)).error()
        if (again or not chunk) and collector.root not in _MAY_BE_EMPTY and not collector.records:
            raise UserError(
                f"{file.name} is XML with the root <{collector.root}>. Only Atom, OAI-PMH and PubMed XML are read."
            )
        if again:  # harvesters write one record, or one page, after another with nothing around them
            collector = _Collector(names, file.encoding, line - 1)
        elif not chunk:
            return


def elements(file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    """Yield each outermost element that has one of `names`, with its line. Tags lose their namespace."""
    with open_content(file) as stream:
        yield from elements_in(stream, file, names)


def elements_in(stream: BinaryIO, file: File, names: tuple[str, ...]) -> Iterator[tuple[int, Element]]:
    """Do as `elements` does, for the content of `file` in an open stream."""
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
    return "" if element is None else "".join(element.itertext()).strip()
