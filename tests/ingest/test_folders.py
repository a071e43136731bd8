"""Folders, patterns and partitions, and compressed files that are whole or not."""

import bz2
import gzip
import lzma
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.files.finding import find_files, would_find
from streamclust.kernels.cores import cpu_limits
from tests.ingest.helpers import pairs, read_files, sequences


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


FILES = ["a/part-2.csv", "a/part-10.csv", "b/c/d.jsonl", "e.csv"]
BOOKKEEPING = ["_SUCCESS", "a/.part-2.csv.crc", "b/_temporary/0/x.csv"]


@pytest.mark.parametrize(
    ("named", "found"),
    [
        ("", FILES),
        ("*", FILES),
        ("*.csv", FILES[3:]),
        ("**/*.csv", [*FILES[:2], FILES[3]]),
        ("[ab]", FILES[:3]),
        ("?/part-?.csv", FILES[:1]),
    ],
)
def test_what_a_name_finds(tmp_path, named, found):
    write(tmp_path, dict.fromkeys(FILES + BOOKKEEPING, ""))
    assert find_files([tmp_path / named]) == [tmp_path / name for name in found]
    assert [n for n in FILES + BOOKKEEPING if would_find(tmp_path / named, tmp_path / n)] == found


def test_refusals(tmp_path):
    write(tmp_path, {"t/_delta_log/0.json": "", "t/a.parquet": "", "none/_SUCCESS": "", "e/a": ""})
    refusals = {
        "t": "Delta table",
        "none": "holds no files",
        "*.x": "no file matches",
        "e": "empty",
    }
    for name, message in (refusals | {"absent/*": "No such file"}).items():
        with pytest.raises(StreamclustError, match=message):
            read_files(tmp_path / name)


def test_no_output_is_written_among_the_inputs(cli, tmp_path):
    write(tmp_path, {"a.csv": "key,item\na,b\n"})
    assert "also an input" in cli("replay", tmp_path, "--out", tmp_path / "finals.csv").err


def test_partitions_are_columns_and_parts_may_differ(tmp_path):
    for ward, part in {
        "a%2Fb": {"key": ["k"], "ts": [1]},
        "__HIVE_DEFAULT_PARTITION__": {"ts": [2.5], "cost": [3], "key": ["k"]},
    }.items():
        (folder := tmp_path / f"item=x{len(part)}" / f"ward={ward}").mkdir(parents=True)
        pq.write_table(pa.table(part), folder / "part-0.parquet")
    events, source = read_files(tmp_path, attributes="ward", value="cost")
    assert pairs(events) == [("k", "x2"), ("k", "x3")]
    assert events.attributes["ward"].to_list() == ["a/b", ""]
    assert pa.Table.from_batches(source.rows()).to_pylist() == [
        {"key": "k", "ts": 1, "item": "x2", "ward": "a/b", "cost": None},
        {"key": "k", "ts": 2.5, "item": "x3", "ward": None, "cost": 3},
    ]
    with pytest.raises(StreamclustError, match="has no column 'price'"):
        read_files(tmp_path, value="price")


def test_no_file_is_held_open(tmp_path):
    for part in range(30):
        pq.write_table(pa.table({"key": ["k"], "item": [part]}), tmp_path / f"{part}.parquet")
    before = len(list(Path("/dev/fd").iterdir()))
    events, _source = read_files(tmp_path)
    assert sequences(events) == {"k": list(map(str, range(30)))}
    assert len(list(Path("/dev/fd").iterdir())) < before + 10


COMPRESSORS = {"gzip": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress} | {
    name: lambda data, name=name: pa.compress(data, name, asbytes=True) for name in ("zstd", "lz4")
}
LINES = {
    "csv": "{0},{1}\n",
    "jsonl": '{{"key": {0}, "item": {1}}}\n',
    "sequences": "{0} {1}\n",
}


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_compressed_file_is_read_whole_or_refused(file, name, kind):
    rng = random.Random(0)
    lines = (LINES[kind].format(rng.getrandbits(60), rng.getrandbits(60)) for _ in range(4000))
    half = "".join(lines).encode()
    first = COMPRESSORS[name](b"key,item\n" * (kind == "csv") + half)
    packed = first + COMPRESSORS[name](half)
    assert read_files(file(packed))[0].size == 8000 * (1 + (kind == "sequences"))
    spoilt = [packed[: len(packed) * 9 // 10], packed[:-1]]
    if name in ("gzip", "bz2", "xz"):  # which have checksums
        spoilt.append(packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:])
    for data in spoilt:
        with pytest.raises(StreamclustError, match=f"{name} data is cut short or damaged"):
            read_files(file(data))


def test_the_limits_of_containers(tmp_path):
    assert cpu_limits(tmp_path) == []
    groups = {"cpu.max": "max 100000", "a/cpu.max": "150000 100000", "a/b/cpu.max": "4000 1000"}
    write(tmp_path / "sys/fs/cgroup", groups)
    write(tmp_path, {"proc/self/cgroup": "0::/a/b\n"})
    assert cpu_limits(tmp_path) == [4, 1.5]
    for quota, limits in ("-1", []), ("50", [0.5]):
        version_1 = {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": "100"}
        write(tmp_path / "old/sys/fs/cgroup/cpu", version_1)
        assert cpu_limits(tmp_path / "old") == limits
