"""arXiv's XML: Atom replies of its API, and OAI-PMH harvests."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import Item
from cohlab.platform.corpus.reading.fields import make_record, no_text, plain
from cohlab.platform.corpus.reading.parts import Part
from cohlab.platform.corpus.reading.xml_elements import elements, text_of
from cohlab.platform.corpus.records import Skipped

_TEXT_ELEMENTS = ("abstract", "summary", "description", "content")  # in order of preference
_ID_PREFIX = re.compile(r"^(https?://(export\.)?arxiv\.org/abs/|oai:arXiv\.org:)")
_ANNOUNCEMENT = re.compile(r"^\s*arXiv:\S+ Announce Type: \S+\s+Abstract: ")  # in the daily Atom feeds


def _holder(record: Element, wanted: Sequence[str]) -> Element:
    """The element around the fields. In OAI-PMH that is the one inside <metadata>, which harvesters may leave out."""
    holders = [*record.findall("metadata/*")[:1], *record.iterfind("metadata"), *record.iterfind("metadata/*/*")]
    with_text = (each for each in holders if any(plain(child.tag) in wanted for child in each))
    return next(with_text, next(filter(len, holders), record))


def _record(element: Element, text_field: str | None, where: str, default_id: str) -> Item:
    if element.find("header[@status='deleted']") is not None:
        return Skipped("deleted record", where)
    identifier = text_of(element.find("id")) or text_of(element.find("header/identifier"))
    if element.tag == "error" or "arxiv.org/api/errors" in identifier:
        message = text_of(element.find("summary")) or text_of(element) or element.get("code")
        raise UserError(f"{where}: this is the server's error reply, not records: {message}")
    wanted = [plain(text_field)] if text_field else _TEXT_ELEMENTS
    fields = _holder(element, wanted)
    by_name = {plain(each.tag): each for each in reversed(fields)}
    text = next((by_name[name] for name in wanted if name in by_name), None)
    if text is None:
        return no_text(reversed(by_name), text_field, where)
    terms = [each.get("term") for name in ("primary_category", "category") for each in fields.iterfind(name)]
    sets = [text_of(each) for each in element.iterfind("header/setSpec")]
    row = {
        "id": _ID_PREFIX.sub("", identifier),
        "text": _ANNOUNCEMENT.sub("", text_of(text)),
        "categories": text_of(fields.find("categories")) or terms or sets,
    }
    return make_record(row, None, where, default_id)


def read_feed(part: Part, text_field: str | None) -> Iterator[Item]:
    for number, (line, element) in enumerate(elements(part.file, ("entry", "record", "error")), 1):
        yield _record(element, text_field, part.file.at(line), part.default_id(number))
