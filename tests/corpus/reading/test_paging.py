"""Queries are followed to their last page, against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading import locate, read_part, read_records
from cohlab.platform.corpus.settings import ReadConfig

API, OAI = "/query?search_query=cat:cs.CL&max_results=2", "/oai?verb=ListRecords&metadataPrefix=arXiv&set=cs"


def atom(start, stop, total):
    entries = "".join(
        f"<entry><id>{n}</id><summary>Text {n}.</summary></entry>" for n in range(start, min(stop, total))
    )
    counts = f"<o:totalResults>{total}</o:totalResults><o:startIndex>{start}</o:startIndex>"
    return f'<feed xmlns:o="urn:opensearch">{counts}{entries}</feed>'


def oai(start, stop, total, counted=True):
    records = "".join(
        f"<record><header><identifier>{n}</identifier></header><metadata><a><abstract>Text {n}.</abstract></a>"
        "</metadata></record>"
        for n in range(start, min(stop, total))
    )
    size, token = f' completeListSize="{total}"' * counted, f"a&amp;b|{stop}" * (stop < total)
    return f"<OAI-PMH><ListRecords>{records}<resumptionToken{size}>{token}</resumptionToken></ListRecords></OAI-PMH>"


class Archive:
    """`troubles` holds, for the first record of a page, the replies to give before the right one."""

    def __init__(self):
        self.total, self.troubles, self.asked, self.waits, self.url = 5, {}, [], [], ""

    def reply(self, given):
        if "resumptionToken" in given:
            assert given.keys() == {"verb", "resumptionToken"}
        start = int(given.get("resumptionToken", "").removeprefix("a&b|") or given.get("start", 0))
        self.asked.append(start)
        if self.troubles.get(start):
            return self.troubles[start].pop(0)
        return 200, {}, (oai if "verb" in given else atom)(start, start + 2, self.total)

    def ids(self, query):
        source = locate(self.url + query)
        assert not source.warnings
        return [int(record.id) for part in source.parts for record in read_part(part, ReadConfig())]


@pytest.fixture
def archive(home, monkeypatch):
    archive = Archive()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = archive.reply(dict(parse_qsl(urlsplit(self.path).query)))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for module in ("inputs.retries", "paged.harvest"):
        monkeypatch.setattr(f"cohlab.platform.corpus.reading.{module}.sleep", archive.waits.append)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        archive.url = f"http://127.0.0.1:{http.server_port}"
        yield archive
        http.shutdown()


@pytest.mark.parametrize("query", [API, OAI])
def test_every_page_is_fetched_once_until_the_first_changes(archive, query):
    assert archive.ids(query) == [0, 1, 2, 3, 4]
    assert (archive.asked, archive.waits) == ([0, 2, 4], [3, 3])
    assert archive.ids(query) == [0, 1, 2, 3, 4]
    assert archive.asked == [0, 2, 4, 0]
    archive.total = 6
    assert archive.ids(query) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("finished", [True, False])
def test_pages_that_were_lost_are_fetched_again(archive, home, finished):
    archive.ids(OAI)
    (folder,) = (home / "inputs" / "downloads").glob("[!.]*")
    (folder / "page-000002.xml").unlink()
    if not finished:
        (folder / ".complete").unlink()
    assert archive.ids(OAI) == [0, 1, 2, 3, 4]


def test_a_query_may_start_further_on(archive):
    assert archive.ids(f"{API}&start=1") == [1, 2, 3, 4]


def test_a_reply_of_one_page_is_the_same_corpus_as_its_file(archive, save):
    archive.total = 2
    assert locate(archive.url + API).fingerprint() == locate(str(save("a.xml", atom(0, 2, 2)))).fingerprint()


@pytest.mark.parametrize("start", [0, 2])
def test_a_busy_server_is_asked_again_when_it_says(archive, start):
    archive.troubles[start] = [(503, {"Retry-After": "20"}, ""), (429, {}, "")]
    assert archive.ids(OAI) == [0, 1, 2, 3, 4]
    assert sorted(archive.waits) == [3, 3, 6, 20]


@pytest.mark.parametrize(
    ("query", "start", "headers", "body"),
    [
        (API, 0, {}, atom(0, 0, 5)),
        (API, 2, {}, atom(2, 2, 5)),
        (API, 2, {}, atom(0, 0, 0)),
        (API, 2, {}, atom(0, 2, 5)),
        (API, 2, {}, atom(2, 4, 5)[:-30]),
        (OAI, 2, {}, ""),
        (OAI, 2, {}, "<OAI-PMH><ListRecords/></OAI-PMH>"),
        (OAI, 2, {"Content-Length": "9000"}, oai(2, 4, 5)[:50]),
    ],
    ids=["first empty", "empty", "no total", "repeated", "cut", "nothing", "no records", "broken off"],
)
def test_a_bad_page_is_asked_for_again(archive, query, start, headers, body):
    archive.troubles[start] = [(200, headers, body)]
    assert archive.ids(query) == [0, 1, 2, 3, 4]
    assert archive.asked.count(start) == 2


@pytest.mark.parametrize("query", [API, OAI])
@pytest.mark.parametrize("trouble", [(200, {}, ""), (503, {"Retry-After": "86400"}, "")], ids=["empty", "closed"])
def test_a_failed_harvest_is_no_corpus_and_is_resumed(archive, query, trouble):
    archive.troubles[4] = [trouble] * 5
    with pytest.raises(UserError, match="Run the command again") as failure:
        archive.ids(query)
    assert max(archive.waits) < 60
    assert "4 of 5 records" in locate(str(failure.value).rpartition("data=")[2]).warnings[0]
    archive.asked.clear()
    archive.troubles.clear()
    assert (archive.ids(query), archive.asked) == ([0, 1, 2, 3, 4], [0, 4])


def test_an_expired_token_starts_the_harvest_again(archive):
    archive.troubles[4] = [(404, {}, ""), (200, {}, '<OAI-PMH><error code="badResumptionToken"/></OAI-PMH>')]
    with pytest.raises(UserError, match="404"):
        archive.ids(OAI)
    assert (archive.ids(OAI), archive.asked) == ([0, 1, 2, 3, 4], [0, 2, 4, 0, 4, 2, 4])


def test_a_query_past_the_limit_is_refused_at_its_first_page(archive):
    archive.total = 10_001
    with pytest.raises(UserError, match=r"10,001 papers.*OAI-PMH"):
        archive.ids(API)
    assert archive.asked == [0]


def crossref(start, stop, total):
    works = [{"DOI": str(n), "title": ["T"], "abstract": "Text."} for n in range(start, min(stop, total))]
    return json.dumps({"message": {"total-results": total, "items": works}})


@pytest.mark.parametrize(
    ("page", "warning"),
    [
        (atom, "2 of 3 records"),
        (oai, "2 of 3 records"),
        (lambda *counts: oai(*counts, counted=False), "2 records, and a resumption token"),
        (crossref, "2 of 3 records"),
    ],
)
def test_a_saved_page_that_says_there_is_more_gets_a_warning(save, monkeypatch, page, warning):
    logged = []
    monkeypatch.setattr("cohlab.platform.corpus.reading.reader.log.warning", logged.append)
    path = save("first", page(0, 2, 3))
    assert len(list(read_records(str(path), ReadConfig()))) == 2
    assert logged == list(locate(str(path)).warnings)
    assert warning in logged[0]
    save("second", page(2, 4, 3))
    assert locate(str(path.parent)).warnings == ()
