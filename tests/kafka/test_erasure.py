"""Erasing from a running service, down to the bytes of its topics."""

import asyncio
import hmac
import sys
from pathlib import Path

import cramjam
import orjson
from aiokafka import TopicPartition

from scripts.harness import eventually, fresh_name
from streamclust.kafka.clients import consumer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import COMPACTED
from tests.erasure.traces import found_in, spellings

SECRET, START = "s3cret", 1_700_000_000
STORES = {"state": 2, "summaries": 2, "forwarded": 2, "model": 1, "current": 2}  # partitions
ZSTD = b"\x28\xb5\x2f\xfd"


def visit(key, items, time, user=None):
    """Only its last event names the user."""
    events = [{"key": key, "item": item, "ts": START + time + n} for n, item in enumerate(items)]
    return [*events[:-1], events[-1] | {"user": user}]


def crowd(first, stop):
    journeys = ["home", "search", "basket"], ["blog", "article", "share"]
    return [e for n in range(first, stop) for e in visit(f"k{n}", journeys[n % 2], 10 * n)]


def in_order(*parts):
    return sorted((event for part in parts for event in part), key=lambda event: event["ts"])


def scan(broker, topic, wanted):
    """Of every record that the broker will give, aborted or not. Each blob here is one chunk."""
    partitions = broker.shape(topic).partitions

    async def records():
        options = {"isolation_level": "read_uncommitted", "fetch_max_wait_ms": 10}
        async with consumer(broker.settings, **options) as reader:
            sources = (TopicPartition(topic, number) for number in range(partitions))
            return [
                record
                for source in sources
                async for batch in read(reader, source, *await bounds(reader, source))
                for record in batch
            ]

    parts = (part for each in asyncio.run(records()) for part in (each.key, each.value) if part)
    plain = (bytes(cramjam.zstd.decompress(p)) if p.startswith(ZSTD) else p for p in parts)
    return set().union(*(found_in(each, wanted) for each in plain))


def current(service):
    latest = {r.key: r.value for r in service.broker.records(f"{service.name}.current")}
    return {key.decode(): orjson.loads(value) for key, value in latest.items() if value}


