"""Reading one key's record from NAME.current, and removing the records that have expired."""

import asyncio
import logging
import time
from typing import Any

import numpy as np
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from streamclust.columns.ragged import starts_of, with_room
from streamclust.columns.texts import Texts
from streamclust.kafka.admin import shapes
from streamclust.kafka.clients import CONNECT_SECONDS, admin, consumer
from streamclust.kafka.reading import bounds
from streamclust.kafka.trouble import described, passes, refusal
from streamclust.settings import Settings

log = logging.getLogger(__name__)

_OPEN = b'"final":false'  # in a key or a name, the quotes would be escaped
_EXPIRY_SECONDS = 600


class FinalsIndex:
    """Where each key's last final is in one partition, for the latest so many finals.

    It takes 16 bytes for each. The records stay with the broker.
    """

    def __init__(self, settings: Settings, topic_partition: TopicPartition, capacity: int) -> None:
        self._settings, self._topic_partition, self._capacity = settings, topic_partition, capacity
        self._hashes, self._offsets, self._size = np.zeros(0, np.uint64), np.zeros(0, np.int64), 0
        self._fetcher: Any = None
        self._turn = asyncio.Lock()
        self.ready = False

    async def follow(self) -> None:
        source, settings = self._topic_partition, self._settings
        async with (
            consumer(settings, fetch_max_wait_ms=500) as reader,
            consumer(settings, fetch_max_wait_ms=0, max_partition_fetch_bytes=1) as self._fetcher,
        ):
            await bounds(self._fetcher, source)
            first, end = await bounds(reader, source)
            # A few provisionals come for each final.
            reader.seek(source, max(first, end - 4 * self._capacity))
            reader.resume(source)
            self._size = 0
            try:
                while True:
                    self.ready |= await reader.position(source) >= end
                    polled = await reader.getmany(timeout_ms=200, max_records=5000)
                    self._add(polled.get(source, []))
                    await asyncio.sleep(0)
            finally:
                self.ready = False

    async def find(self, key: Texts) -> bytes | None:
        """The key's last final, unless that has expired or been erased."""
        rows = np.flatnonzero(self._hashes[: self._size] == key.hashes()[0])
        if not len(rows):
            return None
        offset = int(self._offsets[rows[-1]])
        async with self._turn:
            fetcher, source = self._fetcher, self._topic_partition
            fetcher.seek(source, offset)
            fetcher.resume(source)
            try:
                record = await fetcher.getone()
            except OffsetOutOfRangeError:
                return None
            finally:
                fetcher.pause(source)
        return record.value if (record.offset, [record.key]) == (offset, key.to_bytes()) else None

    def _add(self, records: list[Any]) -> None:
        if not (finals := [r for r in records if r.key and _OPEN not in (r.value or b"")]):
            return
        if self._size > self._capacity + self._capacity // 4:
            for column in self._hashes, self._offsets:
                column[: self._capacity] = column[self._size - self._capacity : self._size]
            self._size = self._capacity
        keys = [record.key for record in finals]
        data = np.frombuffer(bytearray().join(keys), np.uint8)
        hashes = Texts(data, starts_of(np.array(list(map(len, keys))))).hashes()
        first, self._size = self._size, self._size + len(finals)
        self._hashes = with_room(self._hashes, self._size)
        self._offsets = with_room(self._offsets, self._size)
        self._hashes[first : self._size] = hashes
        self._offsets[first : self._size] = [record.offset for record in finals]


async def keep_expiring(settings: Settings, topic: str) -> None:
    """Kafka expires whole segments, and compaction keeps merging old ones with new ones. So on a
    quiet topic nothing would ever expire by itself."""
    while True:
        try:
            await expire(settings, topic)
        except KafkaError as error:
            if passes(error) and not refusal(error):
                raise
            text = "cannot delete from %s, so records may outlive retention.ms: grant Delete on it"
            log.warning(text, topic, extra={"cause": described(error)})
            await asyncio.Future()
        await asyncio.sleep(_EXPIRY_SECONDS)


async def expire(settings: Settings, topic: str) -> None:
    """Delete what is older than the topic's own retention."""
    async with admin(settings) as client, consumer(settings) as reader:
        shape = (await shapes(client, [topic])).get(topic)
        if not shape or not 0 < shape.retention < 1000 * time.time():
            return
        oldest = int(1000 * time.time() - shape.retention)
        partitions = [TopicPartition(topic, number) for number in range(shape.partitions)]
        async with asyncio.timeout(4 * CONNECT_SECONDS):
            firsts = await reader.beginning_offsets(partitions)
            kept = await reader.end_offsets(partitions)
            younger = await reader.offsets_for_times(dict.fromkeys(partitions, oldest))
            kept |= {each: found.offset for each, found in younger.items() if found}
            if due := {each: RecordsToDelete(at) for each, at in kept.items() if at > firsts[each]}:
                await client.delete_records(due)
