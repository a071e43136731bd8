"""Trouble in the cluster is cured, or stops the service with its cause. It never goes unseen."""

import asyncio
import random
import sys

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.protocol.admin import CreateAclsRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from scripts.chaos import comparable
from scripts.harness import eventually, fresh_name
from streamclust.kafka.admin import configure, ensure
from streamclust.kafka.clients import admin
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.topics import COMPACTED, PROMPT_COMPACTION, Plan
from tests.support import write_lines

TOPIC, GROUP, TRANSACTIONAL_ID = 2, 3, 5
READ, WRITE, CREATE = 3, 4, 5
PREFIXED, ALLOW = 4, 3
EAGER = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.001", "delete.retention.ms": "0"}


def test_an_input_made_anew_is_refused_or_read_from_its_start(stopped):
    broker = stopped.broker
    broker.delete(stopped.topic)
    eventually(lambda: not broker.shape(stopped.topic))
    broker.topic(2, stopped.topic)
    for partition, count in (0, 150), (1, 100):
        keys = stopped.keys_in(partition, count, "new")
        stopped.produce([{"key": key, "item": "a", "ts": 100} for key in keys])
    assert "so the topic was made anew: give --accept-loss" in stopped.refusal()
    daemon = stopped.start("--accept-loss")
    eventually(lambda: daemon.metric("open_sequences") == 200 + 250)


def test_each_missing_acl_is_named_and_the_documented_ones_are_enough(service_of, shop):
    service = service_of(1)
    secure = service.broker.secure
    service.produce(shop.events)
    login = ["--brokers", secure.address, "--tls-ca", secure.authority, "--sasl-user", "limited"]
    (password := service.folder / "password").write_text(secure.password)
    login += ["--sasl-password-file", password, *shop.frozen]

    def allow(kind, prefix, *operations):
        for operation in operations:
            acl = CreateAclsRequest(kind, prefix, PREFIXED, "User:limited", "*", operation, ALLOW)
            assert service.broker.request(acl).creation_responses[0][0] == 0

    assert f"an ACL is missing for the topic {service.topic}" in service.refusal(*login)
    allow(TOPIC, service.topic, READ)
    allow(TOPIC, service.name, READ, CREATE)
    allow(TOPIC, f"{service.name}.layout", WRITE)
    allow(TOPIC, f"{service.name}.model", WRITE)
    assert f"an ACL is missing for the group {service.name}" in service.refusal(*login)
    allow(GROUP, service.name, READ)
    assert f"an ACL is missing for the transactional id {service.name}." in service.refusal(*login)
    allow(TRANSACTIONAL_ID, service.name, WRITE)
    assert f"an ACL is missing for the topic {service.name}." in service.refusal(*login)
    allow(TOPIC, service.name, WRITE)
    daemon = service.start(*login)
    service.finals(len(shop.finals) - 120)
    assert "cannot check topics without DescribeConfigs" in daemon.log


def test_a_session_timeout_that_the_broker_refuses_is_named(service_of):
    assert "--session-timeout is outside" in service_of(1).refusal("--session-timeout", "3s")


def test_messages_are_made_to_fit_a_smaller_limit(service_of, shop):
    service, small = service_of(1), {"max.message.bytes": "20000"}
    for topic in "state", "summaries", "model", "regrouped", "assignments":
        policy = {} if topic in ("regrouped", "assignments") else COMPACTED
        service.broker.topic(1, f"{service.name}.{topic}", policy | small)
    service.produce(shop.events)
    service.start(*shop.frozen, "--regroup", "yes")
    wanted = comparable(shop.finals, True)
    assert comparable(service.finals(wanted.total()), True) == wanted


def test_descriptions_of_256_clusters_are_published(service_of, cli, tmp_path):
    rng, model = random.Random(0), tmp_path / "model"
    pages = [[rng.randbytes(30).hex() + '/"' * 95 for _ in range(6)] for _ in range(256)]
    events = [
        {"key": f"{kind}-{visitor}", "item": page, "ts": step}
        for kind, path in enumerate(pages)
        for visitor in range(6)
        for step, page in enumerate(path)
    ]
    file = write_lines(tmp_path / "events.jsonl", events)
    assert cli("replay", file, "-k", 256, "--save-model", model).code == 0
    whole, cramped = service_of(1), service_of(1)
    cramped.broker.topic(1, f"{cramped.name}.clusters", {"max.message.bytes": "100000"})
    for service in whole, cramped:
        service.start("--model", model, "--freeze")
    [description], [brief] = eventually(whole.descriptions), eventually(cramped.descriptions)
    assert len(orjson.dumps(description)) > 1 << 20
    assert len(description["clusters"]) == len(brief["clusters"]) > 200
    assert (brief["brief"], "brief" in description) == (True, False)


