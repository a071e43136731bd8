"""What can change under a service, or be changed in it, without starting over."""

import asyncio
import signal
import sys
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import orjson
import pytest
from aiokafka.admin import NewPartitions
from aiokafka.partitioner import murmur2

from scripts.chaos import comparable
from scripts.harness import eventually, fresh_name
from streamclust.columns.texts import Texts
from streamclust.daemon.connecting import connect
from streamclust.kafka.partitioners import java, librdkafka
from streamclust.kafka.topics import FOR_EVER, Topics
from tests.support import read_lines


def assert_finals_of_replay(service, shop):
    wanted = comparable(shop.finals, True)
    assert comparable(service.finals(wanted.total()), True) == wanted


def add_partitions(service, partitions):
    more = {service.topic: NewPartitions(partitions)}
    service.broker.administer(lambda client: client.create_partitions(more))
    eventually(lambda: service.broker.shape(service.topic).partitions == partitions)


def test_partitions_are_added_twice_under_two_instances(service_of, shop):
    service = service_of(2)
    service.produce(shop.events[:2000])
    daemons = [service.start(*shop.frozen) for _ in range(2)]
    service.checkpointed(2000)
    add_partitions(service, 3)
    service.produce(shop.events[2000:4000])
    service.checkpointed(4000)
    add_partitions(service, 5)
    service.produce(shop.events[4000:])
    assert_finals_of_replay(service, shop)
    assert [daemon.process.poll() for daemon in daemons] == [None, None]
    for topic in "assignments", "live":
        records = service.broker.records(f"{service.name}.{topic}")
        assert {r.partition - (murmur2(r.key) & 0x7FFFFFFF) % 2 for r in records} == {0}


def test_time_does_not_run_past_events_in_a_partition_just_added(service_of, shop):
    service = service_of(2)
    service.produce(shop.events[:4000])
    watchdog_asleep = (
        "from streamclust.__main__ import run; from streamclust.daemon import watchdog;"
        "watchdog._ROUND_SECONDS = 3600;"
        "run()"
    )
    program = [sys.executable, "-c", watchdog_asleep]
    service.start(*shop.frozen, "--regroup", "yes", program=program)
    service.checkpointed(4000)
    add_partitions(service, 3)
    service.produce(shop.events[4000:])
    assert_finals_of_replay(service, shop)


def test_a_backlog_from_another_partitioner_survives_a_crash_in_the_move(service_of, shop):
    service = service_of(3)
    service.produce(shop.events[:3000], java)
    daemon = service.start(*shop.frozen)
    service.checkpointed(3000)
    assert daemon.stop() == 0
    service.produce(shop.events[3000:], librdkafka)
    between_the_steps = (
        "import os; from streamclust.__main__ import run;"
        "from streamclust.daemon.clustering import Clustering;"
        "Clustering.forget_open = lambda _: os.kill(os.getpid(), 9);"
        "run()"
    )
    daemon = service.start(*shop.frozen, program=[sys.executable, "-c", between_the_steps])
    assert daemon.process.wait(120) == -signal.SIGKILL, daemon.log
    assert "is not where java would put it" in daemon.log
    service.broker.evict(service.name)
    service.start(*shop.frozen)
    assert_finals_of_replay(service, shop)


def test_one_stray_key_among_many_keeps_one_sequence(service_of):
    service = service_of(2)
    service.produce([{"key": f"u{n}", "item": "a", "ts": 100} for n in range(10_000)])
    daemon = service.start()
    service.checkpointed(10_000)
    assert not service.broker.shape(f"{service.name}.regrouped")
    stray = [{"key": "u77", "item": "b", "ts": 101}]
    service.produce(stray, lambda keys, partitions: 1 - java(keys, partitions))
    service.produce([{"key": f"last-{n}", "item": "a", "ts": 1e6} for n in range(20_000)])
    lengths = {final["key"]: final["length"] for final in service.finals(10_000)}
    assert (lengths.pop("u77"), Counter(lengths.values())) == (2, {1: 9999})
    assert "u77" not in daemon.log


def test_keys_under_an_unknown_partitioner_are_regrouped(service_of, shop):
    service = service_of(3)
    service.produce(shop.events, lambda keys, partitions: keys.hashes() % partitions)
    service.start(*shop.frozen)
    assert_finals_of_replay(service, shop)
    assert service.broker.shape(f"{service.name}.regrouped")


@pytest.mark.parametrize("partitioner", [java, librdkafka])
def test_a_first_key_that_fits_both_partitioners_leaves_both_open(service_of, shop, partitioner):
    service, keys = service_of(2), Texts.of(f"first-{n}" for n in range(9))
    [key, *_] = keys.take(np.flatnonzero(java(keys, 2) == librdkafka(keys, 2))).to_list()
    service.produce([shop.events[0] | {"key": key}])
    daemon = service.start(*shop.frozen)
    service.checkpointed(1)
    service.produce(shop.events, partitioner)
    service.checkpointed(1 + len(shop.events))
    assert daemon.stop() == 0
    assert not service.broker.shape(f"{service.name}.regrouped")


