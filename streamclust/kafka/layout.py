"""Whether a service regroups its input by key, decided before its first checkpoint."""

import asyncio
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.kafka.clients import consumer
from streamclust.kafka.decisions import WAY_OUT, decide, decisions
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.schemas import fetch_schemas
from streamclust.kafka.topics import Topics
from streamclust.settings import Settings

_SAMPLE = 1000  # messages from each end of each partition


class Layout(NamedTuple):
    """A service's input, the partitions of its state, and whether it regroups events by key."""

    topic: str
    partitions: int
    regrouped: bool


async def settle_layout(settings: Settings, topics: Topics, partitions: int) -> Layout:
    """Waits for a first message if the decision needs one."""
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        while (stored := (await decisions(reader, topics)).get("layout")) is None:
            regrouped = await _needs_regrouping(reader, settings, topics.events, partitions)
            if regrouped is None:
                await asyncio.sleep(0.5)
            else:
                proposal = Layout(topics.events, partitions, regrouped)
                await decide(settings, topics, "layout", proposal._asdict())
    layout = Layout(**stored)
    if layout.topic != topics.events:
        raise StreamclustError(
            f"the service {settings.name} reads {layout.topic}, not {topics.events}: {WAY_OUT}"
        )
    check_partitions(layout, partitions)
    if settings.regroup != "auto" and layout.regrouped != (settings.regroup == "yes"):
        raise StreamclustError(
            f"--regroup {settings.regroup} contradicts the stored state: {WAY_OUT}"
        )
    return layout


def check_partitions(layout: Layout, partitions: int) -> None:
    if partitions != layout.partitions:
        raise StreamclustError(
            f"{layout.topic} has {partitions} partitions and had {layout.partitions}, so keys have "
            f"moved away from their state: {WAY_OUT}"
        )


async def _needs_regrouping(
    reader: Any, settings: Settings, topic: str, partitions: int
) -> bool | None:
    """Regrouping is always right and only slower, so it takes proof to go without.

    The proof is that every message's Kafka key is its event's key, and no key is in two partitions.
    """
    if settings.regroup != "auto" or partitions == 1:
        return settings.regroup == "yes"
    messages, ledger = MessageReader(settings), Ledger()
    homes: dict[bytes, int] = {}
    for topic_partition in (TopicPartition(topic, number) for number in range(partitions)):
        start, end = await bounds(reader, topic_partition)
        for first in {start, max(start, end - _SAMPLE)}:
            async for records in read(reader, topic_partition, first, min(end, first + _SAMPLE)):
                await fetch_schemas(messages, records)
                events = messages.events(records, ledger)
                sent_with = {record.offset: record.key for record in records}
                for key, offset in zip(
                    events.keys.to_bytes(), events.positions.tolist(), strict=True
                ):
                    keyed = sent_with[offset] in (key, b'"%s"' % key)
                    if (
                        not keyed
                        or homes.setdefault(key, topic_partition.partition)
                        != topic_partition.partition
                    ):
                        return True
    return not homes if ledger.read else None