def test_a_deleted_output_topic_stops_the_service_and_loses_no_later_final(stopped):
    daemon, output = stopped.start(), f"{stopped.name}.assignments"
    eventually(lambda: daemon.get("/readyz")[0] == 200 and daemon.metric("partitions") == 2)
    stopped.broker.delete(output)
    assert daemon.process.wait(120) == 1
    assert f"the topic {output} was deleted" in daemon.log
    stopped.produce([{"key": f"last-{n}", "item": "a", "ts": 1e6} for n in range(400)])
    stopped.start()
    assert len(stopped.finals(200)) == 200


def test_health_follows_commits(stopped):
    """The broker answers and reading goes on, but every commit fails with a passing error."""
    failing = (
        "import asyncio, aiokafka; from streamclust.__main__ import run;"
        "from aiokafka.errors import NotEnoughReplicasError as Error;"
        "aiokafka.AIOKafkaProducer.send_offsets_to_transaction = lambda *_:"
        "  (_ for _ in ()).throw(Error());"
        "run()"
    )
    daemon = stopped.start("--stuck-after", "5s", program=[sys.executable, "-c", failing])
    eventually(lambda: daemon.get("/readyz")[0] == 200 and daemon.metric("partitions") == 2)
    stopped.produce([{"key": stopped.keys_in(1, 1)[0], "item": "home", "ts": 100}])
    eventually(lambda: daemon.metric("checkpoint_failures_total"))
    eventually(lambda: daemon.get("/readyz")[0] == 503)
    stuck = f"stuck on partition 1 of {stopped.topic}\n"
    eventually(lambda: daemon.get("/healthz") == (503, stuck))


def test_a_feed_that_is_all_unusable_is_not_ready(service_of):
    service = service_of(1)
    service.broker.produce(service.topic, 0, [{"user": "ann", "page": "home"}] * 5)
    daemon = service.start()
    eventually(lambda: daemon.get("/readyz") == (503, "the feed has no usable record\n"))
    service.produce([{"key": "ann", "item": "home", "ts": 0}])
    eventually(lambda: daemon.get("/readyz")[0] == 200)
    service.broker.produce(service.topic, 0, [b"garbage"] * 100)
    eventually(lambda: daemon.get("/readyz") == (503, "the feed has no usable record\n"))
    assert daemon.get("/healthz")[0] == 200


def test_a_compacted_input_is_refused_unless_accepted_and_its_empty_markers_are_passed(service_of):
    service = service_of(1)
    broker, source = service.broker, TopicPartition(service.topic, 0)
    broker.configure(service.topic, COMPACTED)
    broker.administer(lambda client: configure(client, service.topic, EAGER, overrule=True))
    assert f"{service.topic} is compacted" in service.refusal()

    async def write_until_a_marker_is_empty():
        event = orjson.dumps({"key": "ann", "item": "home", "ts": 0})
        async with producer(broker.settings, service.name) as fenced:
            await fenced.client.begin_transaction()
            await fenced.send([Messages(source, [b"ann"], [event])])
            async with producer(broker.settings, service.name):
                pass  # the broker keeps the marker of this abort, as it is a producer's last word
        async with producer(broker.settings) as writer, asyncio.timeout(120):
            while not await has_an_empty_marker(broker, source):
                await writer.send([Messages(source, [b"ann"], [event])])
                await asyncio.sleep(0.5)

    asyncio.run(write_until_a_marker_is_empty())
    service.produce([{"key": "bob", "item": "home", "ts": 0}])
    daemon = service.start("--accept-loss")
    eventually(lambda: daemon.metric("open_sequences") == 2)


async def has_an_empty_marker(broker, source):
    async with admin(broker.settings) as client:
        asked = [(source.topic, [(source.partition, 0, 1 << 20)])]
        response = await client._send_request(FetchRequest(0, 1, 1 << 20, 0, asked))
    records = MemoryRecords(response.topics[0][1][0][-1])
    batches = iter(records.next_batch, None)
    return any(batch.is_control_batch and not list(batch) for batch in batches)


