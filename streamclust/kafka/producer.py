"""Producing in whole batches, several times as fast as a message at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from streamclust.kafka.clients import options, running
from streamclust.model.assignments import Assignments
from streamclust.output.lines import json_messages
from streamclust.settings import Settings

DEADLINE_SECONDS = 60
_BATCH_BYTES = 256 * 1024
_WORN_OUT = 1 << 30  # records; aiokafka's sequence numbers go wrong at 2^31


class Messages(NamedTuple):
    """Messages for one partition, as columns."""

    topic_partition: TopicPartition
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: list[list[tuple[str, bytes]]] | None = None

    @staticmethod
    def of(topic_partition: TopicPartition, assignments: Assignments) -> "Messages":
        return Messages(
            topic_partition, assignments.traces.keys.to_bytes(), json_messages(assignments)
        )


class Producer:
    """An aiokafka producer that sends batches, and waits for every acknowledgement."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent = 0

    @property
    def worn_out(self) -> bool:
        return self._sent > _WORN_OUT

    async def send(self, everything: Iterable[Messages]) -> None:
        """Returns once the broker has all of them. Each partition's keep their order."""
        by_partition: dict[TopicPartition, list[Messages]] = {}
        for messages in everything:
            by_partition.setdefault(messages.topic_partition, []).append(messages)
        await _all(
            [
                self._send_to(topic_partition, parts)
                for topic_partition, parts in by_partition.items()
            ]
        )

    async def send_one(
        self, topic_partition: TopicPartition, key: bytes, value: bytes | None
    ) -> int:
        """Returns the offset."""
        return (await self._send_to(topic_partition, [Messages(topic_partition, [key], [value])]))[
            0
        ]

    async def _send_to(self, topic_partition: TopicPartition, parts: list[Messages]) -> list[int]:
        """The offset of each batch. Every future is awaited: a commit ignores those that failed."""
        futures, batch = [], self.client.create_batch()
        for _, keys, values, headers in parts:
            for key, value, extra in zip(keys, values, headers or [[]] * len(keys), strict=True):
                while batch.append(timestamp=None, key=key, value=value, headers=extra) is None:
                    futures.append(await self._submit(batch, topic_partition))
                    batch = self.client.create_batch()
            self._sent += len(keys)
        if batch.record_count():
            futures.append(await self._submit(batch, topic_partition))
        async with asyncio.timeout(DEADLINE_SECONDS):
            return [metadata.offset for metadata in await _all(futures)]

    async def _submit(self, batch: Any, topic_partition: TopicPartition) -> Any:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await self.client.send_batch(
                batch, topic_partition.topic, partition=topic_partition.partition
            )


@contextlib.asynccontextmanager
async def producer(
    settings: Settings, transactional_id: str | None = None
) -> AsyncIterator[Producer]:
    """Starting a transactional one fences whoever had its id, and settles their transaction."""
    client = AIOKafkaProducer(
        **options(settings),
        enable_idempotence=True,
        max_batch_size=_BATCH_BYTES,
        transactional_id=transactional_id,
        transaction_timeout_ms=5 * DEADLINE_SECONDS * 1000,
    )
    async with running(client):
        yield Producer(client)


class WornOutError(KafkaError):  # type: ignore[misc]
    """Time to start a new producer, as after any other failure."""


async def _all(awaitables: list[Any]) -> list[Any]:
    results = await asyncio.gather(*awaitables, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
