"""Asks the broker, on connections of its own, whether all is as this instance believes."""

import asyncio
import logging
import time
from collections.abc import Mapping

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.worker import Worker
from streamclust.errors import StreamclustError
from streamclust.kafka.admin import shapes
from streamclust.kafka.clients import CONNECT_SECONDS, admin, consumer
from streamclust.kafka.decisions import decisions
from streamclust.kafka.layout import check_decisions, check_growth
from streamclust.kafka.topics import Shape, where
from streamclust.kafka.trouble import TROUBLE

log = logging.getLogger(__name__)

_ROUND_SECONDS = 2
_TROUBLE_SECONDS = 60  # between repeats of the warning that most records are skipped
_ROUNDS_MISSING = 3  # a broker that has just started may not know of a topic yet


class Watchdog:
    """Measures lag, and finds changed topics and stuck partitions.

    An outage is not held against a partition, as no restart would cure it.
    """

    def __init__(self, context: Context, workers: Mapping[TopicPartition, Worker]) -> None:
        self.broker_away = False
        self._context, self._workers = context, workers
        self._moved: dict[TopicPartition, tuple[int, float]] = {}
        self._warned_at = -float(_TROUBLE_SECONDS)
        self._rounds_missing = 0

    async def watch(self) -> None:
        context, settings = self._context, self._context.settings
        try:
            async with (
                admin(settings) as client,
                consumer(settings, fetch_max_wait_ms=20) as reader,
            ):
                answering_since = time.monotonic()
                while True:
                    if self._check_topics(await shapes(client, context.shapes)):
                        async with asyncio.timeout(CONNECT_SECONDS):
                            decided = await decisions(reader, context.topics)
                            ends = await reader.end_offsets(list(self._workers))
                        check_decisions(settings, context.layout, decided)
                        await context.follow_erasures(decided, reader)
                        self.broker_away, context.status.broker_answered_at = False, time.time()
                        self._check_progress(ends, answering_since)
                        self._warn_of_skips()
                    await asyncio.sleep(_ROUND_SECONDS)
        except TROUBLE:
            self.broker_away, self._moved, context.status.unhealthy = True, {}, None
            raise

    def _check_topics(self, found: dict[str, Shape]) -> bool:
        """Returns whether all are there. Most brokers make a deleted one again, but smaller."""
        context = self._context
        gone = [
            name
            for name, shape in context.shapes.items()
            if name not in found or found[name].partitions < shape.partitions
        ]
        self._rounds_missing = self._rounds_missing + 1 if gone else 0
        if self._rounds_missing >= _ROUNDS_MISSING:
            raise StreamclustError(
                f"the topic {gone[0]} was deleted: start again once it is back as it should be, "
                "or at once if it is an output, which is then made anew"
            )
        if gone:
            return False
        context.topics.check(found, context.settings.accept_loss)
        check_growth(_partitions(context.shapes), _partitions(found))
        return True

    def _check_progress(self, ends: dict[TopicPartition, int], answering_since: float) -> None:
        status, now = self._context.status, time.monotonic()
        workers = {source: self._workers[source] for source in ends if source in self._workers}
        status.lag = {
            source: max(0, ends[source] - w.offset) for source, w in workers.items() if w.stage
        }
        before, self._moved, stuck = self._moved, {}, []
        for source, worker in workers.items():
            offset, since = before.get(source, (-1, now))
            content = worker.stage and (worker.stage.backlogged or not status.lag[source])
            since = now if content or worker.lacks_schemas or offset != worker.offset else since
            self._moved[source] = worker.offset, since
            # Reading the same records after each failed commit is no progress.
            since = min(since, max(worker.committing_since or now, answering_since))
            if now - since > self._context.settings.stuck_after:
                stuck.append(source)
        if stuck and not status.unhealthy:
            log.error("stuck on %s, though the broker answers", where(stuck[0]))
        status.unhealthy = f"stuck on {where(stuck[0])}" if stuck else None

    def _warn_of_skips(self) -> None:
        context, now = self._context, time.monotonic()
        trouble = context.reader.trouble(context.status.ledger)
        if trouble and now - self._warned_at > _TROUBLE_SECONDS:
            log.error(trouble)
            self._warned_at = now


def _partitions(of: Mapping[str, Shape]) -> dict[str, int]:
    return {name: shape.partitions for name, shape in of.items()}
