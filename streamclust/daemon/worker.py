"""The life of one assigned partition: restore it, feed its stage, and checkpoint it."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.daemon.clustering import Clustering
from streamclust.daemon.context import Context
from streamclust.daemon.forwarding import Forwarding
from streamclust.daemon.runtime import in_thread, persistently
from streamclust.daemon.stage import Stage
from streamclust.daemon.stored import store_settings, stored_model
from streamclust.errors import StreamclustError
from streamclust.kafka.blobs import Manifest
from streamclust.kafka.checkpoints import Checkpoint, Store, open_store
from streamclust.kafka.clients import CONNECT_SECONDS, TROUBLE
from streamclust.kafka.schemas import fetch_schemas
from streamclust.kafka.topics import where

log = logging.getLogger(__name__)

_HELD_BYTES = 64 << 20  # of output, shared among partitions, that brings a checkpoint forward
_OFFSET_ALONE_SECONDS = 30  # between checkpoints that would only move the offset
_LONGEST_POLL_SECONDS = 2  # any longer between answers, and the broker or we were away


class Parked(NamedTuple):
    """A revoked partition's state, good for as long as nobody else has checkpointed it."""

    stage: Stage
    manifest: Manifest | None


class Worker:
    """Owns one partition while it is assigned: its stage, its offset and its store."""

    def __init__(
        self,
        context: Context,
        consumer: Any,
        topic_partition: TopicPartition,
        parked: Parked | None,
    ) -> None:
        self.topic_partition, self.parked = topic_partition, parked
        self.stage: Stage | None = None
        self.offset = 0  # of the next record to read
        self._context, self._consumer = context, consumer
        self._leaving = False
        self._wake = asyncio.Event()
        self._idle_since: int | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._cost = 0.0
        self._room = _HELD_BYTES // context.layout.partitions

    @property
    def held_back(self) -> bool:
        """Whether reading must wait, for a schema, a first model or a checkpoint."""
        if self.lacks_schemas:
            return True
        return self.stage is None or self.stage.backlogged or self.stage.held > 2 * self._room

    @property
    def lacks_schemas(self) -> bool:
        return self._fetching is not None

    async def run(self) -> None:
        try:
            await persistently(where(self.topic_partition), self._serve)
        finally:
            if self._fetching:
                self._fetching.cancel()

    def leave(self) -> None:
        """Take no more records, checkpoint, and end `run`."""
        self._leaving = True
        self._wake.set()

    def take(self, records: list[Any]) -> None:
        # Records that come while there is no stage are read again from the restored offset.
        if self.stage and not self._leaving and self._can_decode(records):
            self.stage.take(records)
            self.offset, self._idle_since = records[-1].offset + 1, None
            if self.held_back:
                self._consumer.pause(self.topic_partition)
            if self.stage.held > self._room:
                self._wake.set()

    async def tick(self) -> None:
        """Add the wall time for which the broker has kept saying that there is nothing to read."""
        consumer, topic_partition, stage = self._consumer, self.topic_partition, self.stage
        if self._fetching and self._fetching.done():
            self._fetching.result()  # which raises if, say, an extra is not installed
            self._fetching = None
        if stage is None or self._leaving or self.held_back:
            return
        consumer.resume(topic_partition)
        self.offset = await consumer.position(topic_partition)  # past any transaction markers
        end, answered = (
            consumer.highwater(topic_partition),
            consumer.last_poll_timestamp(topic_partition),
        )
        caught_up = end is not None and self.offset >= end
        if caught_up and self._idle_since is not None and answered > self._idle_since:
            stage.wait(min((answered - self._idle_since) / 1000, _LONGEST_POLL_SECONDS))
        self._idle_since = answered if caught_up else None

    def _can_decode(self, records: list[Any]) -> bool:
        """If not, they are read again once their schemas have come."""
        reader, source = self._context.reader, self.topic_partition
        if source.topic == self._context.topics.regrouped or reader.is_ready_for(records):
            return True
        self._consumer.pause(source)
        self._consumer.seek(source, records[0].offset)
        self._fetching = self._fetching or asyncio.create_task(fetch_schemas(reader, records))
        self._idle_since = None
        return False

    async def _serve(self) -> None:
        if self._leaving:
            return
        context, status, started = self._context, self._context.status, time.monotonic()
        forwards = context.layout.regrouped and self.topic_partition.topic == context.topics.events
        topic = context.topics.forwarded if forwards else context.topics.state
        async with open_store(
            context.settings, TopicPartition(topic, self.topic_partition.partition)
        ) as store:
            stage = await self._restored(store, Forwarding if forwards else Clustering)
            self.offset = await self._first_offset(store)
            if self._leaving:
                return
            status.restores.observe(time.monotonic() - started)
            log.info("reading %s", where(self.topic_partition), extra={"offset": self.offset})
            self._consumer.seek(self.topic_partition, self.offset)
            self._consumer.resume(self.topic_partition)
            self.stage, self._idle_since = stage, None
            stage.start()
            try:
                await self._keep_checkpointing(stage, store)
            except TROUBLE:
                status.counts["checkpoint_failures"] += 1
                raise
            finally:
                self.stage = None
                stage.stop()
                if not self._leaving and self.topic_partition in self._consumer.assignment():
                    self._consumer.pause(self.topic_partition)
            self.parked = Parked(stage, store.manifest)

    async def _restored(self, store: Store, kind: type[Stage]) -> Stage:
        parked, self.parked = self.parked, None
        if parked and parked.manifest == store.manifest:
            return parked.stage
        context = self._context
        stage = kind(context, self.topic_partition.partition)
        if (state := await store.load()) is not None:
            settings, topics, engine = context.settings, context.topics, context.engine
            # The snapshot may have been made with a first model that has not reached us yet.
            if engine.model is None and (stored := await stored_model(settings, topics)):
                context.install(engine.model or stored)
            await in_thread(stage.restore, state, f"the snapshot in {where(store.topic_partition)}")
        return stage

    async def _first_offset(self, store: Store) -> int:
        settings, topic_partition = self._context.settings, self.topic_partition
        source = where(topic_partition)
        async with asyncio.timeout(CONNECT_SECONDS):
            oldest = (await self._consumer.beginning_offsets([topic_partition]))[topic_partition]
            if (
                store.manifest is None
                and await self._consumer.committed(topic_partition) is not None
            ):
                raise StreamclustError(
                    f"the group {settings.name} has read {source} before, but there is no snapshot "
                    f"in {store.topic_partition.topic}: restore that topic, or use a new --name"
                )
        offset: int = store.manifest.note["offset"] if store.manifest else oldest
        if offset < oldest:
            if not settings.accept_loss:
                raise StreamclustError(
                    f"retention has deleted offsets {offset} to {oldest - 1} of {source} "
                    "before they were read: give --accept-loss to carry on without them"
                )
            log.error("carrying on without deleted records", extra={"records": oldest - offset})
            self._context.status.counts["records_lost"] += oldest - offset
        return max(offset, int(oldest))

    async def _keep_checkpointing(self, stage: Stage, store: Store) -> None:
        status, saved, saved_at = self._context.status, self.offset, time.monotonic()
        # Partitions take turns, or reading would pause for all their snapshots at once.
        turn = (self.topic_partition.partition + 1) / self._context.layout.partitions
        for share in itertools.chain([turn], itertools.repeat(1)):
            pause = share * stage.interval(self._cost * len(self._context.stages))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()
            self._wake.clear()
            last, started = self._leaving, time.monotonic()
            stale = self.offset != saved and started - saved_at > _OFFSET_ALONE_SECONDS
            if stage.changed or stale:
                await store_settings(self._context)
                saved, saved_at = self.offset, started
                checkpoint = await self._prepare(stage)
                # Or a large state would be written out again for every little pile of finals.
                self._room = max(self._room, 8 * len(checkpoint.state))
                await store.commit(checkpoint, {self.topic_partition: saved})
                status.checkpoints.observe(time.monotonic() - started)
                status.last_checkpoint_at = time.time()
                del checkpoint
            if last:
                return

    async def _prepare(self, stage: Stage) -> Checkpoint:
        finish, on_loop = _with_cpu_time(stage.capture)
        checkpoint, off_loop = await in_thread(_with_cpu_time, finish)
        self._cost = on_loop + off_loop
        self._context.status.checkpoint_cpu += self._cost
        return checkpoint  # type: ignore[no-any-return]


def _with_cpu_time(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.thread_time()
    return work(), time.thread_time() - started
