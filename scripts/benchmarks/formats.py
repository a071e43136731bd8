"""Avro, Protobuf, HL7, FHIR and Snowplow's TSV through `run`, beside JSON of the same size."""

import gzip
import io
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import fastavro
import orjson
from google.protobuf.message_factory import GetMessageClass

from scripts.benchmarks._data import DATA, as_events, scratch, sessions
from scripts.benchmarks._measure import Row, verdict
from scripts.benchmarks.daemon import cpu_until, fill, start
from scripts.benchmarks.ingest import segment_call
from scripts.harness import Broker, fresh_name
from streamclust.ingest.decoders.snowplow import COLUMNS
from streamclust.ingest.schemas.protoc import compile_file

MESSAGES = 400_000
TIMES = "originalTimestamp", "sentAt", "receivedAt", "timestamp"


class Feed(NamedTuple):
    """Messages, and the flags that read them."""

    name: str
    keys: list[bytes]
    bodies: list[bytes]
    flags: list[object]
    has_target: bool = True


def calls(size: int) -> Iterator[tuple[bytes, dict]]:
    for row, (key, item, time) in enumerate(as_events(sessions("msnbc")).head(size).rows()):
        iso = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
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


def avro(size: int) -> Feed:
    keys, documents = zip(*calls(size), strict=True)
    schema = avro_type("call", documents[0] | {"event": ""})
    (path := scratch("call.avsc")).write_bytes(orjson.dumps(schema))
    parsed, bodies = fastavro.parse_schema(schema), []
    for call in documents:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, with_times(call))
        bodies.append(out.getvalue())
    return Feed("Segment calls in Avro", list(keys), bodies, ["--preset=segment", "--schema", path])


def protobuf(size: int) -> Feed:
    keys, documents = zip(*calls(size), strict=True)
    head = 'syntax = "proto3"; import "google/protobuf/timestamp.proto";'
    (path := scratch("call.proto")).write_text(
        head + proto_message("Call", documents[0] | {"event": ""})
    )
    kind = GetMessageClass(compile_file(path).message_types_by_name["Call"])
    bodies = [kind(**with_times(call)).SerializeToString() for call in documents]
    return Feed(
        "Segment calls in Protobuf", list(keys), bodies, ["--preset=segment", "--schema", path]
    )


def snowplow(size: int) -> Feed:
    robots = {"schema": "iglu:com.iab.snowplow/spiders_and_robots/jsonschema/1-0-0"}
    contexts = orjson.dumps({"data": [robots | {"data": {"spiderOrRobot": False}}]}).decode()
    keys, bodies = [], []
    for key, call in calls(size):
        page, time = call["properties"], call["timestamp"][:23].replace("T", " ")
        cells = {"event": "page_view", "event_id": call["messageId"], "derived_contexts": contexts}
        cells |= {"domain_userid": call["anonymousId"], "useragent": call["context"]["userAgent"]}
        cells |= {"page_urlpath": page["path"], "page_url": page["url"]}
        cells |= {name: time for name in COLUMNS if name.endswith("_tstamp")}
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
    return repeated("HL7, of 3.8 events each", samples, size, "--preset=hl7")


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


def rate(broker: Broker, feed: Feed) -> float:
    """Messages a CPU-second."""
    topic, name, size = fill(broker, feed.keys, feed.bodies), fresh_name("bench"), len(feed.keys)
    with start(broker, topic, name, *feed.flags, "-k", 8) as daemon:
        seconds = cpu_until(daemon, lambda: broker.group_offset(name, topic) >= size)
    broker.administer(lambda client: client.delete_topics([topic]))
    return size / seconds


def row(broker: Broker, feed: Feed) -> Row:
    ours, peer = rate(broker, feed), rate(broker, json_like(feed))
    size = sum(map(len, feed.bodies)) / len(feed.bodies)
    work = f"{feed.name}, {size:,.0f} bytes: messages a CPU-second"
    met = verdict("50%", 2 * ours >= peer) if feed.has_target else ""
    return Row(work, f"{ours:,.0f}", f"as JSON: {peer:,.0f}", f"{ours / peer:.0%}", met)


def rows() -> Iterator[Row]:
    with Broker(scratch("kafka")) as broker:
        for make in avro, protobuf, hl7, fhir, snowplow:
            yield row(broker, make(MESSAGES))
