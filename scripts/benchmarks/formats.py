"""Avro, Protobuf, HL7, FHIR and Snowplow's TSV through `run`, beside JSON of the same size."""

import gzip
import io
import itertools
import statistics
import time
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import fastavro
import orjson
from google.protobuf.message_factory import GetMessageClass

from scripts.benchmarks._data import DATA, as_events, scratch, sessions
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.daemon import TURNS, cpu_until, fill, scraped, spread_of_rates, start
from scripts.benchmarks.ingest import segment_call
from scripts.harness import Broker, fresh_name, schema_registry
from streamclust.ingest.decoders.snowplow import COLUMNS
from streamclust.ingest.schemas.protoc import compile_file

MESSAGES = 800_000
TIMES = "originalTimestamp", "sentAt", "receivedAt", "timestamp"


class Feed(NamedTuple):
    """Messages, and the flags that read them."""

    name: str
    keys: list[bytes]
    bodies: list[bytes]
    flags: list[object]
    has_target: bool = True
    events_each: float = 1


def calls(size: int) -> Iterator[tuple[bytes, dict]]:
    for row, (key, item, seconds) in enumerate(as_events(sessions("msnbc")).head(size).rows()):
        iso = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
        call = segment_call(row, key, item, iso)
        del call["integrations"]
        yield key.encode(), call


def with_times(call: dict) -> dict:
    return call | {name: datetime.fromisoformat(call[name]) for name in TIMES}


def avro_type(name: str, value: object, path: str = "") -> object:
    if isinstance(value, dict):
        path += name.title()
        fields = [{"name": n, "type": avro_type(n, v, path)} for n, v in value.items()]
        return {"type": "record", "name": path, "fields": fields}
    if name in TIMES:
        return {"type": "long", "logicalType": "timestamp-millis"}
    return "int" if isinstance(value, int) else ["null", "string"]


def proto_message(name: str, document: dict) -> str:
    lines = []
    for number, (field, value) in enumerate(document.items(), 1):
        kind = "int32" if isinstance(value, int) else "string"
        kind = "google.protobuf.Timestamp" if field in TIMES else kind
        if isinstance(value, dict):
            lines.append(proto_message(kind := field.title(), value))
        lines.append(f"{kind} {field} = {number};")
    return f"message {name} {{ {' '.join(lines)} }}"


def registered(registry: str, kind: str, schema: str) -> bytes:
    """The prefix of this schema's messages."""
    request = urllib.request.Request(
        f"{registry}/subjects/{fresh_name(kind)}/versions",
        orjson.dumps({"schemaType": kind, "schema": schema}),
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return b"\0" + orjson.loads(response.read())["id"].to_bytes(4)


def avro(size: int, registry: str) -> Feed:
    keys, documents = zip(*calls(size), strict=True)
    schema = avro_type("call", documents[0] | {"event": ""})
    prefix = registered(registry, "AVRO", orjson.dumps(schema).decode())
    parsed, bodies = fastavro.parse_schema(schema), []
    for call in documents:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, with_times(call))
        bodies.append(prefix + out.getvalue())
    flags = ["--preset=segment", "--schema-registry", registry]
    return Feed("Segment calls in Avro", list(keys), bodies, flags)


def protobuf(size: int, registry: str) -> Feed:
    keys, documents = zip(*calls(size), strict=True)
    head = 'syntax = "proto3"; import "google/protobuf/timestamp.proto";'
    (path := scratch("call.proto")).write_text(
        head + proto_message("Call", documents[0] | {"event": ""})
    )
    kind = GetMessageClass(compile_file(path).message_types_by_name["Call"])
    prefix = registered(registry, "PROTOBUF", path.read_text()) + b"\0"  # its first type
    bodies = [prefix + kind(**with_times(call)).SerializeToString() for call in documents]
    flags = ["--preset=segment", "--schema-registry", registry]
    return Feed("Segment calls in Protobuf", list(keys), bodies, flags)


def snowplow(size: int) -> Feed:
    robots = {"schema": "iglu:com.iab.snowplow/spiders_and_robots/jsonschema/1-0-0"}
    contexts = orjson.dumps({"data": [robots | {"data": {"spiderOrRobot": False}}]}).decode()
    keys, bodies = [], []
    for key, call in calls(size):
        page, stamp = call["properties"], call["timestamp"][:23].replace("T", " ")
        cells = {"event": "page_view", "event_id": call["messageId"], "derived_contexts": contexts}
        cells |= {"domain_userid": call["anonymousId"], "useragent": call["context"]["userAgent"]}
        cells |= {"page_urlpath": page["path"], "page_url": page["url"]}
        cells |= {name: stamp for name in COLUMNS if name.endswith("_tstamp")}
        keys.append(key)
        bodies.append("\t".join(cells.get(name, "") for name in COLUMNS).encode())
    return Feed("Snowplow's TSV", keys, bodies, ["--preset=snowplow"], has_target=False)