def test_a_backfill_and_a_service_share_the_sequences_at_the_handover(service_of, cli, shop):
    service, rules = service_of(2), ["--gap", "10m", "--end-item", "checkout", *shop.frozen]
    service.produce(shop.events)
    times = [event["ts"] for event in shop.events]
    handover = ["--handover", datetime.fromtimestamp(times[0] + 660, UTC).isoformat()]
    whole = map(orjson.loads, cli("replay", shop.file, *rules, "--out", "-").out.splitlines())
    wanted = comparable(whole, True)
    target = f"{service.name}.assignments"
    assert cli("replay", *service.kafka, *rules, *handover, "--out-topic", target).code == 0
    assert 0.1 < len(service.finals()) / wanted.total() < 0.9
    service.start(*rules, *handover)
    service.checkpointed(len(shop.events))
    eventually(lambda: comparable(service.finals(), True).total() >= wanted.total())
    assert comparable(service.finals(), True) == wanted


@pytest.mark.parametrize("regroup", ["no", "yes"])
def test_a_successor_with_another_gap_publishes_each_event_once(
    service_of, cli, shop, tmp_path, regroup
):
    service = service_of(2)
    # A day earlier, and so closed and published by the first service.
    earlier = [event | {"ts": event["ts"] - 86_400} for event in shop.events[:1000]]
    service.produce(earlier + shop.events[:3000])
    old = service.start("--model", shop.model, "--regroup", regroup)
    published = service.finals(len({event["key"] for event in earlier}))
    service.checkpointed(4000)

    name, service.name = service.name, fresh_name("successor")
    new = service.start("--handover", name, gap="20s")
    assert old.process.wait(120) == 0
    eventually(lambda: new.metric("events_consumed_total") == 3000)
    assert new.stop() == 0
    service.produce(shop.events[3000:])
    service.start(gap=None)
    service.name = name
    cli("replay", shop.file, "--gap", "20s", "--out", tmp_path / "new.jsonl")
    recut = comparable(read_lines(tmp_path / "new.jsonl"), False)
    assert recut != comparable(shop.finals, False)
    wanted = comparable(published, False) + recut
    assert comparable(service.finals(wanted.total()), False) == wanted
    numbers = [description["model"] for description in service.descriptions()]
    assert numbers == sorted(set(numbers))
    assert "has handed over to successor-" in service.refusal()


def test_a_successor_that_cannot_work_leaves_the_service_alone(stopped, shop):
    name, stopped.name = stopped.name, fresh_name("successor")
    assert "neither an ISO time nor a service" in stopped.refusal("--handover", "2026-13-01")
    assert "--urls 'raw', not 'path'" in stopped.refusal("--handover", name, "--urls", "path")
    stopped.name = name
    daemon = stopped.start()
    eventually(lambda: daemon.metric("open_sequences") == 200)


def test_a_model_is_installed_in_a_running_service(service_of, cli, shop, tmp_path):
    service, other, out = service_of(2), tmp_path / "other.model", tmp_path / "other.jsonl"
    install = ["model", "install", other, "--brokers", service.broker.address]
    install += ["--name", service.name]
    cli("replay", shop.file, "--gap", "10m", "-k", 2, "--urls", "path", "--save-model", other)
    assert "there is no service" in cli(*install).err
    service.produce(shop.events[:3000])
    pinned = service.start(*shop.frozen)
    service.checkpointed(3000)
    eventually(lambda: pinned.metric("leader"))
    assert "the model was made with --urls 'path'" in cli(*install).err
    cli("replay", shop.file, "--gap", "10m", "-k", 2, "--save-model", other)
    cli("replay", shop.file, "--gap", "10m", "--model", other, "--freeze", "--out", out)
    assert "runs with --freeze --model" in cli(*install).err
    assert pinned.stop() == 0

    daemons = [service.start("--freeze") for _ in range(2)]
    eventually(lambda: sum(d.metric("leader") * d.metric("partitions") for d in daemons) == 1)
    number = int(cli(*install).out.split()[3])
    assert number > shop.finals[0]["model"]
    eventually(lambda: [daemon.metric("model_number") for daemon in daemons] == [number] * 2)
    service.produce(shop.events[3000:])
    wanted = comparable([final | {"model": number} for final in read_lines(out)], True)
    assert comparable(service.finals(wanted.total()), True) == wanted
    assert {change["kind"] for change in service.descriptions()[-1]["lineage"]} >= {"retirement"}


def test_an_installed_model_is_published_under_todays_threshold(service_of, cli, shop):
    service = service_of(1)
    install = "model", "install", shop.model, "--brokers", service.broker.address
    service.broker.topic(1, f"{service.name}.layout", FOR_EVER)
    for start, (min_keys, shown) in enumerate([(11, False), (5, True)]):
        own = {"topic": service.topic, "name": service.name, "min_keys": min_keys}
        settings = service.broker.settings.model_copy(update=own)
        asyncio.run(connect(settings, Topics(settings)))  # as each start does
        for _ in range(2):  # the first time there is no model, and then one from the same file
            assert cli(*install, "--name", service.name).code == 0
        for description in service.descriptions()[2 * start :]:
            assert any(card["patterns"] for card in description["clusters"]) == shown
    assert len(service.descriptions()) == 4
