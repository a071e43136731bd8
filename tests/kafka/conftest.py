import contextlib

import numpy as np
import pytest

from scripts.chaos import write_events
from scripts.harness import Daemon, eventually, fresh_name
from streamclust.columns.texts import Texts
from streamclust.kafka.partitioners import java
from tests.support import read_lines


class Service(contextlib.ExitStack):
    """One --name on one topic, and the daemons started for it."""

    def __init__(self, broker, folder, partitions):
        super().__init__()
        self.broker, self.folder = broker, folder
        self.topic, self.name = broker.topic(partitions), fresh_name("service")
        self.kafka = ["--brokers", broker.address, "--topic", self.topic]

    def start(self, *arguments, gap="10m", **options):
        usual = {
            "--brokers": self.broker.address,
            "--topic": self.topic,
            "--name": self.name,
            "--checkpoint-interval": "300ms",
            "--session-timeout": "6s",
            "--gap": gap,
        }
        words = ["run", *arguments]
        for flag, value in usual.items():
            words += [flag, value] if value and flag not in arguments else []
        return self.enter_context(Daemon(self.folder / fresh_name("log"), *words, **options))

    def refusal(self, *arguments):
        """The last line of a daemon that must stop by itself."""
        daemon = self.start(*arguments)
        assert daemon.process.wait(120) == 1, daemon.log
        assert "Traceback" not in daemon.log, daemon.log
        return daemon.log.splitlines()[-1]

    def produce(self, events, partitioner=java, partitions=None):
        """Keyed, where that partitioner puts them."""
        partitions = partitions or self.broker.shape(self.topic).partitions
        homes = partitioner(Texts.of(event["key"] for event in events), partitions)
        for partition in range(partitions):
            own = [event for event, home in zip(events, homes, strict=True) if home == partition]
            self.broker.produce(self.topic, partition, own, [e["key"].encode() for e in own])

    def keys_in(self, partition, count, prefix="u"):
        """Keys that Java's producer puts in that partition."""
        partitions = self.broker.shape(self.topic).partitions
        keys = Texts.of(f"{prefix}{n}" for n in range(2 * partitions * (count + 9)))
        return keys.take(np.flatnonzero(java(keys, partitions) == partition)[:count]).to_list()

    def finals(self, at_least=0):
        def enough():
            found = self.broker.read(f"{self.name}.assignments")
            return len(found) >= at_least and [found]

        return eventually(enough)[0]

    def descriptions(self):
        return self.broker.read(f"{self.name}.clusters")

    def checkpointed(self, records):
        eventually(lambda: self.broker.group_offset(self.name, self.topic) >= records)


@pytest.fixture
def service_of(broker, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda partitions: stack.enter_context(Service(broker, tmp_path, partitions))


@pytest.fixture
def shop(cli, tmp_path):
    """A file of simulated events, a model of them, and the finals that the model gives."""

    class Shop:
        file, model = tmp_path / "shop.jsonl", tmp_path / "shop.model"
        frozen = ("--model", model, "--freeze")

    write_events(Shop.file, 6000, seed=1)
    replay = ["replay", Shop.file, "--gap", "10m"]
    assert cli(*replay, "--save-model", Shop.model).code == 0
    assert cli(*replay, *Shop.frozen, "--out", tmp_path / "finals.jsonl").code == 0
    Shop.events, Shop.finals = read_lines(Shop.file), read_lines(tmp_path / "finals.jsonl")
    return Shop


@pytest.fixture
def stopped(service_of, shop):
    """A service that has checkpointed 100 events on each of two partitions."""
    service = service_of(2)
    for partition in 0, 1:
        keys = service.keys_in(partition, 100)
        service.produce([{"key": key, "item": "home", "ts": n} for n, key in enumerate(keys)])
    daemon = service.start(*shop.frozen)
    service.checkpointed(200)
    assert daemon.stop() == 0
    return service
