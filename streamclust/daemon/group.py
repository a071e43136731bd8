"""Membership of the consumer group, and the loop that hands records to the workers."""

import asyncio
import functools
import time
from collections.abc import Coroutine, Iterable
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from streamclust.daemon.context import Context
from streamclust.daemon.leader import lead
from streamclust.daemon.peers import client_id
from streamclust.daemon.restoring import Parked
from streamclust.daemon.runtime import cancel, first_of, persistently
from streamclust.daemon.watchdog import Watchdog
from streamclust.daemon.worker import Worker
from streamclust.kafka.assignor import StickyByTopic
from streamclust.kafka.clients import consumer
from streamclust.kafka.fetching import as_columns
from streamclust.kafka.layout import OutdatedError
from streamclust.kafka.topics import where

_TICK_SECONDS = 0.2
_BREATHER_SECONDS = 0.005  # between pieces of a recount: a send takes many turns of the loop
_HANDOVER_SECONDS = 20  # for last checkpoints; past it, the next owner redoes the work
_REBALANCE_SECONDS = 60
# A batch has a fixed cost, and answers each of its keys once, so a backlog is taken in large ones.
_BATCH_RECORDS = 40_000
_FETCH_BYTES = 28 << 20  # in all; glibc would not reuse a buffer that grew to 32 MB
_FEWEST_BYTES, _MOST_BYTES = 1 << 20, 8 << 20  # of a partition
_FAULTS_IN_A_ROW = 100


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """This instance in the consumer group: a worker for each partition that it is assigned."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._consumer: Any = None
        self._joined = False
        self._workers: dict[TopicPartition, Worker] = {}
        self._parked: dict[TopicPartition, Parked | None] = {}
        self._tasks: dict[Worker | None, asyncio.Task[None]] = {}  # the leader's is under None
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._watchdog = Watchdog(context, self._workers)

    async def run(self, stop: asyncio.Event) -> None:
        """Until told to stop; then checkpoint and leave. A failure commits nothing more."""
        settings, topics = self._context.settings, self._context.topics
        session = int(settings.session_timeout * 1000)
        share = _FETCH_BYTES // self._context.layout.sources
        async with consumer(
            settings,
            value_deserializer=as_columns,
            max_partition_fetch_bytes=min(max(share, _FEWEST_BYTES), _MOST_BYTES),
            group_id=settings.name,
            client_id=client_id(self._context.address),
            partition_assignment_strategy=[StickyByTopic],
            session_timeout_ms=session,
            heartbeat_interval_ms=min(1000, session // 3),
            rebalance_timeout_ms=_REBALANCE_SECONDS * 1000,
            request_timeout_ms=session + _REBALANCE_SECONDS * 1000,
        ) as self._consumer:
            regrouped = [topics.regrouped] if self._context.layout.regrouped else []
            self._consumer.subscribe([*topics.inputs, *regrouped], listener=self)
            try:
                await first_of(
                    stop.wait(),
                    asyncio.shield(self._failure),
                    persistently("consuming", self._consume),
                    persistently("watching the broker", self._watchdog.watch),
                )
                await self.on_partitions_revoked([])
            finally:
                self._consumer = None
                await cancel(*self._tasks.values())

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """No await here: records would be delivered before the partitions are paused."""
        context = self._context
        if self._consumer is None:
            return
        for source in assigned:
            self._consumer.pause(source)
            self._consumer.seek(source, 0)  # any position will do until the worker sets it
            worker = Worker(context, self._consumer, source, self._parked.get(source))
            self._workers[source] = worker
            self._start(worker, worker.run())
            if source == (context.topics.inputs[0], 0):
                self._start(None, persistently("leading", functools.partial(lead, context)))
        self._parked, self._joined = {}, True

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        workers, tasks = list(self._workers.values()), self._tasks
        self._workers.clear()
        self._joined, self._context.status.lag = False, {}
        self._context.status.not_ready = "rebalancing"
        for worker in workers:
            worker.leave()
        if saving := [task for worker, task in tasks.items() if worker and worker.stage]:
            await asyncio.wait(saving, timeout=_HANDOVER_SECONDS)
        await cancel(*tasks.values())
        self._parked |= {worker.source: worker.parked for worker in workers}
        self._tasks = {}

    def _start(self, owner: Worker | None, job: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self._failure.done():
                self._failure.set_exception(error)

        self._tasks[owner] = asyncio.create_task(job)
        self._tasks[owner].add_done_callback(ended)

    async def _consume(self) -> None:
        engine, ticked = self._context.engine, 0.0
        while True:
            patience = _TICK_SECONDS if engine.recount() else _BREATHER_SECONDS
            try:
                polled = await self._consumer.getmany(
                    timeout_ms=int(patience * 1000), max_records=_BATCH_RECORDS
                )
            except OffsetOutOfRangeError as error:
                # Restoring the partition finds out whether records were lost, and how.
                [(source, offset), *_] = error.args[0].items()
                raise OutdatedError(f"offset {offset} is not in {where(source)}") from None
            # Nothing is awaited from here to the last of them, so no rebalance can come between.
            for source, records in polled.items():
                if source in self._workers:
                    self._workers[source].take(records)
            if time.monotonic() - ticked >= _TICK_SECONDS:
                ticked = time.monotonic()
                await self._tick()
            await asyncio.sleep(0)

    def _feed_is_unusable(self) -> bool:
        """Lately; or so far, which takes fewer records to show and counts filtered ones too."""
        status, engine = self._context.status, self._context.engine
        if status.ledger.read and not status.ledger.events and not engine.view().progress.events:
            return True
        return status.unusable >= _FAULTS_IN_A_ROW

    async def _tick(self) -> None:
        for worker in list(self._workers.values()):
            await worker.tick()
        problems = {
            "the broker does not answer": self._watchdog.broker_away,
            "rebalancing": not self._joined,
            "restoring": not all(worker.stage for worker in self._workers.values()),
            "waiting for the schema registry": any(w.lacks_schemas for w in self._workers.values()),
            "checkpoints are failing": any(worker.failing for worker in self._workers.values()),
            "the feed has no usable record": self._feed_is_unusable(),
        }
        self._context.status.not_ready = next((t for t, so in problems.items() if so), None)
