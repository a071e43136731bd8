"""Producing in whole batches, several times as fast as a message at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from streamclust.columns.texts import Texts
from streamclust.kafka.clients import options, running
from streamclust.kafka.packing import Packed, PackedBuilder
from streamclust.kafka.partitioners import java
from streamclust.kafka.topics import MESSAGE_BYTES
from streamclust.kafka.trouble import TROUBLE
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
    def by_key(topic: str, partitions: int, keys: Texts, values: list[bytes]) -> "list[Messages]":
        """Each where Java's producer would put it."""
        homes, spelled = java(keys, partitions), keys.to_bytes()
        parts = []
        for home in np.unique(homes).tolist():
            rows = np.flatnonzero(homes == home).tolist()
            columns = [spelled[row] for row in rows], [values[row] for row in rows]
            parts.append(Messages(TopicPartition(topic, home), *columns))
        return parts


class Producer:
    """An aiokafka producer that sends batches, and waits for every acknowledgement."""

    def __init__(self, client: Any, message_bytes: int) -> None:
        self.client, self.message_bytes = client, message_bytes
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

    async def send_packed(self, batches: Sequence[Packed]) -> None:
        """The same, inside a transaction."""

        async def send_to(topic_partition: TopicPartition) -> None:
            own = (PackedBuilder(b) for b in batches if b.topic_partition == topic_partition)
            await _acknowledged(
                [await self._submit(each, topic_partition) for each in own], topic_partition
            )

        self._sent += sum(batch.records for batch in batches)
        await _all(list(map(send_to, {batch.topic_partition for batch in batches})))

    async def send_one(
        self, topic_partition: TopicPartition, key: bytes, value: bytes | None
    ) -> int:
        """Returns the offset."""
        return (await self._send_to(topic_partition, [Messages(topic_partition, [key], [value])]))[
            0
        ]

    async def partitions(self, topics: Iterable[str], beside: TopicPartition) -> dict[str, int]:
        """As of now, from the leader of a partition just written to, which is sure to be up."""
        connections = self.client.client
        leader = connections.cluster.leader_for_partition(beside)
        request = MetadataRequest(list(topics), allow_auto_topic_creation=False)
        async with asyncio.timeout(DEADLINE_SECONDS):
            response = await connections.send(leader, request)
        return {name: len(partitions) for _, name, _, partitions, *_ in response.topics}

    async def _send_to(self, topic_partition: TopicPartition, parts: list[Messages]) -> list[int]:
        """The offset of each batch."""
        futures, batch = [], self.client.create_batch()
        for _, keys, values, headers in parts:
            for key, value, extra in zip(keys, values, headers or [[]] * len(keys), strict=True):
                while batch.append(timestamp=None, key=key, value=value, headers=extra) is None:
                    futures.append(await self._submit(batch, topic_partition))
                    batch = self.client.create_batch()
            self._sent += len(keys)
        if batch.record_count():
            futures.append(await self._submit(batch, topic_partition))
        return await _acknowledged(futures, topic_partition)

    async def _submit(self, batch: Any, topic_partition: TopicPartition) -> Any:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await self.client.send_batch(
                batch, topic_partition.topic, partition=topic_partition.partition
            )


@contextlib.asynccontextmanager
async def producer(
    settings: Settings,
    transactional_id: str | None = None,
    message_bytes: int = MESSAGE_BYTES,
    compressing: bool = False,
) -> AsyncIterator[Producer]:
    """Starting a transactional one fences whoever had its id, and settles their transaction."""
    client = AIOKafkaProducer(
        **options(settings),
        enable_idempotence=True,
        max_batch_size=min(_BATCH_BYTES, message_bytes),
        compression_type="gzip" if compressing else None,
        transactional_id=transactional_id,
        transaction_timeout_ms=5 * DEADLINE_SECONDS * 1000,
    )
    async with running(client):
        yield Producer(client, message_bytes)


class WornOutError(KafkaError):  # type: ignore[misc]
    """Time to start a new producer, as after any other failure."""

    retriable = True


async def _acknowledged(futures: list[Any], topic_partition: TopicPartition) -> list[int]:
    """Every future is awaited: a commit ignores those that failed."""
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return [metadata.offset for metadata in await _all(futures)]
    except TROUBLE as error:
        error.add_note(topic_partition.topic)
        raise


async def _all(awaitables: list[Any]) -> list[Any]:
    results = await asyncio.gather(*awaitables, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
