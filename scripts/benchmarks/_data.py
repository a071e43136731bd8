"""The public data sets under BENCH_DATA, and the event files made from them."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import polars as pl

DATA = Path(os.environ.get("BENCH_DATA", "../shared/data"))
SCRATCH = Path(__file__).parents[2] / ".cache" / "bench"
SEPSIS_FIELDS = ["--key", "case:concept:name", "--item", "concept:name", "--time", "time:timestamp"]
_LINES = {"msnbc": ("msnbc990928.seq.gz", 7), "fifa": ("fifa.txt.gz", 0)}
_ROW, _VISITOR = pl.int_range(pl.len()), pl.col("key").str.slice(1).cast(pl.Int64)


def scratch(name: str) -> Path:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    return SCRATCH / name


def sessions(name: str) -> list[list[str]]:
    file, preamble = _LINES[name]
    with gzip.open(DATA / "clickstream" / file, "rt") as lines:
        return [line.split() for line in lines][preamble:]


def as_events(sequences: list[list[str]], seed: int = 0) -> pl.DataFrame:
    """Sessions start at random in one day, with 1 to 60 s between events; in time order."""
    rng = np.random.default_rng(seed)
    lengths = np.array([len(sequence) for sequence in sequences])
    clock = np.cumsum(rng.integers(1, 61, lengths.sum()))
    shifts = rng.integers(0, 86_400, len(lengths)) - clock[np.cumsum(lengths) - lengths]
    events = {
        "key": np.repeat(np.arange(len(lengths)), lengths),
        "item": [item for sequence in sequences for item in sequence],
        "ts": 1_700_000_000 + np.repeat(shifts, lengths) + clock,
    }
    named = pl.DataFrame(events).with_columns(key="u" + pl.col("key").cast(pl.String))
    return named.sort("ts", maintain_order=True)


def generated(size: int, items: int = 200, length: int = 10, hot: float = 0) -> pl.DataFrame:
    """Eight kinds of key, each with its own skewed taste; a thousand keys are active at once."""
    rng, numbers = np.random.default_rng(0), np.arange(size)
    active = max(1, min(1000, size // length))
    keys = numbers // (active * length) * active + rng.integers(active, size=size)
    keys[rng.random(size) < hot] = 0
    pages = (keys % 8 * (items // 8) + (items * rng.random(size) ** 4).astype(int)) % items
    table = pl.DataFrame({"key": keys, "item": pages, "ts": 1_700_000_000 + numbers // 20})
    return table.with_columns(
        key="u" + pl.col("key").cast(pl.String), item="/p" + pl.col("item").cast(pl.String)
    )


def with_panels(size: int) -> pl.DataFrame:
    """Stays of about 200 events. Most steps are a lab panel, with nine in ten of its 40 tests."""
    rng, steps = np.random.default_rng(0), size // 25
    stays = np.sort(rng.integers(steps // 8 + 1, size=steps))
    panels = (stays % 5 + rng.geometric(0.6, steps)) % 12
    tests = (rng.random((steps, 40)) < 0.9) & (rng.random((steps, 1)) < 0.7)
    tests[:, 0] = True
    step, test = np.nonzero(tests)
    codes = np.where(tests.sum(axis=1)[step] > 1, 25 * panels[step] + test, 400 + panels[step])
    times = 1_700_000_000 + np.cumsum(rng.integers(1, 3600, steps))
    table = pl.DataFrame({"key": stays[step], "item": codes, "ts": times[step]})
    return table.with_columns(
        key="s" + pl.col("key").cast(pl.String), item="/p" + pl.col("item").cast(pl.String)
    )


def with_fields(events: pl.DataFrame) -> pl.DataFrame:
    """With a price and one of 50 countries."""
    return events.with_columns(price=_ROW % 997 / 4, country=pl.format("c{}", _VISITOR % 50))


def with_logins(events: pl.DataFrame) -> pl.DataFrame:
    """A third sign in half way. Of their later events, one in ten is a server's, with no device."""
    place, length = _ROW.over("key"), pl.len().over("key")
    user = pl.when(_VISITOR % 3 == 0, place >= length // 2).then(pl.format("p{}", _VISITOR // 6))
    events = events.with_columns(user=user, link=user.is_not_null() & (place == length // 2))
    servers = pl.col("user").is_not_null() & ~pl.col("link") & (_ROW % 10 == 0)
    return events.with_columns(key=pl.when(~servers).then("key"))


def with_corrections(events: pl.DataFrame, first: int = 0) -> pl.DataFrame:
    """One event in 25 has another version 500 rows later. A quarter of those retract it."""
    events = events.with_columns(id=first + _ROW, version=1, row=_ROW)
    later = events.gather_every(25).with_columns(
        item=pl.col("item").shift(fill_value="/p0"),
        version=pl.when(_ROW % 4 == 0).then(3).otherwise(2),
        row=pl.col("row") + 500,
    )
    return pl.concat([events, later]).sort("row", maintain_order=True).drop("row")


def event_file(name: str) -> Path:
    path = scratch(f"{name}.jsonl")
    if not path.exists():
        as_events(sessions(name)).write_ndjson(draft := path.with_suffix(".part"))
        draft.rename(path)
    return path


def days_of(name: str, days: int) -> pl.LazyFrame:
    """The events on each of so many days, by other keys, and the latest day first."""
    day = pl.scan_ndjson(event_file(name))
    return pl.concat(
        day.with_columns(key=f"{n}-" + pl.col("key"), ts=pl.col("ts") - n * 86_400)
        for n in range(days)
    )


def labelled(seed: int) -> Iterator[tuple[str, list[list[str]], list[str]]]:
    """Each labelled set's name, sequences and labels: shuffled, and cut to 6,000."""
    for path in sorted((DATA / "labelled").glob("*.jsonl.gz")):
        rows = [orjson.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        rows = [rows[i] for i in np.random.default_rng(seed).permutation(len(rows))[:6000]]
        yield path.name.split(".")[0], [r["items"] for r in rows], [r["label"] for r in rows]
