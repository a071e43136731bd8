"""Reading a stretch of one partition, outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import TopicPartition

_PATIENCE_SECONDS = 60


async def bounds(consumer: Any, topic_partition: TopicPartition) -> tuple[int, int]:
    """The first offset, and the one after the last that is committed."""
    if consumer.assignment() != {topic_partition}:
        consumer.assign([topic_partition])
        consumer.pause(topic_partition)
        consumer.seek(topic_partition, 0)  # any position will do, but it must have one
    async with asyncio.timeout(_PATIENCE_SECONDS):
        first, end = (
            await consumer.beginning_offsets([topic_partition]),
            await consumer.end_offsets([topic_partition]),
        )
    return first[topic_partition], end[topic_partition]


async def read(
    consumer: Any, topic_partition: TopicPartition, first: int, end: int
) -> AsyncIterator[list[Any]]:
    """Batches of the records from `first` up to `end`. Ask for the partition's `bounds` first."""
    consumer.seek(topic_partition, first)
    consumer.resume(topic_partition)
    position = first
    # Transaction markers take up offsets too, so the position tells when we are done.
    while position < end:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            before, records = position, []
            while position == before:
                records = (await consumer.getmany(timeout_ms=20, max_records=20_000)).get(
                    topic_partition, []
                )
                position = await consumer.position(topic_partition)
        if records := [record for record in records if record.offset < end]:
            yield records
    consumer.pause(topic_partition)
