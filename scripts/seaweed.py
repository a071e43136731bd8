"""A real S3 server for tests and benchmarks: SeaweedFS, on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from scripts.harness import eventually

BUCKET = "lake"
_INSTALLED = Path(__file__).parents[1] / ".cache" / "seaweedfs" / "bin"  # by .ci/run
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def program() -> str | None:
    return shutil.which("weed", path=f"{_INSTALLED}{os.pathsep}{os.environ['PATH']}")


@contextlib.contextmanager
def s3_server(folder: Path) -> Iterator[dict[str, str]]:
    """Gives the variables that lead a client to it, and nowhere else. It has one empty bucket."""
    keys = {"accessKey": "tester", "secretKey": "a secret for tests"}
    identity = {
        "name": "tester",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (config := folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
    flags = ports | {
        "ip": "127.0.0.1",
        "dir": folder,
        "s3": "true",
        "s3.config": config,
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3.sock",
        "filer.localSocket": folder / "filer.sock",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.electionTimeout": "500ms",
        "master.volumeSizeLimitMB": 100,
        "volume.max": 30,
        "volume.minFreeSpace": "0",
    }
    variables = {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_REGION": "us-east-1",
    }
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # before any client is made
    command = [str(program()), "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server,
    ):
        try:
            eventually(lambda: _make_bucket(variables), what="SeaweedFS to start")
            yield variables
        finally:
            server.kill()


def client(variables: dict[str, str]):
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=variables["AWS_ENDPOINT_URL_S3"],
        access_key=variables["AWS_ACCESS_KEY_ID"],
        secret_key=variables["AWS_SECRET_ACCESS_KEY"],
        region=variables["AWS_REGION"],
        allow_bucket_creation=True,
    )


def _make_bucket(variables: dict[str, str]) -> bool:
    try:
        store = client(variables)
        store.create_dir(BUCKET)
        with store.open_output_stream(f"{BUCKET}/_ready") as stream:
            stream.write(b"yes")
    except OSError:
        return False
    return True


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
