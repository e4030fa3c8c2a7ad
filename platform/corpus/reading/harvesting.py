"""Every page of an arXiv API query or an OAI-PMH harvest, fetched one at a time and kept in the home folder."""

import logging
import shlex
import shutil
from pathlib import Path
from time import sleep, time
from urllib.parse import parse_qsl, urlencode, urlsplit

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import fetching
from cohlab.platform.corpus.reading.files import File, explained, local_file
from cohlab.platform.corpus.reading.pages import ATOM, MAX_PAGE_BYTES, Page, xml_page
from cohlab.platform.store.credentials import without_credentials
from cohlab.platform.store.damage import discard_if_broken, seal
from cohlab.platform.store.storage import digest, home, write_bytes
from cohlab.platform.store.usage import use

MAX_API_RESULTS = 30_000  # arXiv gives no more of one query
API_PAGE_RECORDS = 1000  # unless the URL says; arXiv's own default is 10
UNCOUNTED_KEPT_SECONDS = 24 * 3600
_OAI_ARGUMENTS = ("metadataPrefix", "set", "from", "until", "resumptionToken")
_COMPLETE = ".complete"

log = logging.getLogger("cohlab")


class _CannotResume(UserError):
    """The server no longer knows a resumption token, or the pages so far are damaged."""


def _arguments(url: str) -> list[tuple[str, str]]:
    try:
        return parse_qsl(urlsplit(url).query, keep_blank_values=True)
    except ValueError:  # the download says what is wrong with it
        return []


def is_query(url: str) -> bool:
    given = dict(_arguments(url))
    return given.get("verb") == "ListRecords" or "search_query" in given or "id_list" in given


def _changed(url: str, without: tuple[str, ...], **arguments: object) -> str:
    kept = [(name, value) for name, value in _arguments(url) if name not in (*without, *arguments)]
    return urlsplit(url)._replace(query=urlencode([*kept, *arguments.items()])).geturl()


def _body(url: str) -> bytes:
    chunks, size = [], 0
    with fetching.requested(url) as reply:
        for chunk in reply.iter_content(fetching.CHUNK_BYTES):
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_PAGE_BYTES:
                raise UserError(f"{without_credentials(url)} gives over {MAX_PAGE_BYTES >> 20} MiB. Save it to a file.")
    return b"".join(chunks)


def _failure(page: Page | None, before: Page | None) -> str | None:
    """Why a reply has to be asked for again. `before` is the page that it should follow."""
    if page is None:
        return "the reply is not a page of records" if before else None
    if page.error:
        return None
    if not page.whole:
        return "the page is cut off or malformed"
    if not page.records and page.service == ATOM:
        return "the page is empty" if before or (page.total or 0) > (page.start or 0) else None
    if not page.records:  # OAI-PMH allows that, if the page leads on or ends the list
        return "the page is empty" if before and page.token in (None, before.token) else None
    return "the server gives the same page again" if before and page.content == before.content else None


def _fetch(url: str, before: Page | None) -> tuple[bytes, Page | None]:
    """Fetch a page, and again if it is empty, cut off or repeated, which its status code does not show."""
    for attempt in range(fetching.ATTEMPTS):
        if attempt or before:
            sleep(fetching.DELAY_SECONDS * 2**attempt)
        try:
            body = _body(url)
        except fetching.Interrupted as error:
            if not before:
                raise
            failure: str | None = str(error).rstrip(".")
        else:
            page = xml_page(body)
            if not (failure := _failure(page, before)):
                return body, page
        log.info("  %s", failure)
    raise UserError(f"Gave up on {without_credentials(url)} after {fetching.ATTEMPTS} tries: {failure}.")


def _next_url(url: str, pages: list[Page]) -> str | None:
    last = pages[-1]
    if last.service != ATOM:
        return _changed(url, _OAI_ARGUMENTS, resumptionToken=last.token) if last.token else None
    start = (pages[0].start or 0) + sum(page.records for page in pages)
    if start >= (last.total or 0):
        return None
    return _changed(url, (), start=start, max_results=dict(_arguments(url)).get("max_results") or API_PAGE_RECORDS)


def _path(folder: Path, number: int) -> Path:
    return folder / f"page-{number:06}.xml"


def _paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("page-*.xml"))


def _follow(url: str, folder: Path) -> None:
    """Go on from the last page in `folder`."""
    pages = []
    for number, path in enumerate(_paths(folder), 1):
        if path != _path(folder, number) or not (kept := xml_page(path.read_bytes())) or not kept.whole:
            raise _CannotResume("A page that was kept is damaged.")
        pages.append(kept)
    tokens = {page.token for page in pages}
    while following := _next_url(url, pages):
        total = f" of {pages[0].total:,}" if pages[0].total else ""
        log.info("Fetched %s%s records", f"{sum(page.records for page in pages):,}", total)
        body, page = _fetch(following, pages[-1])
        if page is None or page.error == "noRecordsMatch":  # how some servers end a list
            break
        if page.error:
            kind = _CannotResume if page.error == "badResumptionToken" else UserError
            raise kind(f"{without_credentials(url)} answers page {len(pages) + 1} with an error reply ({page.error}).")
        if page.token and page.token in tokens and any(page.content == each.content for each in pages):
            raise UserError(f"The pages of {without_credentials(url)} go round in a circle.")
        write_bytes(_path(folder, len(pages) + 1), body)
        pages.append(page)
        tokens.add(page.token)
    write_bytes(folder / _COMPLETE, b"")
    seal(folder)


def _complete(url: str, folder: Path, first: bytes, counted: bool) -> None:
    done = folder / _COMPLETE
    if done.exists():
        discard_if_broken(folder)
    if done.exists():
        if counted or time() - done.stat().st_mtime < UNCOUNTED_KEPT_SECONDS:
            return None
        shutil.rmtree(folder)
    if _paths(folder):
        try:
            return _follow(url, folder)
        except _CannotResume:
            log.info("The earlier harvest cannot be resumed; starting again")
            shutil.rmtree(folder)
    write_bytes(_path(folder, 1), first)
    return _follow(url, folder)


def harvest(url: str) -> list[File]:
    """The pages. The first is always fetched: while its records and total are the same, the others are reused."""
    from filelock import FileLock

    body, page = _fetch(url, None)
    name = fetching.name_of(url)
    if page and page.service == ATOM and not page.error and (page.total or 0) > max(MAX_API_RESULTS, page.records):
        raise UserError(
            f"The query matches {page.total:,} papers, and arXiv's API gives at most {MAX_API_RESULTS:,}. Narrow it, "
            "as with submittedDate:[202401010000 TO 202403312359], or harvest with OAI-PMH. "
            "To use one page alone, save it to a file."
        )
    paged = page is not None and not page.error and _next_url(url, [page])
    folder = home() / "inputs" / "downloads" / digest([url, page and page.total, page and page.content])
    use(folder)
    if not (paged and page):
        write_bytes(_path(folder, 1), body)
        return [local_file(_path(folder, 1), name)]
    with explained(name):
        (locks := home() / "inputs" / "locks").mkdir(parents=True, exist_ok=True)
        with FileLock(locks / f"{folder.name}.lock"):
            try:
                _complete(url, folder, body, counted=bool(page.total))
            except UserError as error:
                pages_so_far = shlex.quote(f"data={folder}")
                raise UserError(
                    f"{error} Run the command again to go on from there, or use the pages so far with {pages_so_far}"
                ) from None
    return [local_file(path, f"{name}/{path.name}") for path in _paths(folder)]
