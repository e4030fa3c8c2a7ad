"""What a page of a server's reply says of the others, and the warning for saved pages that are not all there."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from cohlab.platform.corpus.reading.files import open_content, remembered
from cohlab.platform.corpus.reading.formats import items
from cohlab.platform.corpus.reading.parts import Format, Part

MAX_PAGE_BYTES = 128 * 2**20  # a larger file is not one reply
ATOM, OAI = "arXiv API", "OAI-PMH"

# Pages are only counted here, which patterns do many times faster than the parser that reads their records.
_PREFIX = rb"<(?:\w+:)?"
_ROOT = re.compile(_PREFIX + rb"(feed|OAI-PMH|ListRecords)[\s>]")
_TOKEN = re.compile(_PREFIX + rb"resumptionToken\b([^>]*?)(?:/>|>(?:\s*<!\[CDATA\[(.*?)\]\]>|([^<]*)))")
_JSON_TOTALS = {
    "Crossref": re.compile(rb'"total-results"\s*:\s*(\d{1,15})'),
    "OpenAlex": re.compile(rb'"meta"\s*:\s*\{\s*"count"\s*:\s*(\d{1,15})'),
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


def _found(pattern: bytes, body: bytes) -> str | None:
    match = re.search(pattern, body)
    return html.unescape(match[1].decode(errors="replace")) if match else None


def _number(pattern: bytes, body: bytes) -> int | None:
    digits = _found(pattern + rb"\s*(\d{1,15})", body)
    return int(digits) if digits else None


def _hash(body: bytes, element: bytes) -> str:
    first = re.search(_PREFIX + element + rb"[\s>]", body)
    return sha256(body[first.start() : body.rfind(element + b">")] if first else b"").hexdigest()


def xml_page(body: bytes) -> Page | None:
    """None, unless `body` is a page of the arXiv API or of OAI-PMH."""
    head = body[: 2**16]
    if not (root := _ROOT.search(head)):
        return None
    whole = root[1] + b">" in body[-1024:]
    if root[1] == b"feed":
        if (total := _number(rb"totalResults\b[^>]*>", head)) is None:
            return None
        start, records = _number(rb"startIndex\b[^>]*>", head), len(re.findall(_PREFIX + rb"entry[\s>]", body))
        query = _found(rb"search_query=([^&<]*)", head) or ""
        error = "error" if b"arxiv.org/api/errors" in head else None
        return Page(ATOM, records, total, start, None, query, _hash(body, b"entry"), error, whole)
    token, total = None, None
    if tokens := _TOKEN.findall(body):  # several, if pages were joined
        _, verbatim, escaped = tokens[-1]
        token = (verbatim.decode(errors="replace") or html.unescape(escaped.decode(errors="replace"))).strip()
        total = _number(rb"""completeListSize=["']""", tokens[0][0])
    records = len(re.findall(_PREFIX + rb"header[\s>]", body))
    error = _found(_PREFIX + rb"""error\s[^>]*?code=["'](\w+)""", head)
    return Page(OAI, records, total, None, token, "", _hash(body, b"record"), error, whole)


def saved_page(part: Part, head: bytes, text_field: str | None) -> Page | None:
    def of_xml() -> Page | None:
        with open_content(part.file) as stream:
            body = b"".join(iter(lambda: stream.read(2**20) if stream.tell() <= MAX_PAGE_BYTES else b"", b""))
        return xml_page(body) if len(body) <= MAX_PAGE_BYTES else None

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
            others = f" and {len(found) - 1:,} more" * (len(found) > 1)
            yield (
                f"Only part of a reply from {service} is in {found[0].name}{others}: {held:,} "
                f"{f'of {total:,} records' if total else 'records, and a resumption token for more'}. "
                f"{_ASK_AGAIN if service in (ATOM, OAI) else _SAVE_ALL}"
            )
