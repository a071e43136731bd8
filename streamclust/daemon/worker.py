"""The life of one assigned partition: restore it, feed its stage, and checkpoint it."""

import asyncio
import contextlib
import copy
import itertools
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.restoring import Parked, restored
from streamclust.daemon.runtime import in_thread, persistently
from streamclust.daemon.stage import Stage
from streamclust.daemon.stored import store_settings
from streamclust.kafka.bookmarks import Bookmark
from streamclust.kafka.checkpoints import Store
from streamclust.kafka.schemas import fetch_schemas
from streamclust.kafka.topics import where
from streamclust.kafka.trouble import TROUBLE

log = logging.getLogger(__name__)

_HELD_BYTES = 64 << 20  # of output, shared among partitions, that brings a checkpoint forward
_OFFSET_ALONE_SECONDS = 30  # between checkpoints that would only move the offset
_LONGEST_POLL_SECONDS = 2  # any longer between answers, and the broker or we were away
_SLOW_COMMIT_SECONDS = 10


class Worker:
    """Owns one partition while it is assigned: its stage, its offset and its store."""

    def __init__(
        self, context: Context, consumer: Any, source: TopicPartition, parked: Parked | None
    ) -> None:
        self.source, self.parked = source, parked
        self.stage: Stage | None = None
        self.committing_since: float | None = None  # kept through failures, until one succeeds
        self._context, self._consumer = context, consumer
        self._bookmark = Bookmark(0)
        self._leaving = self._failed = False
        self._wake = asyncio.Event()
        self._idle_since: int | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._cost = 0.0
        self._room = _HELD_BYTES // context.layout.partitions

    @property
    def offset(self) -> int:
        """Of the next record to read."""
        return self._bookmark.offset

    @property
    def held_back(self) -> bool:
        """Whether reading must wait, for a schema, a first model or a checkpoint."""
        if self.lacks_schemas:
            return True
        return self.stage is None or self.stage.backlogged or self.stage.held > 2 * self._room

    @property
    def lacks_schemas(self) -> bool:
        return self._fetching is not None

    @property
    def failing(self) -> bool:
        """Whether the last checkpoint failed, or this one is overdue."""
        since = self.committing_since or math.inf
        return self._failed or time.monotonic() - since > _SLOW_COMMIT_SECONDS

    async def run(self) -> None:
        try:
            await persistently(f"the work on {where(self.source)}", self._serve)
        finally:
            if self._fetching:
                self._fetching.cancel()

    def leave(self) -> None:
        """Take no more records, checkpoint, and end `run`."""
        self._leaving = True
        self._wake.set()

    def take(self, records: Sequence[Any]) -> None:
        # Records that come while there is no stage are read again from the restored offset.
        if self.stage is None or self._leaving or not self._can_decode(records):
            return
        left = self.stage.unpublished
        if wanted := left.records(records) if left else records:
            self.stage.take(wanted)
        self._bookmark, self._idle_since = Bookmark.after(records[-1]), None
        if self.held_back:
            self._consumer.pause(self.source)
        if self.stage.held > self._room:
            self._wake.set()

    async def tick(self) -> None:
        """Add the wall time for which the broker has kept saying that there is nothing to read."""
        consumer, source, stage = self._consumer, self.source, self.stage
        if self._fetching and self._fetching.done():
            self._fetching.result()  # which raises if, say, an extra is not installed
            self._fetching = None
        if stage and not self._leaving:
            stage.carry_out_erasures()
        if stage is None or self._leaving or self.held_back:
            return
        consumer.resume(source)
        position = await consumer.position(source)  # past any transaction markers
        self._bookmark = self._bookmark._replace(offset=position)
        end, answered = consumer.highwater(source), consumer.last_poll_timestamp(source)
        caught_up = end is not None and position >= end
        if caught_up and self._idle_since is not None and answered > self._idle_since:
            stage.wait(min((answered - self._idle_since) / 1000, _LONGEST_POLL_SECONDS))
        self._idle_since = answered if caught_up else None

    def _can_decode(self, records: Sequence[Any]) -> bool:
        """If not, they are read again once their schemas have come."""
        reader, source = self._context.reader, self.source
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
        status, consumer, started = self._context.status, self._consumer, time.monotonic()
        parked, self.parked = self.parked, None
        async with restored(self._context, consumer, self.source, parked) as ready:
            store, stage, self._bookmark = ready
            if self._leaving:
                return
            status.restores.observe(time.monotonic() - started)
            log.info("reading %s", where(self.source), extra={"offset": self.offset})
            consumer.seek(self.source, self.offset)
            consumer.resume(self.source)
            self.stage, self._idle_since = stage, None
            stage.changed |= self._failed  # only a commit shows that the trouble is over
            stage.start()
            stage.carry_out_erasures()
            try:
                await self._keep_checkpointing(stage, store)
            except TROUBLE:
                self._failed = True
                status.counts["checkpoint_failures"] += 1
                raise
            finally:
                self.stage = None
                stage.stop()
                if not self._leaving and self.source in consumer.assignment():
                    consumer.pause(self.source)
            self.parked = Parked(stage, store.manifest)

    async def _keep_checkpointing(self, stage: Stage, store: Store) -> None:
        context, saved, saved_at = self._context, self.offset, time.monotonic()
        # Old snapshots cannot be compacted until a later write closes their segment.
        roll = context.shapes[store.topic_partition.topic].roll_seconds + 1
        roll_at = saved_at + roll if store.manifest else math.inf
        # Partitions take turns, or reading would pause for all their snapshots at once.
        turn, now = (self.source.partition + 1) / context.layout.sources, saved_at
        for share in itertools.chain([turn], itertools.repeat(1)):
            # From the start of the last one, so that a slow one does not put off the next finals.
            due = now + share * stage.interval(self._cost * len(context.stages))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._wake.wait()
            self._wake.clear()
            last, now = self._leaving, time.monotonic()
            stale = self.offset != saved and (last or now - saved_at > _OFFSET_ALONE_SECONDS)
            if (changed := stage.changed) or stale or now > roll_at:
                saved = await self._checkpoint(stage, store)
                saved_at = time.monotonic()
                if changed or now > roll_at:
                    roll_at = saved_at + roll if changed else math.inf
            if last:
                return

    async def _checkpoint(self, stage: Stage, store: Store) -> int:
        """Returns the offset that it saved."""
        status, started = self._context.status, time.monotonic()
        await store_settings(self._context)
        finish, on_loop = _with_cpu_time(stage.capture)
        note = copy.deepcopy(stage.note) | self._bookmark._asdict()
        checkpoint, off_loop = await in_thread(_with_cpu_time, finish)
        status.checkpoint_cpu += on_loop + off_loop
        if checkpoint.piece:  # a base is rare, and must not put off the finals that follow it
            self._cost = on_loop + off_loop
        self.committing_since = self.committing_since or time.monotonic()
        checkpoint = checkpoint._replace(note=note, inputs=self._inputs())
        await store.commit(checkpoint, {self.source: note["offset"]})
        self.committing_since, self._failed = None, False
        status.checkpoints.observe(time.monotonic() - started)
        status.last_checkpoint_at = time.time()
        return int(note["offset"])

    def _inputs(self) -> dict[str, int] | None:
        """None for a reader of regrouped events, whose time is that of their forwarders."""
        names, shapes = self._context.topics.inputs, self._context.shapes
        return {n: shapes[n].partitions for n in names} if self.source.topic in names else None


def _with_cpu_time(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.thread_time()
    return work(), time.thread_time() - started