@pytest.mark.parametrize("topic", ["state", "layout"])
def test_an_internal_topic_that_would_expire_is_refused(service_of, topic):
    service = service_of(1)
    name = service.broker.topic(1, f"{service.name}.{topic}")
    assert service.refusal().startswith(f"streamclust: the topic {name} would")


def test_new_topics_are_as_safe_as_the_input_and_regrouped_events_last_as_long(service_of):
    service, month = service_of(1), str(30 * 86_400_000)
    broker = service.broker
    # One node takes this setting, and then makes do with the one replica that there is.
    broker.configure(service.topic, {"retention.ms": month, "min.insync.replicas": "2"})
    older = {"retention.ms": "1000", "max.message.bytes": "500000"}
    broker.topic(1, f"{service.name}.regrouped", older)
    broker.topic(1, f"{service.name}.state", COMPACTED)
    daemon = service.start("--regroup", "yes")
    eventually(lambda: "joining the group" in daemon.log)

    def config(topic):
        return broker.shape(f"{service.name}.{topic}").config

    for topic in "layout", "assignments", "summaries", "model", "forwarded":
        assert config(topic)["min.insync.replicas"] == "2"
    assert (older | {"retention.ms": month}).items() <= config("regrouped").items()
    assert PROMPT_COMPACTION.items() <= config("state").items() & config("model").items()


def test_expired_reports_are_no_loss_and_expired_events_are(service_of, shop):
    service = service_of(1)
    broker, regrouped = service.broker, f"{service.name}.regrouped"

    def run_unread_and_expire():
        """The forwarder goes on while the regrouped topic is not read."""
        deaf = (
            "import aiokafka; from streamclust.__main__ import run;"
            "resume = aiokafka.AIOKafkaConsumer.resume;"
            "aiokafka.AIOKafkaConsumer.resume = lambda self, one:"
            "  one.topic.endswith('.regrouped') and self._group_id or resume(self, one);"
            "run()"
        )
        before = broker.size(regrouped)
        daemon = service.start(*shop.frozen, program=[sys.executable, "-c", deaf])
        eventually(lambda: broker.size(regrouped) > before + 2)
        service.checkpointed(broker.size(service.topic))
        assert daemon.stop() == 0
        doomed = {TopicPartition(regrouped, 0): RecordsToDelete(broker.size(regrouped))}
        broker.administer(lambda client: client.delete_records(doomed))

    service.produce(shop.events[:100])
    daemon = service.start(*shop.frozen, "--regroup", "yes")
    keys = eventually(lambda: daemon.metric("open_sequences"))
    assert daemon.stop() == 0
    run_unread_and_expire()
    service.produce([{"key": "ann", "item": "home", "ts": shop.events[99]["ts"]}])
    daemon = service.start(*shop.frozen)
    eventually(lambda: daemon.metric("open_sequences") == keys + 1)
    assert daemon.stop() == 0

    service.produce(shop.events[100:130])
    run_unread_and_expire()
    assert f"30 events were deleted from {regrouped} unread" in service.refusal(*shop.frozen)


def test_old_snapshots_leave_a_service_that_has_gone_quiet(service_of, shop):
    service = service_of(1)
    hasty = {"segment.ms": "4000", "max.compaction.lag.ms": "4000"}
    state = service.broker.topic(1, f"{service.name}.state", COMPACTED | hasty)
    service.start(*shop.frozen)
    for count in 1, 2, 3:
        service.produce(shop.events[count - 1 : count])
        service.checkpointed(count)

    def offsets_kept():
        manifests = [r for r in service.broker.records(state) if r.key == b"manifest"]
        return {orjson.loads(record.value)["note"]["offset"] for record in manifests}

    eventually(lambda: offsets_kept() == {3})


def test_a_topic_is_created_without_the_settings_that_the_broker_refuses(broker):
    plan = Plan(1, COMPACTED, PROMPT_COMPACTION | {"segment.bytes": "1"})
    name = fresh_name("picky")
    config = broker.administer(lambda client: ensure(client, {name: plan}))[name].config
    assert (config["cleanup.policy"], config["segment.bytes"]) == ("compact", str(1 << 30))
    assert config["max.compaction.lag.ms"] == PROMPT_COMPACTION["max.compaction.lag.ms"]
