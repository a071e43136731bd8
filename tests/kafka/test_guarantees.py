"""Crashes, and the states that the daemon must refuse to carry on from."""

import asyncio
import random
import signal
import sys

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.errors import KafkaError

from scripts.chaos import chaos
from scripts.harness import eventually
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import Checkpoint, open_store
from streamclust.kafka.topics import MESSAGE_BYTES
from tests.kafka import crashing


def last_manifest(broker, topic, partition=0):
    records = broker.records(topic)
    return [r for r in records if r.key == blobs.MANIFEST and r.partition == partition][-1]


@pytest.mark.timeout(900)  # it starts seventeen daemons
def test_a_crash_after_any_step_of_a_checkpoint_loses_and_repeats_nothing(service_of, shop):
    service, part = service_of(1), shop.events[:300]
    broker, keys, sent = service.broker, len({event["key"] for event in part}), 0

    def send():
        """Each part is an hour after the one before, and so closes its sequences."""
        nonlocal sent
        later = 3600 * sent // len(part)
        broker.produce(service.topic, 0, [event | {"ts": event["ts"] + later} for event in part])
        sent += len(part)

    def start(kind, step, past):
        program = [sys.executable, crashing.__file__, kind, step, str(past)]
        return service.start(*shop.frozen, program=program)

    def committed():
        """The offset, once it is seen that the finals are just those of the events before it."""
        offset = blobs._manifest(last_manifest(broker, f"{service.name}.state")).note["offset"]
        closed = offset // len(part) - 1
        finals = service.finals(closed * keys)
        assert len({final["sequence"] for final in finals}) == len(finals) == closed * keys
        assert sum(final["length"] for final in finals) == closed * len(part)
        return offset

    def crashed(daemon, step, before):
        assert daemon.process.wait(120) == -signal.SIGKILL, daemon.log
        broker.evict(service.name)
        if step == "commit":
            eventually(lambda: committed() > before)
        else:
            assert committed() == before, step

    for step in crashing.STEPS:
        daemon = start("increment", step, sent + 2 * len(part))
        for _ in "a base", "an increment":
            send()
            service.checkpointed(sent)
        before = sent
        send()
        crashed(daemon, step, before)
        if step == "commit":
            before = sent
            send()
        crashed(start("base", step, before), step, before)

    daemon, before = service.start(*shop.frozen), sent
    send()
    service.checkpointed(sent)
    eventually(lambda: committed() == sent)
    assert daemon.metric("events_consumed_total") == sent - before
    assert daemon.metric("open_sequences") == keys
    assert daemon.metric("window_sequences") == len(service.finals())


@pytest.mark.parametrize(("frozen", "regroup"), [(True, True), (False, False)])
def test_a_short_chaos_run(broker, tmp_path, frozen, regroup):
    report = chaos(broker, tmp_path, events=40_000, kills=1, frozen=frozen, seed=7, regroup=regroup)
    assert "each once" in report


def test_opening_a_store_fences_its_last_writer_and_aborts_its_transaction(broker):
    topic_partition = TopicPartition(broker.topic(1, config={"cleanup.policy": "compact"}), 0)

    async def run():
        async with open_store(broker.settings, topic_partition) as zombie:
            await zombie.commit(Checkpoint([], blobs.compress(b"kept")), {})
            await zombie._writer.client.begin_transaction()
            await blobs.write(
                zombie._writer, topic_partition, blobs.compress(b"unfinished"), {}, None
            )
            async with open_store(broker.settings, topic_partition) as successor:
                assert await successor.load() == b"kept"
                with pytest.raises(KafkaError):
                    await zombie._writer.client.commit_transaction()
                await successor.commit(Checkpoint([], blobs.compress(b"next")), {})
        async with open_store(broker.settings, topic_partition) as store:
            assert await store.load() == b"next"

    asyncio.run(run())


def test_compaction_keeps_the_committed_pieces_and_nothing_that_they_replace(broker):
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}
    topic = broker.topic(1, config=eager | {"delete.retention.ms": "1"})
    topic_partition, noise = TopicPartition(topic, 0), random.Random(0).randbytes
    base, merged, last = noise(2 * MESSAGE_BYTES), noise(100), noise(MESSAGE_BYTES)
    old = [(0, noise(4 * MESSAGE_BYTES)), *((number, noise(100)) for number in range(1, 9))]
    between = [(number, noise(100)) for number in range(1, 5)]

    async def write():
        async with open_store(broker.settings, topic_partition) as store:
            for number, data in *old, (0, base), *between, (1, merged), (2, last):
                await store.commit(Checkpoint([], blobs.compress(data), piece=number), {})
            # Later pieces that were never committed must not shadow them.
            writer = store._writer
            for number in 0, 2:
                await writer.client.begin_transaction()
                data = blobs.compress(noise(100))
                await blobs.write(writer, topic_partition, data, {}, store.manifest, number)
                await writer.client.abort_transaction()

    async def load():
        async with open_store(broker.settings, topic_partition) as store:
            return await store.load()

    def compacted():
        broker.produce(topic, 0, [b""], [b"a new segment"])
        kept = [r for r in broker.records(topic) if r.key != b"a new segment"]
        return [r.key for r in kept] == [*(b"%d" % n for n in range(6)), blobs.MANIFEST]

    asyncio.run(write())
    assert asyncio.run(load()) == base + merged + last
    eventually(compacted)
    assert asyncio.run(load()) == base + merged + last


