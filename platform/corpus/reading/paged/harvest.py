"""Fetch every page of an arXiv API query or an OAI-PMH harvest, and keep the pages under the home folder."""

import logging
import shlex
import shutil
from pathlib import Path
from time import sleep, time
from urllib.parse import parse_qsl, urlencode, urlsplit

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.inputs import downloads
from cohlab.platform.corpus.reading.inputs.files import File, local_file, read_errors_explained
from cohlab.platform.corpus.reading.paged.pages import ATOM, MAX_PAGE_BYTES, Page, xml_page
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.damage import discard_if_broken, seal
from cohlab.platform.store.storage import digest, home, write_bytes
from cohlab.platform.store.usage import use

MAX_API_RESULTS = 10_000  # arXiv's search gives no more of one query, though its manual says 30,000
API_PAGE_RECORDS = 1000  # unless the URL says; arXiv's own default is 10
UNCOUNTED_KEPT_SECONDS = 24 * 3600  # how long a harvest is reused if the server gives no total
_OAI_ARGUMENTS = ("metadataPrefix", "set", "from", "until", "resumptionToken")
_COMPLETE = ".complete"

log = logging.getLogger("cohlab")


class _CannotResume(UserError):
    """The server no longer knows a resumption token, or the pages so far are damaged."""


def is_query(url: str) -> bool:
    """Tell whether `url` asks arXiv's API or an OAI-PMH server for records, which come in pages."""
    arguments = dict(_arguments(url))
    return arguments.get("verb") == "ListRecords" or "search_query" in arguments or "id_list" in arguments


def harvest(url: str) -> list[File]:
    """Return the pages of a query. The first is always fetched; while it is unchanged, the others are reused."""
    from filelock import FileLock

    body, page = _fetch_page(url, None)
    name = downloads.name_of(url)
    if page and page.service == ATOM and not page.error and (page.total or 0) > max(MAX_API_RESULTS, page.records):
        raise UserError(
            f"The query matches {page.total:,} papers, and arXiv's API gives at most {MAX_API_RESULTS:,}. Narrow it, "
            "as with submittedDate:[202401010000 TO 202403312359], or harvest with OAI-PMH. "
            "To use one page alone, save it to a file."
        )
    identity = [url, page.total, page.content] if page else [url, None, None]
    folder = home() / "inputs" / "downloads" / digest(identity)
    use(folder)
    if page is None or page.error or not _next_url(url, [page]):
        write_bytes(_page_path(folder, 1), body)
        return [local_file(_page_path(folder, 1), name)]
    with read_errors_explained(name):
        locks = home() / "inputs" / "locks"
        locks.mkdir(parents=True, exist_ok=True)
        with FileLock(locks / f"{folder.name}.lock"):
            try:
                _complete_harvest(url, folder, body, has_total=bool(page.total))
            except UserError as error:
                pages_so_far = shlex.quote(f"data={folder}")
                raise UserError(
                    f"{error} Run the command again to go on from there, or use the pages so far with {pages_so_far}"
                ) from None
    return [local_file(path, f"{name}/{path.name}") for path in _page_paths(folder)]


def _complete_harvest(url: str, folder: Path, first_page: bytes, *, has_total: bool) -> None:
    """Leave every page in `folder`: reuse a finished harvest, resume an unfinished one, or start anew."""
    marker = folder / _COMPLETE
    if marker.exists():
        discard_if_broken(folder)
    if marker.exists():
        if has_total or time() - marker.stat().st_mtime < UNCOUNTED_KEPT_SECONDS:
            return
        shutil.rmtree(folder)
    if _page_paths(folder):
        try:
            _fetch_remaining_pages(url, folder)
            return
        except _CannotResume:
            log.info("The earlier harvest cannot be resumed; starting again")
            shutil.rmtree(folder)
    write_bytes(_page_path(folder, 1), first_page)
    _fetch_remaining_pages(url, folder)


