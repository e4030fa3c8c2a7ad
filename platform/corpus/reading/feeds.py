"""arXiv's XML: Atom replies of its API, and OAI-PMH harvests. Entities are refused, never expanded."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import MAX_RECORD_BYTES, Fault, Item, too_large
from cohlab.platform.corpus.reading.fields import make_record, no_text, plain
from cohlab.platform.corpus.reading.files import File, open_content
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Skipped

CHUNK_BYTES = 2**16
_TEXT_ELEMENTS = ("abstract", "summary", "description", "content")  # in order of preference
_ID_PREFIX = re.compile(r"^(https?://(export\.)?arxiv\.org/abs/|oai:arXiv\.org:)")
_ANNOUNCEMENT = re.compile(r"^\s*arXiv:\S+ Announce Type: \S+\s+Abstract: ")  # in the daily Atom feeds


class _Collector:
    """A parser that builds a tree for each record and for nothing else."""

    def __init__(self) -> None:
        self.parser = DefusedXMLParser(target=self)
        self.finished: list[tuple[int, Element]] = []
        self.builder = TreeBuilder()
        self.depth, self.line, self.settled_bytes = 0, 1, 0
        self.root, self.records = "", 0

    def _settle(self) -> None:
        self.line = self.parser.parser.CurrentLineNumber
        self.settled_bytes = self.parser.parser.CurrentByteIndex

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        self.root = self.root or name
        if not self.depth:
            self._settle()
            self.builder = TreeBuilder()
        if self.depth or name in ("entry", "record", "error"):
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


def _elements(file: File) -> Iterator[tuple[int, Element]]:
    collector, fed = _Collector(), 0
    with open_content(file) as stream:
        try:
            while chunk := stream.read(CHUNK_BYTES):
                collector.parser.feed(chunk)
                yield from collector.finished
                collector.finished.clear()
                if (fed := fed + len(chunk)) - collector.settled_bytes > MAX_RECORD_BYTES:
                    raise too_large(file.at(collector.line)).error()
            collector.parser.close()
            yield from collector.finished
        except DefusedXmlException:
            raise UserError(f"{file.name} declares XML entities, which are never expanded. Remove them.") from None
        except ParseError as error:
            hint = "Check for a wrong encoding, and for an unescaped & or <." if chunk else "The file is cut off."
            cause = (ErrorString(error.code) or "").capitalize()
            raise Fault("malformed XML", file.at(error.position[0]), f"{cause}. {hint}").error() from None
        except UserError:
            raise
        except (LookupError, ValueError):
            raise UserError(f"{file.name} declares an encoding that cannot be read. Save it as UTF-8.") from None
    if collector.root not in ("feed", "OAI-PMH") and not collector.records:
        raise UserError(f"{file.name} is XML with the root <{collector.root}>. Only Atom and OAI-PMH are read.")


def _text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def _record(element: Element, text_field: str | None, where: str, default_id: str) -> Item:
    if element.find("header[@status='deleted']") is not None:
        return Skipped("deleted record", where)
    identifier = _text(element.find("id")) or _text(element.find("header/identifier"))
    if element.tag == "error" or "arxiv.org/api/errors" in identifier:
        message = _text(element.find("summary")) or _text(element) or element.get("code")
        raise UserError(f"{where}: this is the server's error reply, not records: {message}")
    fields = next(iter(element.iterfind("metadata/*")), element)
    by_name = {plain(each.tag): each for each in reversed(fields)}
    wanted = [plain(text_field)] if text_field else _TEXT_ELEMENTS
    text = next((by_name[name] for name in wanted if name in by_name), None)
    if text is None:
        return no_text(reversed(by_name), text_field, where)
    terms = [each.get("term") for name in ("primary_category", "category") for each in fields.iterfind(name)]
    sets = [_text(each) for each in element.iterfind("header/setSpec")]
    row = {
        "id": _ID_PREFIX.sub("", identifier),
        "text": _ANNOUNCEMENT.sub("", _text(text)),
        "categories": _text(fields.find("categories")) or terms or sets,
    }
    return make_record(row, None, where, default_id)


def read_feed(part: Part, text_field: str | None) -> Iterator[Item]:
    for number, (line, element) in enumerate(_elements(part.file), 1):
        yield _record(element, text_field, part.file.at(line), part.default_id(number))
