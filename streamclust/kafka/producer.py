"""Producing in whole batches, several times as fast as a message at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from streamclust.columns.byte_strings import ByteStrings, Lines
from streamclust.columns.texts import Texts
from streamclust.ingest.columns import ended_lines
from streamclust.kafka.clients import options, running
from streamclust.kafka.packing import Packed, PackedBuilder, packed, without_small_parts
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
    def by_key(
        topic: str, partitions: int, keys: Texts, values: Sequence[bytes]
    ) -> "list[Messages]":
        """Each where Java's producer would put it."""
        homes, lines, parts = java(keys, partitions), ended_lines(values), []
        for home in np.flatnonzero(np.bincount(homes)).tolist():
            rows = np.flatnonzero(homes == home)
            columns = ByteStrings(keys.take(rows)), Lines(lines.take(rows))
            parts.append(Messages(TopicPartition(topic, home), *columns))
        return parts

    def columns(self) -> tuple[Texts, Texts] | None:
        """The keys and the lines, if that is how they are held, and all that there is to them."""
        keys, values = self.keys, self.values
        if type(keys) is ByteStrings and type(values) is Lines and not self.headers:
            return None if len(keys.null) or len(values.null) else (keys.texts, values.texts)
        return None


class Producer:
    """An aiokafka producer that sends batches, and waits for every acknowledgement."""

    def __init__(self, client: Any, message_bytes: int, transactional: bool) -> None:
        self.client, self.message_bytes = client, message_bytes
        self._transactional, self._sent = transactional, 0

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
        """The same, for batches that were made beforehand."""
        await _all(
            [
                self._send_batches(
                    to, map(self._builder, [b for b in batches if b.topic_partition == to])
                )
                for to in {batch.topic_partition for batch in batches}
            ]
        )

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
        columns = [each for part in parts if (each := part.columns())]
        if len(columns) < len(parts):
            return await self._send_batches(topic_partition, self._appended(parts))
        size = self.message_bytes
        batches = (
            batch
            for keys, lines in without_small_parts(columns, size)
            for batch in packed(topic_partition, keys, lines, np.arange(keys.size), size)
        )
        return await self._send_batches(topic_partition, map(self._builder, batches))

    def _builder(self, batch: Packed) -> PackedBuilder:
        return PackedBuilder(batch, self._transactional)

    def _appended(self, parts: list[Messages]) -> Iterator[Any]:
        """aiokafka's own batches, which take a message at a time."""
        batch = self.client.create_batch()
        for _, keys, values, headers in parts:
            for key, value, extra in zip(keys, values, headers or [[]] * len(keys), strict=True):
                while batch.append(timestamp=None, key=key, value=value, headers=extra) is None:
                    yield batch
                    batch = self.client.create_batch()
        if batch.record_count():
            yield batch

    async def _send_batches(self, to: TopicPartition, batches: Iterable[Any]) -> list[int]:
        futures = []
        for batch in batches:
            self._sent += batch.record_count()
            async with asyncio.timeout(DEADLINE_SECONDS):
                futures.append(
                    await self.client.send_batch(batch, to.topic, partition=to.partition)
                )
        return await _acknowledged(futures, to)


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
        yield Producer(client, message_bytes, transactional_id is not None)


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
