"""What a page of a server's reply says of the others, and the warning for saved pages that are not all there."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.files import File, open_content, remembered
from cohlab.platform.corpus.reading.formats import items
from cohlab.platform.corpus.reading.parts import Format, Part
from cohlab.platform.corpus.reading.xml_elements import elements_in, root_name, text_of

MAX_PAGE_BYTES = 128 * 2**20  # a larger file is not one reply
ATOM, OAI = "arXiv API", "OAI-PMH"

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


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,15}", text.strip()) else None


def _with_counts_of_feed(page: Page, about: dict[str, list[Element]]) -> Page | None:
    if not about["totalResults"] or (total := _number(text_of(about["totalResults"][0]))) is None:
        return None  # a feed, but no reply to a query
    start = _number(text_of(about["startIndex"][0])) if about["startIndex"] else None
    echoes = [*(link.get("href", "") for link in about["link"]), *map(text_of, about["title"])]
    query = re.search(r"search_query=([^&]*)", "&".join(echoes))
    return page._replace(total=total, start=start, query=query[1] if query else "")


def _with_token(page: Page, about: dict[str, list[Element]]) -> Page:
    if tokens := about["resumptionToken"]:  # several, if pages were joined
        page = page._replace(total=_number(tokens[0].get("completeListSize", "")), token=text_of(tokens[-1]))
    return page._replace(error=about["error"][0].get("code")) if about["error"] else page


def _parsed_page(service: str, stream: BinaryIO, file: File) -> Page | None:
    records, content, error, whole = 0, sha256(), None, True
    about: dict[str, list[Element]] = defaultdict(list)
    try:
        for _, element in elements_in(stream, file, _RECORDS + _ABOUT_THE_PAGE):
            if element.tag not in _RECORDS:
                about[element.tag].append(element)
                continue
            records += 1
            content.update(text_of(element).encode() + b"\0")
            if "arxiv.org/api/errors" in text_of(element.find("id")):
                error = "error"
    except UserError:  # if the page is kept, its reader says what is wrong and where
        whole = False
    page = Page(service, records, None, content=content.hexdigest(), error=error, whole=whole)
    if service == OAI:
        return _with_token(page, about)
    return _with_counts_of_feed(page, about) if whole else page


def xml_page(body: bytes) -> Page | None:
    """Describe a reply of the arXiv API or of OAI-PMH. Return None if `body` is neither."""
    service = _SERVICES.get(root_name(io.BytesIO(body)) or "")
    return _parsed_page(service, io.BytesIO(body), File("the reply", "", len(body), 0)) if service else None


def saved_page(part: Part, head: str, text_field: str | None) -> Page | None:
    """Describe a file that holds one page of a server's reply. Return None if it holds anything else."""

    def of_xml() -> Page | None:
        with open_content(part.file) as stream:
            service = _SERVICES.get(root_name(stream) or "")
        with open_content(part.file) as stream:
            return _parsed_page(service, stream, part.file) if service else None

    def of_json() -> Page | None:
        for service, pattern in _JSON_TOTALS.items():
            if total := pattern.search(head[:4096]):
                return Page(service, sum(1 for _ in items(part, text_field)), int(total[1]))
        return None

    if part.file.size > MAX_PAGE_BYTES or part.reader not in (Format.XML, Format.JSON, Format.CROSSREF):
        return None
    found = remembered("page", part.file, of_xml if part.reader is Format.XML else of_json)
    return Page(*found)._replace(name=part.file.name) if found else None


def missing_pages(pages: list[Page]) -> Iterator[str]:
    """A warning for each query of which the server has more than `pages` hold."""
    queries = defaultdict(list)
    for page in pages:
        queries[page.service, page.query].append(page)
    for (service, _), found in queries.items():
        held = sum(page.records for page in found)
        total = min((page.total for page in found if page.total), default=0)  # it may grow between pages
        open_ended = any(page.token for page in found) and all(page.token for page in found)
        if held < total or (open_ended and not total):
            others = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
            yield (
                f"Only part of a reply from {service} is in {found[0].name}{others}: {held:,} "
                f"{f'of {total:,} records' if total else 'records, and a resumption token for more'}. "
                f"{_ASK_AGAIN if service in (ATOM, OAI) else _SAVE_ALL}"
            )
