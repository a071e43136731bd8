"""The topics of a service, and making sure that they exist."""

import asyncio
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.admin import NewTopic

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import CONNECT_SECONDS
from streamclust.settings import Settings

_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Small segments, as the one being written is never compacted. The lag lets a reader finish a blob.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 << 20),
    "min.compaction.lag.ms": "120000",
}
_STREAM = {"cleanup.policy": "delete"}


class Shape(NamedTuple):
    """How a topic is spread over the brokers."""

    partitions: int
    replicas: int


class Topics:
    """The names of a service's topics."""

    def __init__(self, settings: Settings) -> None:
        if settings.topic is None:
            raise StreamclustError("--topic is needed: the topic of events")
        self.events = settings.topic
        prefix = f"{settings.name}."
        self.assignments, self.live = prefix + "assignments", prefix + "live"
        self.clusters, self.dead = prefix + "clusters", prefix + "dead"
        self.layout, self.model = prefix + "layout", prefix + "model"
        self.state, self.summaries = prefix + "state", prefix + "summaries"
        self.regrouped, self.forwarded = prefix + "regrouped", prefix + "forwarded"
        if self.events in list(vars(self).values())[1:]:
            raise StreamclustError(f"{self.events} is one of the service's own topics")

    def own(
        self, partitions: int, regrouped: bool, dead: bool
    ) -> dict[str, tuple[int, dict[str, str]]]:
        """The partitions and configuration of each, bar the layout, which comes first."""
        wanted = {self.clusters: (1, _FOR_EVER), self.model: (1, _COMPACTED)}
        streams = [self.assignments, self.live] + [self.regrouped] * regrouped + [self.dead] * dead
        stores = [self.state, self.summaries] + [self.forwarded] * regrouped
        wanted |= dict.fromkeys(streams, (partitions, _STREAM))
        return wanted | dict.fromkeys(stores, (partitions, _COMPACTED))

    def first(self) -> dict[str, tuple[int, dict[str, str]]]:
        return {self.layout: (1, _FOR_EVER)}


async def shapes(admin: Any, names: list[str] | None = None) -> dict[str, Shape]:
    """Of every topic by default: asking for a missing one creates it, on some brokers."""
    async with asyncio.timeout(CONNECT_SECONDS):
        described = await admin.describe_topics(names)
    return {
        topic["topic"]: Shape(len(parts), len(parts[0]["replicas"]))
        for topic in described
        if (parts := topic["partitions"])
    }


async def shape_of(admin: Any, topic: str) -> Shape:
    found = await shapes(admin)
    if topic not in found:
        names = ", ".join(sorted(name for name in found if not name.startswith("__"))[:30])
        raise StreamclustError(f"there is no topic {topic!r}; found {names or 'none'}")
    return found[topic]


async def ensure(
    admin: Any, wanted: dict[str, tuple[int, dict[str, str]]], replicas: int | None = None
) -> dict[str, Shape]:
    """Create those that are missing, and return the shapes that all turn out to have."""
    async with asyncio.timeout(2 * CONNECT_SECONDS):
        found = await shapes(admin)
        replicas = replicas or min(3, len((await admin.describe_cluster())["brokers"]))
        missing = [
            NewTopic(name, partitions, replicas, topic_configs=config)
            for name, (partitions, config) in wanted.items()
            if name not in found
        ]
        for name, code, *detail in (
            (await admin.create_topics(missing)).topic_errors if missing else []
        ):
            if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
                reason = detail[0] if detail and detail[0] else errors.for_code(code).__name__
                raise StreamclustError(f"cannot create the topic {name}: {reason}")
        while wanted.keys() - found.keys():
            await asyncio.sleep(0.1)
            found = await shapes(admin)
    return found


def where(topic_partition: TopicPartition) -> str:
    return f"partition {topic_partition.partition} of {topic_partition.topic}"
