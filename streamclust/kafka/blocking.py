"""Kafka for the commands that are not asyncio programs: a topic as a source, and as a sink."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

import pyarrow as pa
from aiokafka import TopicPartition

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.kafka.admin import ensure, shape_of
from streamclust.kafka.clients import admin, consumer
from streamclust.kafka.inputs import partitions_of
from streamclust.kafka.producer import Messages, producer
from streamclust.kafka.reading import bounds, read
from streamclust.kafka.schemas import fetch_schemas
from streamclust.kafka.topics import Plan
from streamclust.kafka.trouble import as_one_line
from streamclust.settings import Settings
from streamclust.settings.kinds import topic_names

_REGISTRY_TRIES = 10  # unlike a service, a command has somebody waiting for it

Sink = Callable[[list[bytes], list[bytes]], None]


class TopicSource:
    """What some topics hold now, one partition after another. No consumer group is touched."""

    timed = True

    def __init__(self, topic: str, settings: Settings) -> None:
        self.ledger = Ledger()
        self._topic, self._settings, self._reader = topic, settings, MessageReader(settings)
        self.name, self._topics = f"topic {topic}", topic_names(topic)
        self._stretches: dict[TopicPartition, tuple[int, int]] = {}
        self._first_skips: dict[str, str] = {}

    def events(self) -> Iterator[Events]:
        for records in self._batches():
            before = self.ledger.read
            events = self._reader.events(records, self.ledger, records[0].topic, numbered=True)
            for reason in self.ledger.first_skipped.keys() - self._first_skips.keys():
                offset = self._reader.latest_offsets[self.ledger.first_skipped[reason] - before]
                topic = f"{records[0].topic}, " if len(self._topics) > 1 else ""
                place = f"{topic}partition {records[0].partition}, offset {offset}"
                self._first_skips[reason] = place
            if events.size:
                yield events
        for topic in self._topics:
            self._reader.require_known_unit(topic)
        if not self.ledger.events:
            found = "; ".join(self.skips() + self.notes()) or "it is empty"
            raise StreamclustError(f"no usable record in {self._topic}: {found}")

    def rows(self) -> Iterator[pa.RecordBatch]:
        for records in self._batches():
            rows: list[tuple[Any, str]] = self._reader.as_text(records)
            several = {"topic": [message.topic for message, _ in rows]}
            yield pa.record_batch(
                (several if len(self._topics) > 1 else {})
                | {
                    "partition": [message.partition for message, _ in rows],
                    "offset": [message.offset for message, _ in rows],
                    "message": [text for _, text in rows],
                }
            )

    def skips(self) -> list[str]:
        return [
            f"{count:,} {reason} (first: {self._first_skips[reason]})"
            for reason, count in self.ledger.skipped.most_common()
        ]

    def notes(self) -> list[str]:
        return self._reader.notes(self.ledger)

    def _batches(self) -> Iterator[list[Any]]:
        with as_one_line(self._settings), asyncio.Runner() as runner:
            batches = self._read()
            while (records := runner.run(_next(batches))) is not None:
                yield records

    async def _read(self) -> AsyncGenerator[list[Any], None]:
        async with admin(self._settings) as client:
            topic_partitions = partitions_of({t: await shape_of(client, t) for t in self._topics})
        async with consumer(self._settings, fetch_max_wait_ms=20) as reader:
            self._stretches = self._stretches or {
                p: await bounds(reader, p) for p in topic_partitions
            }
            for topic_partition, stretch in self._stretches.items():
                await bounds(reader, topic_partition)
                async for records in read(reader, topic_partition, *stretch):
                    await fetch_schemas(self._reader, records, _REGISTRY_TRIES)
                    yield records


async def _next(batches: AsyncGenerator[list[Any], None]) -> list[Any] | None:
    return await anext(batches, None)


@contextlib.contextmanager
def topic_sink(topic: str, settings: Settings) -> Iterator[Sink]:
    """Sends keys and values where Java's producer would. The topic is created if it is missing."""

    async def connect() -> tuple[int, Any]:
        async with admin(settings) as client:
            shape = (await ensure(client, {topic: Plan(settings.partitions, {})}))[topic]
        sending = producer(settings, None, shape.message_bytes)
        return shape.partitions, await stack.enter_async_context(sending)

    def send(keys: list[bytes], values: list[bytes]) -> None:
        column = Texts.of(key.decode() for key in keys)
        runner.run(writer.send(Messages.by_key(topic, partitions, column, values)))

    stack = contextlib.AsyncExitStack()
    with as_one_line(settings), asyncio.Runner() as runner:
        try:
            partitions, writer = runner.run(connect())
            yield send
        finally:
            runner.run(stack.aclose())
