"""A stand-in for S3 on loopback, which like AWS takes only requests that are signed for the bucket's own region."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from uuid import uuid4

import pytest

from cohlab.platform.store import s3
from cohlab.platform.store.storage import storage


class Bucket(BaseHTTPRequestHandler):
    def do_HEAD(self):
        signed = "/eu-west-1/s3/" in self.headers.get("Authorization", "")
        self.send_response(200 if signed else 403)
        self.send_header("Content-Length", "7" if signed else "0")
        if self.server.names_its_region:
            self.send_header("x-amz-bucket-region", "eu-west-1")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("named", "variable", "query"),
    [(True, "us-east-1", ""), (True, "", ""), (False, "eu-west-1", ""), (False, "us-east-1", "?region=eu-west-1")],
)
def test_requests_go_to_the_region_of_the_bucket(named, variable, query, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.names_its_region, bucket = named, f"b{uuid4().hex}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": variable,
            "AWS_DEFAULT_REGION": variable,
            "COHLAB_STORAGE": f"s3://{bucket}/runs{query}",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        try:
            assert (storage() / "file").exists()
            assert s3.filesystem(storage().bucket).get_file_info(f"{bucket}/file").size == 7
        finally:
            server.shutdown()
