"""An S3 server that cannot keep a lock is refused. A stand-in on loopback plays such servers."""

from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import storage

CONDITIONS = ("If-Match", "If-None-Match")


class Bucket(BaseHTTPRequestHandler):
    """It keeps `server.objects`, rejects the conditions in `server.rejected`, and ignores those in `server.ignored`."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        conditions = {name for name in CONDITIONS if name in self.headers} - set(self.server.ignored)
        if conditions & set(self.server.rejected):
            self.fail(501, "NotImplemented")
        elif ("If-None-Match" in conditions and self.tag()) or (
            "If-Match" in conditions and self.headers["If-Match"] != self.tag()
        ):
            self.fail(412, "PreconditionFailed")
        else:
            self.server.objects[self.path] = body
            self.answer(200)

    def do_GET(self):
        if self.path in self.server.objects:
            self.answer(200, self.server.objects[self.path])
        else:
            self.fail(404, "NoSuchKey")

    def do_DELETE(self):
        self.server.objects.pop(self.path, None)
        self.answer(204)

    def tag(self):
        content = self.server.objects.get(self.path)
        return "" if content is None else f'"{md5(content).hexdigest()}"'

    def fail(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("ETag", self.tag())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.rejected, server.ignored = {}, (), ()
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = f"region=us-east-1&endpoint_override=http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("COHLAB_STORAGE", f"s3://lab/shared?{options}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield server
        server.shutdown()


def test_a_server_with_conditional_writes_keeps_a_lock(server):
    with locked(storage() / "job") as taken:
        assert taken
        assert list(server.objects) == ["/lab/shared/job/lock"]
    assert server.objects == {}


@pytest.mark.parametrize("treatment", ["rejected", "ignored"])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_server_without_them_is_refused_before_any_work(server, treatment, condition):
    setattr(server, treatment, [condition])
    server.objects["/lab/shared/job/lock"] = b"another's"
    refusal = r"bucket lab does not support conditional writes.*COHLAB_STORAGE"
    with pytest.raises(UserError, match=refusal) as raised, locked(storage() / "job"):
        pytest.fail("the lock was taken")
    assert isinstance(raised.value, StorageFailed)  # so it stops a search, and fails no trial
    assert server.objects == {"/lab/shared/job/lock": b"another's"}