def test_no_topic_keeps_a_trace_though_the_leader_dies_midway(service_of, cli, tmp_path):
    service, secret = service_of(2), tmp_path / "secret"
    broker, name = service.broker, service.name
    secret.write_text(SECRET)
    for topic, partitions in STORES.items():  # nothing is compacted until the test has looked
        held = {"segment.ms": "1000", "min.compaction.lag.ms": "600000"}
        broker.topic(partitions, f"{name}.{topic}", COMPACTED | held)
    rare = ["her-rare-drug", "her-rare-test", "her-rare-drug"]
    theirs = in_order(
        visit("ann-old-phone", ["home", "home"], 0, "ann-herself"),  # which leaves the window
        *(visit("ann-laptop", rare, time, "ann-herself") for time in range(2000, 3000, 70)),
        visit(None, ["her-rare-test"], 2985, "ann-herself"),  # from a server
        visit("some-visitor", ["home", "his-open-page"], 2995),
    )
    events = in_order(crowd(0, 300), theirs)
    for partition in 0, 1:
        broker.produce(service.topic, partition, events[partition::2])
    words = "--person", "user", "--key-secret-file", secret, "--algorithm", "psclu", "-k", 3
    words += "--window", 160, "--first-fit-at", 280, "--lateness", 0, "--log-level", "debug"
    words += "--key", "key or user", "--follow-logins", "10m"
    program = [sys.executable, Path(__file__).with_name("dying_leader.py"), tmp_path / "fuse"]
    daemons = [service.start(*words, gap="1m", program=program) for _ in range(2)]
    service.finals(280)
    eventually(lambda: all(daemon.metric("partitions") for daemon in daemons))

    ids = "ann-herself", "ann-laptop", "ann-old-phone", "some-visitor"
    hashed = [hmac.digest(SECRET.encode(), each.encode(), "sha256")[:16].hex() for each in ids]
    wanted = spellings(*ids, *hashed, *rare, "his-open-page")
    person, laptop, phone, visitor = (each.encode() for each in hashed)

    def traces(topic):
        return scan(broker, f"{name}.{topic}", wanted)

    assert {person, laptop, phone, visitor, b"his-open-page"} <= traces("regrouped")
    eventually(lambda: {person, laptop, visitor, b"his-open-page"} <= traces("state"))
    eventually(lambda: {person, laptop, phone, visitor} <= traces("current"))
    assert {b"her-rare-drug", spellings(hashed[0])[1]} <= traces("summaries")
    assert b"her-rare-drug" in traces("model")
    others = current(service).keys() - set(hashed)

    (tmp_path / "persons").write_text("ann-herself\nnobody-at-all\n")
    erase = "erase", "--brokers", broker.address, "--name", name, "--key", "some-visitor"
    assert "was made with a key secret" in cli(*erase).err
    result = cli(*erase, "--persons-from", tmp_path / "persons", "--key-secret-file", secret)
    assert result.code == 0, result
    assert f"answers in {name}.current: 3" in result.out
    assert "nothing of 1 of the 3 ids" in result.out
    assert "is fitted without them" in result.out
    [survivor] = [daemon for daemon in daemons if daemon.process.poll() is None]
    assert current(service).keys() >= others
    assert current(service).keys().isdisjoint(hashed)

    eager = {"min.compaction.lag.ms": "0", "max.compaction.lag.ms": "1000"}
    broker.configure(f"{name}.current", {"delete.retention.ms": "1"})
    # The quiet ones first, as the broker's one cleaner would prefer the busy ones for ever.
    for topics in ("current", "model"), ("summaries", "state", "forwarded"):
        for topic in topics:
            broker.configure(f"{name}.{topic}", eager)
        eventually(lambda topics=topics: not any(map(traces, topics)), what=f"clean {topics}")
    assert not any(map(traces, ("regrouped", "layout", "erasures")))
    said = result.out + survivor.get("/metrics")[1] + "".join(each.log for each in daemons)
    assert not found_in(said.encode(), wanted)


def test_a_request_waits_for_its_service_and_the_list_keeps_them_out_of_a_rebuild(
    service_of, cli, shop, tmp_path
):
    service, erased = service_of(1), tmp_path / "erased"
    erase = "erase", "--brokers", service.broker.address, "--name", service.name
    assert "there is no service" in cli(*erase, "--key", "ann").err
    service.produce(events := in_order(crowd(0, 20), visit("ann", ["home", "pay"], 100)))
    service.broker.produce(service.topic, 0, [None], [b"k19"])  # a tombstone asks for nothing
    daemon = service.start(*shop.frozen)
    service.checkpointed(len(events) + 1)
    assert daemon.stop() == 0
    assert "has no --person" in cli(*erase, "--person", "ann").err
    assert "does not hash keys" in cli(*erase, "--key", "ann", "--hashed").err
    result = cli(*erase, "--key", "ann", "--timeout", "0.5s")
    assert (result.code, "no instance has answered" in result.err) == (1, True)
    assert cli(*erase, "--save-list", erased).code == 0

    service.start(*shop.frozen)
    old, service.name = service.name, fresh_name("rebuilt")
    rebuilt = service.start(*shop.frozen, "--erased", erased)
    everyone = {f"k{n}" for n in range(20)}
    eventually(lambda: current(service).keys() == everyone)
    assert rebuilt.metric("records_skipped_total", reason="erased") == 2
    assert not scan(service.broker, f"{service.name}.live", [b'"ann"'])

    service.name = old
    eventually(lambda: current(service).keys() == everyone)
    eventually(lambda: b"done" in [r.key for r in service.broker.records(f"{old}.erasures")])
    later = {"key": "ann", "item": "home", "ts": 4_000_000_000}
    service.produce([*visit("ann", ["home", "pay"], 100), later])
    assert eventually(lambda: current(service).get("ann"))["length"] == 1
