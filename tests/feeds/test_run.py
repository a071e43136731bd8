"""The new feeds from a real broker to finals."""

import collections
import csv
import itertools
import zlib

import orjson

from scripts.harness import eventually, fresh_name
from streamclust.kafka.admin import widen
from tests.feeds.producers import Producer
from tests.feeds.test_hl7 import EVENTS, FEED
from tests.support import read_lines

FORMS = "json", "avro", "protobuf"


def closing(shop):
    """Events so much later that they close all the shop's sequences."""
    return [
        {"key": f"last{n}", "item": "x", "ts": shop.events[-1]["ts"] + 9000} for n in range(500)
    ]


def comparable(finals):
    """A service closes by idleness what a replay closes because the input ends."""
    return sorted(orjson.dumps(final | {"reason": None}) for final in finals)


def test_every_form_gives_the_same_finals(cli, broker, registry, service_of, shop, tmp_path):
    producer, running = Producer(registry), []
    for form in FORMS:
        service, out = service_of(1), tmp_path / f"{form}.jsonl"
        broker.produce(service.topic, 0, producer.events(form, shop.events))
        flags = ["--schema-registry", registry, *shop.frozen]
        assert cli("replay", *service.kafka, *flags, "--gap", "10m", "--out", out).code == 0
        assert read_lines(out) == shop.finals
        broker.produce(service.topic, 0, producer.events(form, closing(shop)))
        service.start(*flags)
        running.append(service)
    for service in running:
        assert comparable(service.finals(len(shop.finals))) == comparable(shop.finals)


def test_reading_waits_for_the_registry(broker, registry, gateway, service_of, shop):
    """The schema changes midway, and the registry first hangs and then fails."""
    service, producer, half = service_of(1), Producer(registry), len(shop.events) // 2
    broker.produce(service.topic, 0, producer.events("avro", shop.events[:half]))
    daemon = service.start("--schema-registry", gateway.url, *shop.frozen, "--stuck-after", "1s")
    service.checkpointed(half)

    gateway.open.clear()
    gateway.answers["/"] = 503, b""
    broker.produce(
        service.topic, 0, producer.events("protobuf", shop.events[half:] + closing(shop))
    )
    eventually(lambda: "schema registry" in daemon.get("/readyz")[1])
    gateway.open.set()
    calls = len(gateway.calls)
    eventually(lambda: len(gateway.calls) >= calls + 3)
    assert "HTTP 503" in daemon.log
    assert daemon.get("/healthz")[0] == 200
    assert broker.group_offset(service.name, service.topic) == half

    gateway.answers.clear()
    assert comparable(service.finals(len(shop.finals))) == comparable(shop.finals)
    assert daemon.metric("records_skipped_total") == 0


def test_each_record_of_a_message_has_its_row(cli, broker, tmp_path):
    broker.produce(topic := broker.topic(1), 0, [*FEED, b"MSH|^~\\&|"])
    kafka = ["--brokers", broker.address, "--topic", topic]
    outcome = cli("replay", *kafka, "--preset", "hl7", "--events-out", tmp_path / "rows.csv")
    assert "1 filtered (first: partition 0, offset 2)" in outcome.err + outcome.out
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines(keepends=True)))
    assert [row["offset"] for row in rows if row["sequence"]] == list("001111222")
    assert len(rows) == len(EVENTS) + 2
    assert orjson.loads(rows[1]["message"])["OBX.3"] == "kg"


def split_over(broker, topics, events):
    """Each kind of event has its topic, and no key keeps to one partition."""
    shares = collections.defaultdict(list)
    for row, event in enumerate(events):
        topic, partitions = list(topics.items())[zlib.crc32(event["item"].encode()) % len(topics)]
        shares[topic, row % partitions].append(event)
    for (topic, partition), share in shares.items():
        broker.produce(topic, partition, share)


def test_several_topics_are_merged_in_event_time(cli, broker, service_of, shop, tmp_path):
    """Across a restart, at which the first topic has gained a partition."""
    service, third, out = service_of(1), len(shop.events) // 3, tmp_path / "out.jsonl"
    topics = {broker.topic(1, fresh_name("a")): 1, broker.topic(2, fresh_name("b")): 2}
    first, second = topics
    flags = ["--topic", second, "--topic", first, *shop.frozen]

    def checkpointed(records):
        eventually(lambda: sum(broker.group_offset(service.name, t) for t in topics) >= records)

    split_over(broker, topics, shop.events[:third])
    daemon = service.start(*flags)
    checkpointed(third)
    assert daemon.stop() == 0

    broker.administer(lambda client: widen(client, first, 2))
    topics[first] = 2
    split_over(broker, topics, shop.events[third:])
    replay = ["replay", "--brokers", broker.address, *flags, "--gap", "10m", "--out", out]
    assert cli(*replay).code == 0
    assert comparable(read_lines(out)) == comparable(shop.finals)

    for topic, partition in itertools.product(topics, range(2)):
        broker.produce(topic, partition, closing(shop))
    service.start("--topic", f"{first},{second}", *shop.frozen)
    assert comparable(service.finals(len(shop.finals))) == comparable(shop.finals)
    assert f"reads {first},{second}, not {first}" in service.refusal("--topic", first, *shop.frozen)
