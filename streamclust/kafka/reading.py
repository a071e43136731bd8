"""Reading a stretch of one partition, outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import TopicPartition

_PATIENCE_SECONDS = 60


async def bounds(consumer: Any, place: TopicPartition) -> tuple[int, int]:
    """The first offset, and the one after the last that is committed."""
    if consumer.assignment() != {place}:
        consumer.assign([place])
        consumer.pause(place)
        consumer.seek(place, 0)  # any position will do, but it must have one
    async with asyncio.timeout(_PATIENCE_SECONDS):
        first, end = await consumer.beginning_offsets([place]), await consumer.end_offsets([place])
    return first[place], end[place]


async def read(
    consumer: Any, place: TopicPartition, first: int, end: int
) -> AsyncIterator[list[Any]]:
    """Batches of the records from `first` up to `end`. Ask for the partition's `bounds` first."""
    consumer.seek(place, first)
    consumer.resume(place)
    position = first
    # Transaction markers take up offsets too, so the position tells when we are done.
    while position < end:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            before, records = position, []
            while position == before:
                records = (await consumer.getmany(timeout_ms=20, max_records=20_000)).get(place, [])
                position = await consumer.position(place)
        if records := [record for record in records if record.offset < end]:
            yield records
    consumer.pause(place)