def _fetch_remaining_pages(url: str, folder: Path) -> None:
    """Fetch the pages after the last one in `folder`, and mark the harvest as complete."""
    pages = _kept_pages(folder)
    tokens = {page.token for page in pages}
    while next_url := _next_url(url, pages):
        total = f" of {pages[0].total:,}" if pages[0].total else ""
        log.info("Fetched %s%s records", f"{sum(page.records for page in pages):,}", total)
        body, page = _fetch_page(next_url, pages[-1])
        if page is None or page.error == "noRecordsMatch":  # how some servers end a list
            break
        if page.error:
            kind = _CannotResume if page.error == "badResumptionToken" else UserError
            raise kind(f"{without_credentials(url)} answers page {len(pages) + 1} with an error reply ({page.error}).")
        if page.token and page.token in tokens and any(page.content == earlier.content for earlier in pages):
            raise UserError(f"The pages of {without_credentials(url)} go round in a circle.")
        write_bytes(_page_path(folder, len(pages) + 1), body)
        pages.append(page)
        tokens.add(page.token)
    write_bytes(folder / _COMPLETE, b"")
    seal(folder)


def _kept_pages(folder: Path) -> list[Page]:
    pages = []
    for number, path in enumerate(_page_paths(folder), 1):
        page = xml_page(path.read_bytes())
        if path != _page_path(folder, number) or page is None or not page.whole:
            raise _CannotResume("A page that was kept is damaged.")
        pages.append(page)
    return pages


def _fetch_page(url: str, previous: Page | None) -> tuple[bytes, Page | None]:
    """Fetch the page that follows `previous`, and again if it is empty, cut off or repeated.

    urllib3's `Retry` handles a busy server. It cannot see these failures, which lie in the body of a successful reply.
    """
    failure = None
    for attempt in range(downloads.ATTEMPTS):
        if attempt or previous:
            sleep(downloads.DELAY_SECONDS * 2**attempt)
        try:
            body = _fetch_body(url)
        except downloads.Interrupted as error:
            if not previous:
                raise
            failure = str(error).rstrip(".")
        else:
            page = xml_page(body)
            failure = _page_failure(page, previous)
            if failure is None:
                return body, page
        log.info("  %s", failure)
    raise UserError(f"Gave up on {without_credentials(url)} after {downloads.ATTEMPTS} tries: {failure}.")


def _fetch_body(url: str) -> bytes:
    body = bytearray()
    with downloads.requested(url) as reply:
        for chunk in reply.iter_content(downloads.CHUNK_BYTES):
            body += chunk
            if len(body) > MAX_PAGE_BYTES:
                raise UserError(f"{without_credentials(url)} gives over {MAX_PAGE_BYTES >> 20} MiB. Save it to a file.")
    return bytes(body)


def _page_failure(page: Page | None, previous: Page | None) -> str | None:
    """Return why a reply has to be asked for again, or None if it will do."""
    if page is None:
        return "the reply is not a page of records" if previous else None
    if page.error:
        return None
    if not page.whole:
        return "the page is cut off or malformed"
    if page.records:
        is_repeated = previous is not None and page.content == previous.content
        return "the server gives the same page again" if is_repeated else None
    if page.service == ATOM:
        should_have_records = previous is not None or (page.total or 0) > (page.start or 0)
    else:  # OAI-PMH allows an empty page, if it leads on or ends the list
        should_have_records = previous is not None and page.token in (None, previous.token)
    return "the page is empty" if should_have_records else None


def _next_url(url: str, pages: list[Page]) -> str | None:
    """Return the URL of the page after `pages`, or None if they are all that there are."""
    last = pages[-1]
    if last.service != ATOM:
        return _with_arguments(url, _OAI_ARGUMENTS, resumptionToken=last.token) if last.token else None
    start = (pages[0].start or 0) + sum(page.records for page in pages)
    if start >= (last.total or 0):
        return None
    return _with_arguments(
        url, (), start=start, max_results=dict(_arguments(url)).get("max_results") or API_PAGE_RECORDS
    )


def _arguments(url: str) -> list[tuple[str, str]]:
    try:
        return parse_qsl(urlsplit(url).query, keep_blank_values=True)
    except ValueError:  # the download says what is wrong with it
        return []


def _with_arguments(url: str, without: tuple[str, ...], **arguments: object) -> str:
    """Return `url` with these arguments set, and those in `without` removed."""
    kept = [(name, value) for name, value in _arguments(url) if name not in (*without, *arguments)]
    return urlsplit(url)._replace(query=urlencode([*kept, *arguments.items()])).geturl()


def _page_path(folder: Path, number: int) -> Path:
    return folder / f"page-{number:06}.xml"


def _page_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("page-*.xml"))
