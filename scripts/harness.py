"""A real broker and real daemons to drive, for the tests, the chaos run and the benchmarks."""

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import orjson
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.group import LeaveGroupRequest
from prometheus_client.parser import text_string_to_metric_families

from streamclust.kafka.admin import configure, ensure, shapes
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import Plan
from streamclust.settings import Settings

ROOT = Path(__file__).parents[1]
STREAMCLUST = [sys.executable, "-m", "streamclust"]


def eventually(condition, seconds=90, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition.__qualname__}")
        time.sleep(0.2)
    return value


def fresh_name(stem):
    return f"{stem}-{secrets.token_hex(3)}"


class Broker:
    def __init__(self, folder, **environment):
        self._environment = os.environ | environment | {"KAFKA_DIR": str(folder)}

    def __enter__(self):
        self.address = self.control("start")
        self.settings = Settings(brokers=self.address)
        return self

    def __exit__(self, *_):
        self.control("stop")

    def control(self, verb):
        command = [ROOT / "scripts" / "kafka", verb]
        return subprocess.check_output(command, env=self._environment, text=True).strip()

    def administer(self, action):
        async def run():
            async with admin(self.settings) as client:
                return await action(client)

        return asyncio.run(run())

    def topic(self, partitions, name=None, config=None):
        name = name or fresh_name("events")
        self.administer(lambda client: ensure(client, {name: Plan(partitions, config or {})}))
        return name

    def shape(self, topic):
        return self.administer(lambda client: shapes(client, [topic])).get(topic)

    def produce(self, topic, partition, values, keys=None):
        """Values that are not bytes or None are sent as JSON."""
        values = [v if v is None or isinstance(v, bytes) else orjson.dumps(v) for v in values]
        messages = Messages(TopicPartition(topic, partition), keys or [None] * len(values), values)

        async def run():
            async with producer(self.settings) as writer:
                await writer.send([messages])

        asyncio.run(run())

    def records(self, topic):
        """Everything committed so far."""
        shape = self.shape(topic)

        async def run():
            found = []
            async with consumer(self.settings, fetch_max_wait_ms=10) as reader:
                for topic_partition in (TopicPartition(topic, n) for n in range(shape.partitions)):
                    async for records in read(
                        reader, topic_partition, *await bounds(reader, topic_partition)
                    ):
                        found += records
            return found

        return asyncio.run(run()) if shape else []

    def size(self, topic):
        """The sum of the end offsets."""
        partitions = self.shape(topic).partitions

        async def run():
            async with consumer(self.settings) as reader:
                return await reader.end_offsets(
                    [TopicPartition(topic, n) for n in range(partitions)]
                )

        return sum(asyncio.run(run()).values())

    def read(self, topic):
        return [orjson.loads(record.value) for record in self.records(topic)]

    def request(self, request):
        return self.administer(lambda client: client._send_request(request))

    def evict(self, group):
        """Its members, so that a test need not wait for a killed one's session to end."""
        [described] = self.administer(lambda client: client.describe_consumer_groups([group]))
        for member in described.to_object()["groups"][0]["members"]:
            self.request(LeaveGroupRequest(group, member["member_id"]))

    def configure(self, topic, config):
        assert self.administer(lambda client: configure(client, topic, config, overrule=True))
        eventually(lambda: config.items() <= self.shape(topic).config.items())

    def delete(self, topic):
        self.administer(lambda client: client.delete_topics([topic]))

    def group_offset(self, group, topic):
        try:
            offsets = self.administer(lambda client: client.list_consumer_group_offsets(group))
        except KafkaError:  # the group's coordinator is not up yet
            return 0
        return sum(
            max(at.offset, 0)
            for topic_partition, at in offsets.items()
            if topic_partition.topic == topic
        )


@contextlib.contextmanager
def schema_registry(folder):
    """The URL of a real one."""
    script, environment = ROOT / "scripts" / "registry", os.environ | {"REGISTRY_DIR": str(folder)}
    try:
        yield subprocess.check_output([script, "start"], env=environment, text=True).strip()
    finally:
        subprocess.run([script, "stop"], env=environment, check=True)


class Daemon:
    """A `streamclust run` or `demo` process."""

    def __init__(self, log, *arguments, program=STREAMCLUST, environment=None):
        self._log = Path(log)
        command = [*program, *map(str, arguments), "--port", "0"]
        with self._log.open("wb") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=ROOT, env=os.environ | (environment or {})
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        def announced():
            assert self.process.poll() is None, self.log
            return self.log.partition("http://127.0.0.1:")[2][:5].rstrip('"/')

        return f"http://127.0.0.1:{eventually(announced, 240)}"

    def get(self, path, token=None):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.addheaders += [] if token is None else [("Authorization", f"Bearer {token}")]
        try:
            with direct.open(self.address + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series of that name with those labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name in (name, f"streamclust_{name}")
            and labels.items() <= sample.labels.items()
        )

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.send_signal(signal.SIGKILL)
        self.process.wait()
