"""Read arXiv's XML: Atom replies of its API, and OAI-PMH harvests."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import make_record, no_text, normalized_name
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.formats.xml_elements import read_elements, text_of
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.records import Skipped

_TEXT_ELEMENTS = ("abstract", "summary", "description", "content")  # in order of preference
_ID_PREFIX = re.compile(r"^(https?://(export\.)?arxiv\.org/abs/|oai:arXiv\.org:)")
_ANNOUNCEMENT = re.compile(r"^\s*arXiv:\S+ Announce Type: \S+\s+Abstract: ")  # in the daily Atom feeds


def read_feed(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each Atom entry or OAI-PMH record."""
    for number, (line, element) in enumerate(read_elements(part.file, ("entry", "record", "error")), 1):
        yield _record(element, text_field, part.file.at(line), part.default_id(number))


def _record(element: Element, text_field: str | None, where: str, default_id: str) -> Item:
    if element.find("header[@status='deleted']") is not None:
        return Skipped("deleted record", where)
    identifier = text_of(element.find("id")) or text_of(element.find("header/identifier"))
    if element.tag == "error" or "arxiv.org/api/errors" in identifier:
        message = text_of(element.find("summary")) or text_of(element) or element.get("code")
        raise UserError(f"{where}: this is the server's error reply, not records: {message}")
    text_names = [normalized_name(text_field)] if text_field else _TEXT_ELEMENTS
    fields = _fields_element(element, text_names)
    fields_by_name = {normalized_name(child.tag): child for child in reversed(fields)}  # the first of each name wins
    text = next((fields_by_name[name] for name in text_names if name in fields_by_name), None)
    if text is None:
        return no_text(reversed(fields_by_name), text_field, where)
    terms = [category.get("term") for category in fields.findall("primary_category") + fields.findall("category")]
    sets = [text_of(set_spec) for set_spec in element.iterfind("header/setSpec")]
    row = {
        "id": _ID_PREFIX.sub("", identifier),
        "text": _ANNOUNCEMENT.sub("", text_of(text)),
        "categories": text_of(fields.find("categories")) or terms or sets,
    }
    return make_record(row, None, where, default_id)


def _fields_element(record: Element, text_names: Sequence[str]) -> Element:
    """Return the element around a record's fields. In OAI-PMH it is inside <metadata>, unless a harvester cut it."""
    candidates = [*record.findall("metadata/*")[:1], *record.iterfind("metadata"), *record.iterfind("metadata/*/*")]
    for candidate in candidates:
        if any(normalized_name(child.tag) in text_names for child in candidate):
            return candidate
    return next((candidate for candidate in candidates if len(candidate)), record)
