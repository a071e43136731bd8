"""The life of one assigned partition: restore it, feed its stage, and checkpoint it."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.daemon.context import Context, stored_model
from streamclust.daemon.runtime import in_thread, persistently
from streamclust.daemon.stages import Clustering, Forwarding, Stage
from streamclust.errors import StreamclustError
from streamclust.kafka.blobs import Manifest
from streamclust.kafka.checkpoints import Checkpoint, Store, open_store
from streamclust.kafka.clients import CONNECT_SECONDS, TROUBLE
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
    def __init__(
        self, context: Context, consumer: Any, place: TopicPartition, parked: Parked | None
    ) -> None:
        self.place, self.parked = place, parked
        self.stage: Stage | None = None
        self.offset = 0  # of the next record to read
        self._context, self._consumer = context, consumer
        self._leaving = False
        self._wake = asyncio.Event()
        self._idle_since: int | None = None
        self._cost = 0.0
        self._room = _HELD_BYTES // context.layout.partitions

    @property
    def held_back(self) -> bool:
        """Whether reading must wait, for a first model or for a checkpoint to go through."""
        return self.stage is None or self.stage.backlogged or self.stage.held > 2 * self._room

    async def run(self) -> None:
        await persistently(where(self.place), self._serve)

    def leave(self) -> None:
        """Take no more records, checkpoint, and end `run`."""
        self._leaving = True
        self._wake.set()

    def take(self, records: list[Any]) -> None:
        # Records that come while there is no stage are read again from the restored offset.
        if self.stage and not self._leaving:
            self.stage.take(records)
            self.offset, self._idle_since = records[-1].offset + 1, None
            if self.held_back:
                self._consumer.pause(self.place)
            if self.stage.held > self._room:
                self._wake.set()

    async def tick(self) -> None:
        """Add the wall time for which the broker has kept saying that there is nothing to read."""
        consumer, place, stage = self._consumer, self.place, self.stage
        if stage is None or self._leaving or self.held_back:
            return
        consumer.resume(place)
        self.offset = await consumer.position(place)  # past any transaction markers
        end, answered = consumer.highwater(place), consumer.last_poll_timestamp(place)
        caught_up = end is not None and self.offset >= end
        if caught_up and self._idle_since is not None and answered > self._idle_since:
            stage.wait(min((answered - self._idle_since) / 1000, _LONGEST_POLL_SECONDS))
        self._idle_since = answered if caught_up else None

    async def _serve(self) -> None:
        if self._leaving:
            return
        context, status, started = self._context, self._context.node.status, time.monotonic()
        forwards = context.layout.regrouped and self.place.topic == context.topics.events
        topic = context.topics.forwarded if forwards else context.topics.state
        async with open_store(
            context.settings, TopicPartition(topic, self.place.partition)
        ) as store:
            stage = await self._restored(store, Forwarding if forwards else Clustering)
            self.offset = await self._first_offset(store)
            if self._leaving:
                return
            status.restores.observe(time.monotonic() - started)
            log.info("reading %s", where(self.place), extra={"offset": self.offset})
            self._consumer.seek(self.place, self.offset)
            self._consumer.resume(self.place)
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
                if not self._leaving and self.place in self._consumer.assignment():
                    self._consumer.pause(self.place)
            self.parked = Parked(stage, store.manifest)

    async def _restored(self, store: Store, kind: type[Stage]) -> Stage:
        parked, self.parked = self.parked, None
        if parked and parked.manifest == store.manifest:
            return parked.stage
        context = self._context
        stage = kind(context, self.place.partition)
        if (state := await store.load()) is not None:
            settings, topics, node = context.settings, context.topics, context.node
            # The snapshot may have been made with a first model that has not reached us yet.
            if node.status.model is None and (stored := await stored_model(settings, topics)):
                node.install(node.status.model or stored)
            await in_thread(stage.restore, state, f"the snapshot in {where(store.place)}")
        return stage

    async def _first_offset(self, store: Store) -> int:
        settings, place = self._context.settings, self.place
        async with asyncio.timeout(CONNECT_SECONDS):
            oldest = (await self._consumer.beginning_offsets([place]))[place]
            if store.manifest is None and await self._consumer.committed(place) is not None:
                raise StreamclustError(
                    f"the group {settings.name} has read {where(place)} before, but there is no "
                    f"snapshot in {store.place.topic}: restore that topic, or use a new --name"
                )
        offset: int = store.manifest.note["offset"] if store.manifest else oldest
        if offset < oldest:
            if not settings.accept_loss:
                raise StreamclustError(
                    f"retention has deleted offsets {offset} to {oldest - 1} of {where(place)} "
                    "before they were read: give --accept-loss to carry on without them"
                )
            log.error("carrying on without deleted records", extra={"records": oldest - offset})
            self._context.node.status.counts["records_lost"] += oldest - offset
        return max(offset, int(oldest))

    async def _keep_checkpointing(self, stage: Stage, store: Store) -> None:
        status, saved, saved_at = self._context.node.status, self.offset, time.monotonic()
        # Partitions take turns, or reading would pause for all their snapshots at once.
        turn = (self.place.partition + 1) / self._context.layout.partitions
        for share in itertools.chain([turn], itertools.repeat(1)):
            pause = share * stage.interval(self._cost * len(status.partitions))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()
            self._wake.clear()
            last, started = self._leaving, time.monotonic()
            stale = self.offset != saved and started - saved_at > _OFFSET_ALONE_SECONDS
            if stage.changed or stale:
                saved, saved_at = self.offset, started
                checkpoint = await self._prepare(stage)
                # Or a large state would be written out again for every little pile of finals.
                self._room = max(self._room, 8 * len(checkpoint.state))
                await store.commit(checkpoint, {self.place: saved})
                status.checkpoints.observe(time.monotonic() - started)
                status.last_checkpoint_at = time.time()
                del checkpoint
            if last:
                return

    async def _prepare(self, stage: Stage) -> Checkpoint:
        finish, on_loop = _with_cpu_time(stage.capture)
        checkpoint, off_loop = await in_thread(_with_cpu_time, finish)
        self._cost = on_loop + off_loop
        self._context.node.status.checkpoint_cpu += self._cost
        return checkpoint  # type: ignore[no-any-return]


def _with_cpu_time(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.thread_time()
    return work(), time.thread_time() - started
