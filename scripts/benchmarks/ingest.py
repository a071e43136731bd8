"""Reading events: wide nested JSON beside DuckDB, and Kafka messages."""

import sys
from collections.abc import Iterator
from pathlib import Path

import orjson
import polars as pl

from scripts.benchmarks._data import as_events, scratch, sessions
from scripts.benchmarks._measure import Row, process, race
from scripts.benchmarks.feeds import messages
from scripts.harness import STREAMCLUST
from streamclust.settings import Settings

MESSAGES = 100_000
# The fields that the segment preset reads, and nothing else done with them.
EXTRACTION = """
import sys, duckdb
flat = "type messageId userId anonymousId previousId event name timestamp receivedAt".split()
columns = dict.fromkeys(flat, "VARCHAR")
columns |= {"properties": "STRUCT(path VARCHAR)", "context": "STRUCT(userAgent VARCHAR)"}
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''
    SELECT * EXCLUDE (properties, context), properties.path, context.userAgent
    FROM read_ndjson('{sys.argv[1]}', columns={columns})''').to_arrow_table()
"""


def rows() -> Iterator[Row]:
    out = scratch("finals.jsonl")
    for name in "fifa", "msnbc":
        wide = _wide_file(name)
        replay = [*STREAMCLUST, "replay", wide, "--preset", "segment", "-k", 8, "--out", out]
        peer = process(sys.executable, "-c", EXTRACTION, wide)
        work = f"{name.upper()} as Segment calls, {wide.stat().st_size / 1e9:.1f} GB"
        yield race(f"{work}, whole sequences", process(*replay, "--gap", "none"), peer, 0.5)
        yield race(f"{work}, the preset's gap of 30m", process(*replay), peer, 0.5)

    plain = as_events(sessions("fifa")).head(MESSAGES).write_ndjson().encode().splitlines()
    with _wide_file("fifa").open("rb") as file:
        calls = [next(file) for _ in range(MESSAGES // 10)]
    yield messages("plain", plain, Settings())
    yield messages("segment", calls, Settings(preset="segment"))


def _wide_file(name: str) -> Path:
    path = scratch(f"{name}-segment.jsonl")
    if not path.exists():
        events = as_events(sessions(name))
        times = (events["ts"] * 1_000_000).cast(pl.Datetime).dt.strftime("%FT%T%.3fZ")
        with (draft := path.with_suffix(".part")).open("wb") as file:
            for row, event in enumerate(zip(events["key"], events["item"], times, strict=True)):
                file.write(
                    orjson.dumps(segment_call(row, *event), option=orjson.OPT_APPEND_NEWLINE)
                )
        draft.rename(path)
    return path


def segment_call(row: int, key: str, item: str, time: str) -> dict[str, object]:
    """Most are views of a page with an id in its path; a third of the visitors are logged in."""
    path = f"/section-{item}/{row % 997}"
    page = {
        "path": path,
        "referrer": "https://www.example.org/search",
        "search": "?utm_source=mail",
        "title": f"Section {item}",
        "url": f"https://shop.example.com{path}?utm_source=mail",
    }
    tracked = int(item) % 5 == 0
    return {
        "type": "track" if tracked else "page",
        **({"event": f"Action {item}"} if tracked else {}),
        "messageId": f"ajs-next-{row:032x}",
        "userId": key if int(key[1:]) % 3 == 0 else None,
        "anonymousId": f"00000000-0000-4000-8000-{key[1:]:0>12}",
        "properties": page,
        "context": {
            "campaign": {"name": "spring", "source": "mail", "medium": "email"},
            "ip": "192.0.2.10",
            "library": {"name": "analytics.js", "version": "next-1.70.0"},
            "locale": "en-GB",
            "page": page,
            "timezone": "Europe/London",
            "userAgent": f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/1{key[-2:]}",
        },
        "integrations": {},
        **dict.fromkeys(("originalTimestamp", "sentAt", "receivedAt", "timestamp"), time),
        "version": 2,
    }
