"""A real S3 server for tests: SeaweedFS, whose `weed` must be on PATH."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from pyarrow.fs import S3FileSystem

BUCKET = "cohlab"
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count, host="127.0.0.1"):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((host, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def serving(folder, host="127.0.0.1"):
    """Within the block BUCKET exists, and the environment leads every S3 client to it. Yields those variables."""
    key, secret = "cohlab", secrets.token_hex(16)
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names), host), strict=True))
    line = ["weed", "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false"]
    line += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.raftHashicorp"]
    line += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=100MiB"]
    line += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://{host}:{ports['s3.port']}"
    with (folder / "log").open("w") as log:
        server = psutil.Popen(line, stdout=log, stderr=subprocess.STDOUT, cwd=folder)
    try:
        while not any(each.laddr.port == ports["s3.port"] for each in server.net_connections()):
            assert server.poll() is None, (folder / "log").read_text()
            time.sleep(0.2)
        variables = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with pytest.MonkeyPatch.context() as patch:  # patch.dict would restore all other variables too
            for name, value in variables.items():
                patch.setenv(name, value)
            store = S3FileSystem(region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True)
            store.create_dir(BUCKET)
            yield variables
    finally:
        server.kill()
        server.wait()
