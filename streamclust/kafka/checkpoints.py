"""A checkpoint is one transaction: outputs, the state that produced them, and the input offset."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.kafka import blobs
from streamclust.kafka.blobs import Manifest
from streamclust.kafka.clients import consumer
from streamclust.kafka.layout import check_growth
from streamclust.kafka.packing import Packed
from streamclust.kafka.producer import DEADLINE_SECONDS, Messages, Producer, WornOutError, producer
from streamclust.kafka.topics import MESSAGE_BYTES
from streamclust.settings import Settings


class Checkpoint(NamedTuple):
    """What a stage hands over to be committed together."""

    outputs: list[Messages]
    state: bytes  # compressed, like the summary
    summary: tuple[TopicPartition, bytes] | None = None
    note: dict[str, Any] | None = None  # small, and kept in the manifest
    piece: int = 0  # so many pieces of the stored state stay, and `state` follows them
    packed: Sequence[Packed] = ()  # more outputs
    inputs: dict[str, int] | None = None  # the partitions that each was taken to have


class Store:
    """One partition of a compacted topic, which only the last to open it can write."""

    def __init__(
        self, settings: Settings, topic_partition: TopicPartition, writer: Producer, reader: Any
    ) -> None:
        self.topic_partition = topic_partition
        self.manifest: Manifest | None = None
        self.written = 0  # bytes of state, by the last commit
        self.message_bytes = writer.message_bytes
        self._group, self._writer, self._reader = settings.name, writer, reader
        self._summary: Manifest | None = None

    async def load(self) -> bytes | None:
        return self.manifest and await blobs.load(self._reader, self.topic_partition, self.manifest)

    async def commit(self, checkpoint: Checkpoint, read_up_to: dict[TopicPartition, int]) -> None:
        """All of it becomes visible at once, or none. After an error, open the store anew."""
        writer, note = self._writer, checkpoint.note or {}
        if checkpoint.summary and self._summary is None:  # or its surplus chunks would never go
            self._summary = await blobs.latest(self._reader, checkpoint.summary[0])
        await _in_time(writer.client.begin_transaction())
        await writer.send(checkpoint.outputs)
        await writer.send_packed(checkpoint.packed)
        manifest = await blobs.write(
            writer, self.topic_partition, checkpoint.state, note, self.manifest, checkpoint.piece
        )
        if checkpoint.summary:
            self._summary = await blobs.write(writer, *checkpoint.summary, {}, self._summary)
        if checkpoint.inputs:  # or time could have run past events in a partition that nobody reads
            found = await writer.partitions(checkpoint.inputs, beside=self.topic_partition)
            check_growth(checkpoint.inputs, found)
        if read_up_to:  # for lag tools; the manifest's offset is the one that counts
            await _in_time(writer.client.send_offsets_to_transaction(read_up_to, self._group))
        await _in_time(writer.client.commit_transaction())
        self.manifest, self.written = manifest, len(checkpoint.state)
        if writer.worn_out:
            raise WornOutError


@contextlib.asynccontextmanager
async def open_store(
    settings: Settings,
    topic_partition: TopicPartition,
    message_bytes: int = MESSAGE_BYTES,
    compressing: bool = False,
) -> AsyncIterator[Store]:
    """Fence first and read second, so that what is read is the last word."""
    transactional_id = f"{topic_partition.topic}-{topic_partition.partition}"
    async with (
        producer(settings, transactional_id, message_bytes, compressing) as writer,
        consumer(settings, fetch_max_wait_ms=20, max_partition_fetch_bytes=8 << 20) as reader,
    ):
        store = Store(settings, topic_partition, writer, reader)
        store.manifest = await blobs.latest(reader, topic_partition)
        yield store


async def _in_time(step: Any) -> None:
    async with asyncio.timeout(DEADLINE_SECONDS):  # `wait_for` can swallow a cancellation
        await step
