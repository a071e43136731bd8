"""What a service decides once, before its first checkpoint: whether to regroup its input by key.

The first record of the layout topic is the decision, so instances that race to make it agree.
"""

import asyncio
from typing import Any, NamedTuple

import orjson
from aiokafka import TopicPartition

from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.kafka.clients import consumer
from streamclust.kafka.producer import producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.topics import Topics
from streamclust.settings import Settings

_SAMPLE = 1000  # messages from each end of each partition
_WAY_OUT = "start under a new --name, with --model to keep the cluster ids"


class Layout(NamedTuple):
    topic: str
    partitions: int
    regrouped: bool


async def settle_layout(settings: Settings, topics: Topics, partitions: int) -> Layout:
    """Waits for a first message if the decision needs one."""
    place = TopicPartition(topics.layout, 0)
    async with consumer(settings, fetch_max_wait_ms=20) as reader:
        while (layout := await _stored(reader, place)) is None:
            regrouped = await _needs_regrouping(reader, settings, topics.events, partitions)
            if regrouped is None:
                await asyncio.sleep(0.5)
                continue
            async with producer(settings) as writer:
                proposal = Layout(topics.events, partitions, regrouped)
                await writer.send_one(place, b"layout", orjson.dumps(proposal._asdict()))
    if layout.topic != topics.events:
        raise StreamclustError(
            f"the service {settings.name} reads {layout.topic}, not {topics.events}: {_WAY_OUT}"
        )
    check_partitions(layout, partitions)
    if settings.regroup != "auto" and layout.regrouped != (settings.regroup == "yes"):
        raise StreamclustError(
            f"--regroup {settings.regroup} contradicts the stored state: {_WAY_OUT}"
        )
    return layout


def check_partitions(layout: Layout, partitions: int) -> None:
    if partitions != layout.partitions:
        raise StreamclustError(
            f"{layout.topic} has {partitions} partitions and had {layout.partitions}, so keys have "
            f"moved away from their state: {_WAY_OUT}"
        )


async def _stored(reader: Any, place: TopicPartition) -> Layout | None:
    async for records in read(reader, place, *await bounds(reader, place)):
        try:
            return Layout(**orjson.loads(records[0].value))
        except (orjson.JSONDecodeError, TypeError):
            raise StreamclustError(f"{place.topic} is damaged: {_WAY_OUT}") from None
    return None


async def _needs_regrouping(
    reader: Any, settings: Settings, topic: str, partitions: int
) -> bool | None:
    """Regrouping is always right and only slower, so it takes proof to go without.

    The proof is that every message's Kafka key is its event's key, and no key is in two places.
    """
    if settings.regroup != "auto" or partitions == 1:
        return settings.regroup == "yes"
    messages, ledger = MessageReader(settings), Ledger()
    homes: dict[bytes, int] = {}
    for place in (TopicPartition(topic, number) for number in range(partitions)):
        start, end = await bounds(reader, place)
        for first in {start, max(start, end - _SAMPLE)}:
            async for records in read(reader, place, first, min(end, first + _SAMPLE)):
                events = messages.events(records, ledger)
                sent_with = {record.offset: record.key for record in records}
                for key, offset in zip(
                    events.keys.to_bytes(), events.positions.tolist(), strict=True
                ):
                    keyed = sent_with[offset] in (key, b'"%s"' % key)
                    if not keyed or homes.setdefault(key, place.partition) != place.partition:
                        return True
    return not homes if ledger.read else None
