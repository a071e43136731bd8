"""The new feeds from a real broker to finals."""

import csv

import orjson

from scripts.harness import eventually
from tests.feeds.producers import Producer
from tests.feeds.test_hl7 import EVENTS, FEED
from tests.support import read_lines

FORMS = "json", "avro", "protobuf"


def comparable(finals):
    """A service closes by idleness what a replay closes because the input ends."""
    return sorted(orjson.dumps(final | {"reason": None}) for final in finals)


def test_every_form_gives_the_same_finals(cli, broker, registry, service_of, shop, tmp_path):
    producer, running = Producer(registry), []
    closing = [
        {"key": f"last{n}", "item": "x", "ts": shop.events[-1]["ts"] + 9000} for n in range(50)
    ]
    for form in FORMS:
        service, out = service_of(1), tmp_path / f"{form}.jsonl"
        broker.produce(service.topic, 0, producer.events(form, shop.events))
        flags = ["--schema-registry", registry, *shop.frozen]
        assert cli("replay", *service.kafka, *flags, "--gap", "10m", "--out", out).code == 0
        assert read_lines(out) == shop.finals
        broker.produce(service.topic, 0, producer.events(form, closing))
        service.start(*flags)
        running.append(service)
    for service in running:
        assert comparable(service.finals(len(shop.finals))) == comparable(shop.finals)


def test_reading_waits_for_the_registry(broker, registry, gateway, service_of, shop):
    """The schema changes midway, and the registry first hangs and then fails."""
    service, producer, half = service_of(1), Producer(registry), len(shop.events) // 2
    closing = [
        {"key": f"last{n}", "item": "x", "ts": shop.events[-1]["ts"] + 9000} for n in range(50)
    ]
    broker.produce(service.topic, 0, producer.events("avro", shop.events[:half]))
    daemon = service.start("--schema-registry", gateway.url, *shop.frozen, "--stuck-after", "1s")
    service.checkpointed(half)

    gateway.open.clear()
    gateway.answers["/"] = 503, b""
    broker.produce(service.topic, 0, producer.events("protobuf", shop.events[half:] + closing))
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