def repeated(name: str, samples: list[tuple[bytes, bytes]], size: int, *flags: object) -> Feed:
    """Each round of the samples, which come with their patients' ids, is of other patients."""
    keys, bodies = [], []
    for row, (key, body) in enumerate(itertools.islice(itertools.cycle(samples), size)):
        keys.append(b"%dx%s" % (row // len(samples), key))
        bodies.append(body.replace(key, keys[-1]))
    return Feed(name, keys, bodies, [*flags, "--gap=5200w"])


def hl7(size: int) -> Feed:
    text = gzip.decompress((DATA / "clinical" / "simulated_hospital.hl7.gz").read_bytes())
    bodies = text.strip().split(b"\n\n")
    patients = [body.partition(b"\rPID|")[2].split(b"|")[2].partition(b"^")[0] for body in bodies]
    samples = list(zip(patients, bodies, strict=True))
    return repeated("HL7, of 3.8 events each", samples, size, "--preset=hl7")._replace(
        events_each=3.8
    )


def fhir(size: int) -> Feed:
    paths = sorted(DATA.glob("clinical/synthea-fhir/*.gz"))
    bodies = [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
    samples = [(body.partition(b'"Patient/')[2][:36], body) for body in bodies]
    samples = sorted(each for each in samples if each[0])
    return repeated("Synthea's FHIR resources", samples, size, "--preset=fhir")


def json_like(feed: Feed) -> Feed:
    """Segment calls, cut down or filled up to the feed's mean size."""
    size = sum(map(len, feed.bodies)) // len(feed.bodies)
    spare = [("context", name) for name in ("page", "campaign", "library", "timezone", "locale")]
    spare += [("properties", name) for name in ("url", "referrer", "search", "title")]
    keys, bodies = [], []
    for key, call in calls(len(feed.bodies)):
        for outer, name in spare:
            if len(orjson.dumps(call)) > size:
                del call[outer][name]
        call["note"] = "x" * (size - len(orjson.dumps(call)) - len(',"note":""'))
        keys.append(key)
        bodies.append(orjson.dumps(call))
    return Feed("JSON", keys, bodies, ["--preset=segment"])


def rate(broker: Broker, topic: str, feed: Feed) -> float:
    """Messages a CPU-second, past the first third."""
    flags = *feed.flags, "-k", 8, "--first-fit-after", "1s"  # as no patient's sequence closes
    with start(broker, topic, name := fresh_name("bench"), *flags) as daemon:
        while (first := scraped(daemon)).events < MESSAGES * feed.events_each / 3:
            time.sleep(0.3)
        cpu_until(daemon, lambda: broker.group_offset(name, topic) >= MESSAGES)
        last = scraped(daemon)
        assert daemon.metric("provisionals_total")
    assert first.events < 0.8 * last.events, "the backlog is too short to time"
    return MESSAGES * (1 - first.events / last.events) / (last.cpu_seconds - first.cpu_seconds)


def row(broker: Broker, feed: Feed) -> Row:
    """The two take turns."""
    topics = {fill(broker, each.keys, each.bodies): each for each in (feed, json_like(feed))}
    turns = ([rate(broker, *each) for each in topics.items()] for _ in range(TURNS))
    ours, peer = zip(*turns, strict=True)
    for topic in topics:
        broker.delete(topic)
    share = statistics.median(ours) / statistics.median(peer)
    return Row(
        f"{feed.name}, {statistics.fmean(map(len, feed.bodies)):,.0f} bytes: a CPU-second",
        spread_of_rates(ours),
        f"as JSON: {spread_of_rates(peer)}",
        f"{share:.0%}",
        verdict("50%", share >= 0.5) if feed.has_target else "",
    )


def rows() -> Iterator[Row]:
    with Broker(scratch("kafka")) as broker:
        with schema_registry(scratch("registry")) as registry:
            for make in avro, protobuf:
                yield row(broker, make(MESSAGES, registry))
        for make in hl7, fhir, snowplow:
            yield row(broker, make(MESSAGES))
