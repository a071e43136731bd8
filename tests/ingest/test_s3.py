"""Reading from and writing to a real S3 server."""

import gzip
import io
import os
import subprocess
import sys

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripts import seaweed
from tests.support import leave_out

EVENTS = [
    {"key": f"u{n // 4}", "item": "abcxyz"[n // 4 % 2 * 3 + n % 3], "ts": 1_700_000_000 + n}
    for n in range(400)
]


def lines(events):
    return b"".join(orjson.dumps(event) + b"\n" for event in events)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    if not seaweed.program():
        leave_out("SeaweedFS is not installed")
    with (
        seaweed.s3_server(tmp_path_factory.mktemp("s3")) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        client = seaweed.client(variables)
        pq.write_table(pa.Table.from_pylist(EVENTS[:200]), parquet := io.BytesIO())
        for name, data in {
            "day=1/part-0.parquet": parquet.getvalue(),
            "day=2/part 0.jsonl.gz": gzip.compress(lines(EVENTS[200:])),
            "_SUCCESS": b"",
        }.items():
            with client.open_output_stream(f"lake/events/{name}", compression=None) as stream:
                stream.write(data)
        yield client


def test_a_lake_gives_what_a_local_file_does(cli, store, file):
    expected = cli("replay", file(lines(EVENTS)), "-k", 2, "--out", "-").out
    outputs = "--out", "s3://lake/out/finals.jsonl", "--save-model", "s3://lake/out/model"
    assert cli("replay", "s3://lake/events", "-k", 2, *outputs).code == 0
    assert store.open_input_stream("lake/out/finals.jsonl").read().decode() == expected
    frozen = cli("replay", "s3://lake/ev*/*/*", "--model", outputs[3], "--freeze", "--out", "-")
    clusters = [
        [orjson.loads(n)["cluster"] for n in t.splitlines()] for t in (expected, frozen.out)
    ]
    assert clusters[0] == clusters[1]
    assert len(clusters[0]) == 100


def test_one_object_and_its_partition(cli, store):
    done = cli("inspect", "s3://lake/events/day=2/part 0.jsonl.gz", "--item", "day", "--json")
    assert orjson.loads(done.out.splitlines()[0]) == {"key": "u50", "items": ["2"] * 4}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["s3://lake/absent.csv"], "cannot read s3://lake/absent.csv: No such file"),
        (["s3://lake/events/*.csv"], "no file matches s3://lake/events/*.csv"),
        (["s3://lake/events", "--out", "s3://pond/a.csv"], "s3://pond/a.csv: there is no such"),
        (["s3://lake/events", "--out", "s3://lake/events/a.csv"], "also an input"),
        (["s3://lake/events", "--model", "s3://lake/absent"], "s3://lake/absent"),
        (["s3://lake/events", "--keep-if", "key=0", "--out", "s3://lake/a.csv"], "no usable"),
    ],
)
def test_a_failure_is_named_and_writes_nothing(cli, store, words, message):
    done = cli("replay", *words)
    assert done.code == 1
    assert message in done.err
    assert not store.get_file_info("lake/a.csv").is_file


def test_wrong_credentials(store):
    command = [sys.executable, "-m", "streamclust", "inspect", "s3://lake/events"]
    variables = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "ACCESS_DENIED" in line
    assert "wrong-secret" not in line
