"""Each preset, format, output and command, at one size and at ten times that."""

import gzip
import itertools
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from scripts.benchmarks._data import generated, scratch
from scripts.benchmarks._measure import Row, growth, seconds
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.settings import Settings

SMALL = 100_000
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/130"


class Event(NamedTuple):
    number: int
    key: int
    item: int
    time: datetime

    @property
    def iso(self) -> str:
        return self.time.isoformat()


class Message(NamedTuple):
    value: bytes
    offset: int
    timestamp: int = 0


def snowplow(e: Event) -> dict:
    return {
        "event": "page_view",
        "event_id": f"00000000-0000-4000-8000-{e.number:012}",
        "event_fingerprint": f"{e.number:032x}",
        "domain_userid": f"00000000-0000-4000-8000-{e.key:012}",
        "page_urlpath": f"/section-{e.item}/{e.number % 997}",
        "useragent": AGENT,
        "contexts_com_iab_snowplow_spiders_and_robots_1": [{"spiderOrRobot": False}],
        **dict.fromkeys(("derived_tstamp", "collector_tstamp", "etl_tstamp"), e.iso),
    }


def ga4(e: Event) -> dict:
    location = {"string_value": f"https://shop.example.com/{e.item}"}
    return {
        "user_pseudo_id": f"{e.key}.1700000000",
        "event_name": f"action_{e.item}",
        "event_timestamp": f"{e.time.timestamp() * 1e6:.0f}",
        "event_params": [{"key": "page_location", "value": location}],
        "batch_page_id": str(e.number // 3),
        "batch_ordering_id": "1",
        "batch_event_index": str(e.number % 3),
    }


def debezium(e: Event) -> dict:
    source = {"table": "movement", "ts_ms": int(e.time.timestamp() * 1000)}
    after = {"id": e.number, "encounter_id": e.key, "movement": f"ward {e.item}"}
    return {"payload": {"before": None, "after": after, "source": source, "op": "c"}}


def fhir(e: Event) -> dict:
    return {
        "resourceType": "Procedure",
        "id": f"p{e.number}",
        "status": "completed",
        "code": {"coding": [{"system": "http://snomed.info/sct", "code": str(e.item)}]},
        "subject": {"reference": f"Patient/{e.key}"},
        "performedDateTime": e.iso,
    }


def access_log(e: Event) -> str:
    request = f"GET /section-{e.item}/{e.number % 997} HTTP/2.0"
    return f'2001:db8::{e.key:x} - - [{e.time:%d/%b/%Y:%T %z}] "{request}" 200 512 "-" "{AGENT}"'


def hl7(e: Event) -> str:
    segments = (
        f"MSH|^~\\&|LAB|GENERAL|||{e.time:%Y%m%d%H%M%S}||ORU^R01|{e.number}|P|2.5",
        f"PID|1||{e.key}^^^GENERAL^MR",
        f"OBR|1|{e.number}|{e.number}|panel|||{e.time:%Y%m%d%H%M%S}",
        f"OBX|1|NM|test{e.item}||{e.number % 97}|mg/L||N|||F",
    )
    return "\r".join(segments) + "\r"


def lines(spell: Callable[[Event], object], header: str = "") -> Callable[[list[Event]], bytes]:
    def line(value: object) -> bytes:
        return value.encode() if isinstance(value, str) else orjson.dumps(value)

    return lambda events: header.encode() + b"\n".join(line(spell(e)) for e in events)


def by_key(events: list[Event]) -> Iterator[tuple[int, Iterator[Event]]]:
    return itertools.groupby(sorted(events, key=lambda e: e.key), lambda e: e.key)


def xes(events: list[Event]) -> bytes:
    named = '<string key="concept:name" value="{}"/>'.format
    traces = (
        f"<trace>{named(key)}"
        + "".join(
            f'<event>{named(e.item)}<date key="time:timestamp" value="{e.iso}"/></event>'
            for e in trace
        )
        + "</trace>"
        for key, trace in by_key(events)
    )
    return "\n".join(["<log>", *traces, "</log>"]).encode()


def spmf(events: list[Event]) -> bytes:
    rows = ("".join(f"{e.item} -1 " for e in trace) + "-2" for _, trace in by_key(events))
    return "\n".join(rows).encode()


plain = lines(lambda e: f"u{e.key},/p{e.item},{e.iso}", "key,item,ts\n")
omop = lines(
    lambda e: f"{e.number},{e.key},{e.item + 1},{e.time:%F},{e.time:%F %T}",
    "procedure_occurrence_id,person_id,procedure_concept_id,procedure_date,procedure_datetime\n",
)
sheet = lines(lambda e: f"{e.key};Step {e.item};{e.time:%d.%m.%Y %T}", "Case;Activity;Timestamp\n")

AS_MESSAGES = {
    "snowplow": (lines(snowplow), {}),
    "ga4": (lines(ga4), {}),
    "debezium": (lines(debezium), {"key": "after.encounter_id", "item": "after.movement"}),
    "fhir": (lines(fhir), {}),
    "hl7": (lines(hl7), {}),
    "access-log": (lines(access_log), {}),
}
PRESETS = AS_MESSAGES | {"omop": (omop, {}), "xes": (xes, {})}
FORMATS = {
    "gzipped CSV": (lambda events: gzip.compress(plain(events), 1), []),
    "a sheet with dates as 14.11.2023": (sheet, ["--timezone", "Europe/Berlin"]),
    "SPMF": (spmf, []),
}
OUTPUTS = "--out=a.csv", "--out=a.parquet", "--events-out=a.csv", "--report=a.html"


def events(size: int) -> list[Event]:
    return [
        Event(number, int(key[1:]), int(item[2:]), datetime.fromtimestamp(time, UTC))
        for number, (key, item, time) in enumerate(generated(size).rows())
    ]


def command(work: str, spell: Callable[[list[Event]], bytes], verb: str, *flags: object) -> Row:
    def words(size: int) -> list[object]:
        (path := scratch("feed")).write_bytes(spell(events(size)))
        return [verb, path, *flags]

    return growth(work, words, SMALL)


def messages(work: str, bodies: list[bytes], settings: Settings) -> Row:
    records = [Message(body, offset) for offset, body in enumerate(bodies)]
    reader, ledger = MessageReader(settings), Ledger()

    def microseconds(size: int) -> float:
        batches = [records[first : first + size] for first in range(0, len(records), size)]
        times = (seconds(lambda: [reader.events(b, ledger) for b in batches]) for _ in range(3))
        return min(times) * 1e6 / len(records)

    text = f"{microseconds(2000):.1f} µs; {microseconds(10):.0f} µs"
    assert not ledger.skipped, ledger.skipped
    return Row(f"{work}: a message, in batches of 2,000 and of 10", text)


def rows() -> Iterator[Row]:
    out = f"--out={scratch('finals.jsonl')}"
    for preset, (spell, fields) in PRESETS.items():
        flags = [f"--{name}={value}" for name, value in fields.items()]
        yield command(f"--preset {preset}", spell, "replay", "--preset", preset, *flags, out)
        if preset in AS_MESSAGES:
            bodies = spell(events(10_000)).split(b"\n")
            yield messages(preset, bodies, Settings(preset=preset, **fields))
    for name, (spell, flags) in FORMATS.items():
        yield command(name, spell, "replay", *flags, out)
    for flag, name in (output.split("=") for output in OUTPUTS):
        yield command(f"{flag} {Path(name).suffix}", plain, "replay", flag, scratch(name))
    yield command("inspect", plain, "inspect")
    yield command("patterns", plain, "patterns", "--min-support", 0.01)
