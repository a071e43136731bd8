"""Asks the broker, on connections of its own, what the consumer ought to be getting."""

import asyncio
import logging
import time
from collections.abc import Mapping

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.worker import Worker
from streamclust.kafka.clients import CONNECT_SECONDS, TROUBLE, admin, consumer
from streamclust.kafka.layout import check_partitions
from streamclust.kafka.topics import shapes, where

log = logging.getLogger(__name__)

_ROUND_SECONDS = 2
_TROUBLE_SECONDS = 60  # between repeats of the warning that most records are skipped


class Watchdog:
    """Measures lag and finds stuck partitions. An outage is none: no restart would cure it."""

    def __init__(self, context: Context, workers: Mapping[TopicPartition, Worker]) -> None:
        self.broker_away = False
        self._context, self._workers = context, workers
        self._moved: dict[TopicPartition, tuple[int, float]] = {}
        self._warned_at = -float(_TROUBLE_SECONDS)

    async def watch(self) -> None:
        context, status = self._context, self._context.status
        try:
            async with admin(context.settings) as client, consumer(context.settings) as reader:
                while True:
                    for shape in (await shapes(client, [context.topics.events])).values():
                        check_partitions(context.layout, shape.partitions)
                    async with asyncio.timeout(CONNECT_SECONDS):
                        ends = (
                            await reader.end_offsets(list(self._workers)) if self._workers else {}
                        )
                    self.broker_away = False
                    self._check_progress(ends)
                    self._warn_of_skips()
                    await asyncio.sleep(_ROUND_SECONDS)
        except TROUBLE:
            self.broker_away, self._moved, status.unhealthy = True, {}, None
            raise

    def _check_progress(self, ends: dict[TopicPartition, int]) -> None:
        status, now = self._context.status, time.monotonic()
        workers = [
            self._workers[topic_partition]
            for topic_partition in ends
            if topic_partition in self._workers
        ]
        status.lag = {
            w.topic_partition: max(0, ends[w.topic_partition] - w.offset)
            for w in workers
            if w.stage
        }
        before, self._moved = self._moved, {}
        for worker in workers:
            offset, since = before.get(worker.topic_partition, (-1, now))
            content = worker.stage and (
                worker.stage.backlogged or not status.lag[worker.topic_partition]
            )
            self._moved[worker.topic_partition] = (
                worker.offset,
                now if content or offset != worker.offset else since,
            )
        patience = self._context.settings.stuck_after
        stuck = [
            topic_partition
            for topic_partition, (_, since) in self._moved.items()
            if now - since > patience
        ]
        if stuck and not status.unhealthy:
            log.error("stuck on %s, though the broker answers", where(stuck[0]))
        status.unhealthy = f"stuck on {where(stuck[0])}" if stuck else None

    def _warn_of_skips(self) -> None:
        context, now = self._context, time.monotonic()
        trouble = context.reader.trouble(context.status.ledger)
        if trouble and now - self._warned_at > _TROUBLE_SECONDS:
            log.error(trouble)
            self._warned_at = now