def test_contradicting_settings_and_a_changed_topic_are_refused(stopped):
    assert "made with --gap 600.0, not 60.0: leave" in stopped.refusal("--gap", "1m")
    assert "made with --urls 'raw'" in stopped.refusal("--urls", "path")
    assert f"reads {stopped.topic}" in stopped.refusal("--topic", stopped.broker.topic(2))
    daemon = stopped.start("--regroup", "no")
    eventually(lambda: daemon.metric("partitions") == 2)
    stopped.broker.administer(
        lambda client: client.create_partitions({stopped.topic: NewPartitions(3)})
    )
    assert daemon.process.wait(60) == 1
    assert "has 3 partitions and had 2" in daemon.log
    rescued = stopped.folder / "rescued.model"
    assert "has 3 partitions and had 2" in stopped.refusal(
        "--regroup", "no", "--save-model", rescued
    )
    assert rescued.read_bytes() == (stopped.folder / "shop.model").read_bytes()


def test_of_two_instances_that_race_with_different_gaps_one_carries_on(service_of, cli, shop):
    service = service_of(2)
    gaps = {service.start(*shop.frozen, "--regroup", "no", gap=gap): gap for gap in ("9m", "8m")}
    eventually(lambda: [daemon.metric("partitions") for daemon in gaps] == [1, 1], 240)
    cli("send", shop.file, *service.kafka)
    [loser] = eventually(lambda: [daemon for daemon in gaps if daemon.process.poll() == 1])
    assert "was made with --gap" in loser.log
    del gaps[loser]
    service.checkpointed(len(shop.events))
    assert [daemon.stop() for daemon in gaps] == [0]
    successor = service.start(gap=None)
    eventually(lambda: successor.metric("open_sequences") == 120)


def test_a_damaged_newer_or_deleted_snapshot_is_refused(stopped):
    broker, state = stopped.broker, f"{stopped.name}.state"
    manifest = last_manifest(broker, state)
    fields = orjson.loads(manifest.value)
    fields["pieces"].append([manifest.offset + 1, 1, 0])
    key = b"%d" % sum(chunks for _, chunks, _ in fields["pieces"][:-1])
    broker.produce(state, 0, [b"garbage", fields], [key, blobs.MANIFEST])
    assert f"partition 0 of {state} is damaged: start under a new --name" in stopped.refusal()
    broker.produce(state, 0, [fields | {"format": 99}], [blobs.MANIFEST])
    assert "has format 99 and this release reads up to 2: upgrade" in stopped.refusal()
    broker.administer(lambda client: client.delete_topics([state]))
    assert "there is no snapshot" in stopped.refusal()


def test_records_lost_to_retention_stop_the_service_until_the_loss_is_accepted(stopped):
    stopped.produce([{"key": stopped.keys_in(0, 1)[0], "item": "home", "ts": 100}] * 50)
    doomed = {TopicPartition(stopped.topic, 0): RecordsToDelete(120)}
    stopped.broker.administer(lambda client: client.delete_records(doomed))
    assert "retention has deleted offsets 100 to 119" in stopped.refusal()
    daemon = stopped.start("--accept-loss")
    stopped.checkpointed(250)
    assert (daemon.metric("records_lost_total"), daemon.metric("open_sequences")) == (20, 200)


def test_a_stuck_consumer_fails_its_health_check(stopped):
    deaf = (
        "import asyncio, aiokafka; from streamclust.__main__ import run;"
        "poll = aiokafka.AIOKafkaConsumer.getmany;"
        "aiokafka.AIOKafkaConsumer.getmany = lambda self, **options:"
        "  asyncio.sleep(1e6) if self._group_id else poll(self, **options);"
        "run()"
    )
    daemon = stopped.start("--stuck-after", "3s", program=[sys.executable, "-c", deaf])
    eventually(lambda: daemon.metric("partitions") == 2)
    assert daemon.get("/healthz")[0] == 200
    stopped.produce([{"key": stopped.keys_in(1, 1)[0], "item": "home", "ts": 100}])
    eventually(
        lambda: daemon.get("/healthz") == (503, f"stuck on partition 1 of {stopped.topic}\n")
    )


def test_a_missing_topic_is_named(service_of):
    assert "there is no topic 'absent'" in service_of(1).refusal("--topic", "absent")
