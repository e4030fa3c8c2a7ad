"""What a page of a server's reply says of the others, and the warning for saved pages that are not all there."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.formats.registry import read_items
from cohlab.platform.corpus.reading.formats.xml_elements import read_elements_from, root_name, text_of
from cohlab.platform.corpus.reading.inputs.files import File, cached_result, open_content
from cohlab.platform.corpus.reading.parts import Format, Part

MAX_PAGE_BYTES = 128 * 2**20  # a larger file is not one reply
ATOM = "arXiv API"
OAI = "OAI-PMH"

_SERVICES = {"feed": ATOM, "OAI-PMH": OAI, "ListRecords": OAI}  # by the root of a page
_RECORDS = ("entry", "record")
_ABOUT_THE_PAGE = ("totalResults", "startIndex", "title", "link", "resumptionToken", "error")
_JSON_TOTALS = {
    "Crossref": re.compile(r'"total-results"\s*:\s*(\d{1,15})'),
    "OpenAlex": re.compile(r'"meta"\s*:\s*\{\s*"count"\s*:\s*(\d{1,15})'),
}
_ASK_AGAIN = "Give the query's URL as data= to fetch every page."
_SAVE_ALL = "Save every page into one folder."


class Page(NamedTuple):
    """One page of a server's reply to a query."""

    service: str
    records: int
    total: int | None  # of all pages
    start: int | None = None
    token: str | None = None  # which asks for the next page; empty on the last
    query: str = ""
    content: str = ""  # a hash of its records
    error: str | None = None  # OAI-PMH's code
    whole: bool = True  # whether it ends where it should
    name: str = ""


def xml_page(body: bytes) -> Page | None:
    """Describe a reply of the arXiv API or of OAI-PMH. Return None if `body` is neither."""
    service = _service(io.BytesIO(body))
    if service is None:
        return None
    return _parse_page(service, io.BytesIO(body), File("the reply", "", len(body), 0))


def saved_page(part: Part, head: str, text_field: str | None) -> Page | None:
    """Describe a file that holds one page of a server's reply. Return None if it holds anything else."""
    if part.file.size > MAX_PAGE_BYTES:
        return None
    if part.reader is Format.XML:
        values = cached_result("page", part.file, lambda: _saved_xml_page(part.file))
    elif part.reader in (Format.JSON, Format.CROSSREF):
        values = cached_result("page", part.file, lambda: _saved_json_page(part, head, text_field))
    else:
        return None
    return Page(*values)._replace(name=part.file.name) if values else None  # the cache gives a plain list


def missing_page_warnings(pages: list[Page]) -> Iterator[str]:
    """Yield a warning for each query of which the server has more records than `pages` hold."""
    pages_by_query = defaultdict(list)
    for page in pages:
        pages_by_query[page.service, page.query].append(page)
    for (service, _), saved in pages_by_query.items():
        records = sum(page.records for page in saved)
        total = min((page.total for page in saved if page.total), default=0)  # it may grow between pages
        if records < total:
            amount = f"{records:,} of {total:,} records"
        elif not total and all(page.token for page in saved):
            amount = f"{records:,} records, and a resumption token for more"
        else:
            continue
        others = f" and {len(saved) - 1:,} more" if len(saved) > 1 else ""
        remedy = _ASK_AGAIN if service in (ATOM, OAI) else _SAVE_ALL
        yield f"Only part of a reply from {service} is in {saved[0].name}{others}: {amount}. {remedy}"


def _saved_xml_page(file: File) -> Page | None:
    with open_content(file) as stream:
        service = _service(stream)
    if service is None:
        return None
    with open_content(file) as stream:
        return _parse_page(service, stream, file)


def _saved_json_page(part: Part, head: str, text_field: str | None) -> Page | None:
    for service, pattern in _JSON_TOTALS.items():
        if total := pattern.search(head[:4096]):
            return Page(service, sum(1 for _ in read_items(part, text_field)), int(total[1]))
    return None


def _service(stream: BinaryIO) -> str | None:
    return _SERVICES.get(root_name(stream) or "")


def _parse_page(service: str, stream: BinaryIO, file: File) -> Page | None:
    records = 0
    content = sha256()
    error = None
    whole = True
    metadata: dict[str, list[Element]] = defaultdict(list)  # by tag
    try:
        for _, element in read_elements_from(stream, file, _RECORDS + _ABOUT_THE_PAGE):
            if element.tag not in _RECORDS:
                metadata[element.tag].append(element)
                continue
            records += 1
            content.update(text_of(element).encode() + b"\0")
            if "arxiv.org/api/errors" in text_of(element.find("id")):
                error = "error"
    except UserError:  # if the page is kept, its reader says what is wrong and where
        whole = False
    page = Page(service, records, None, content=content.hexdigest(), error=error, whole=whole)
    if service == OAI:
        return _with_oai_metadata(page, metadata)
    return _with_atom_metadata(page, metadata) if whole else page


def _with_atom_metadata(page: Page, metadata: dict[str, list[Element]]) -> Page | None:
    """Fill in a page's total, start and query. Return None for a feed that is no reply to a query."""
    total = _first_number(metadata["totalResults"])
    if total is None:
        return None
    links = [link.get("href", "") for link in metadata["link"]]
    titles = [text_of(title) for title in metadata["title"]]
    query = re.search(r"search_query=([^&]*)", "&".join(links + titles))  # the server repeats it in either
    return page._replace(total=total, start=_first_number(metadata["startIndex"]), query=query[1] if query else "")


def _with_oai_metadata(page: Page, metadata: dict[str, list[Element]]) -> Page:
    """Fill in a page's total, resumption token and error code."""
    if tokens := metadata["resumptionToken"]:  # several, if pages were joined
        page = page._replace(total=_number(tokens[0].get("completeListSize", "")), token=text_of(tokens[-1]))
    if metadata["error"]:
        page = page._replace(error=metadata["error"][0].get("code"))
    return page


def _first_number(candidates: list[Element]) -> int | None:
    return _number(text_of(candidates[0])) if candidates else None


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,15}", text.strip()) else None
