"""The same million events in each kind of file, beside CSV. The whole of `replay` is timed."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastavro
import polars as pl
import pyarrow.fs

from scripts import seaweed
from scripts.benchmarks._data import generated, scratch
from scripts.benchmarks._measure import Row, process, race
from scripts.harness import STREAMCLUST

EVENTS = 1_000_000
_BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/130.0 Safari/537.36"
_LOG = ["--preset", "access-log", "--gap", "none"]
_AVRO_FIELDS = {"key": "string", "item": "string", "ts": "long"}


def rows() -> Iterator[Row]:
    folder = write_files()
    csv = replay(folder / "events.csv")
    for work, words, target in [
        ("access log", [folder / "access.log", *_LOG], 1 / 2),
        ("W3C log", [folder / "w3c.log", *_LOG], None),
        ("XES", [folder / "events.xes"], 1 / 3),
        ("JSON Lines", [folder / "events.jsonl"], None),
        ("Avro", [folder / "events.avro"], None),
        ("a folder of Parquet in 100 partitions", [folder / "lake"], None),
    ]:
        yield race(f"{work}, beside CSV", replay(*words), csv, target)
    if not seaweed.program():
        yield Row("that folder in S3", "not run: SeaweedFS is not installed")
        return
    with tempfile.TemporaryDirectory() as data, seaweed.s3_server(Path(data)) as variables:
        os.environ.update(variables)
        store = seaweed.client(variables)
        pyarrow.fs.copy_files(str(folder / "lake"), "lake/events", destination_filesystem=store)
        yield race(
            "that folder in S3 on loopback, beside CSV", replay("s3://lake/events"), csv, None
        )


def replay(*words: object):
    return process(*STREAMCLUST, "replay", *words, "-k", 8, "--out", scratch("finals.jsonl"))


def write_files() -> Path:
    folder = scratch("files")
    if folder.exists():
        return folder
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    events = generated(EVENTS)
    time = (pl.col("ts") * 1_000_000).cast(pl.Datetime).dt.strftime
    events.with_columns(ts=time("%FT%TZ")).write_csv(draft / "events.csv")
    events.write_ndjson(draft / "events.jsonl")
    parts = events.with_columns(part=pl.int_range(pl.len()) * 100 // EVENTS)
    parts.write_parquet(draft / "lake", partition_by="part")
    fields = [{"name": name, "type": kind} for name, kind in _AVRO_FIELDS.items()]
    with (draft / "events.avro").open("wb") as file:
        schema = {"type": "record", "name": "Event", "fields": fields}
        fastavro.writer(file, schema, events.iter_rows(named=True), "snappy")

    def write(name: str, table: pl.DataFrame, line: pl.Expr, above: str = "", below: str = ""):
        (draft / name).write_text(above + table.select(line.str.join("\n")).item() + "\n" + below)

    number = pl.col("key").str.slice(1).cast(int)
    address = pl.format("10.{}.{}.{}", number // 65536, number // 256 % 256, number % 256)
    combined = f'{{}} - - [{{}}] "GET {{}} HTTP/1.1" 200 512 "https://example.org/" "{_BROWSER}"'
    write("access.log", events, pl.format(combined, address, time("%d/%b/%Y:%T +0000"), "item"))
    w3c = f"{{}} GET {{}} {{}} {_BROWSER.replace(' ', '+')} 200"
    names = "#Fields: date time cs-method cs-uri-stem c-ip cs(User-Agent) sc-status\n"
    write("w3c.log", events, pl.format(w3c, time("%F %T"), "item", address), names)
    event = '<event>\n <string key="concept:name" value="{}"/>\n'
    event += ' <date key="time:timestamp" value="{}"/>\n</event>'
    traces = events.group_by("key", maintain_order=True).agg(
        events=pl.format(event, "item", time("%FT%T.000+00:00")).str.join("\n")
    )
    trace = pl.format(
        '<trace>\n<string key="concept:name" value="{}"/>\n{}\n</trace>', "key", "events"
    )
    write("events.xes", traces, trace, "<log>\n", "</log>\n")
    return draft.rename(folder)
