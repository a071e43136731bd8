"""One model for all instances. The owner of partition 0 makes it, and every instance follows it."""

import asyncio
import logging
import time
from typing import Any

from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.erasing import finish_erasures, until
from streamclust.daemon.learner import Learner
from streamclust.daemon.models import description, model_in, publish
from streamclust.daemon.pacing import Pace
from streamclust.daemon.runtime import first_of, in_thread
from streamclust.daemon.stored import fenced, keeps_given_model
from streamclust.engine.refitting import refitted
from streamclust.engine.schedule import Schedule
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.storage.snapshot import load_summary
from streamclust.engine.summary import Progress, Summary
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import Checkpoint, Store
from streamclust.model.model import Model

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_REST = 4  # times as long as learning took, so that a backlog does not keep a core at it


async def follow_model(context: Context) -> None:
    async for found in blobs.follow(context.settings, context.topics.model, 1):
        if found:
            context.install(await in_thread(load_model, found[0], context.topics.model))


async def lead(context: Context) -> None:
    """Opening the store fences any earlier leader, so the model read from it is the last."""
    status, engine = context.status, context.engine
    pinned = keeps_given_model(context.settings)
    async with fenced(context, TopicPartition(context.topics.model, 0), compressing=True) as store:
        model = await model_in(store)
        first = model is None
        if (model := model or engine.model) and first:
            await publish(store, context.topics, model)
        if model and store.manifest and (pinned or store.manifest.note.get("pinned")):
            # The note tells `model install` that it would have no effect.
            own = engine.model if pinned and not first else None
            news = [description(context.topics, own, store.message_bytes)] if own else []
            blob = await in_thread(lambda: blobs.compress(dump_model(model)))
            await store.commit(Checkpoint(news, blob, note={"pinned": pinned}), {})
        log.info("leading")
        leader, status.leader = _Leader(context, store, model), True
        try:
            await first_of(leader.gather(), leader.learn(), finish_erasures(context, leader.refit))
        finally:
            status.leader = False


class _Leader:
    """Makes one model after another from the partitions' latest summaries."""

    def __init__(self, context: Context, store: Store, model: Model | None) -> None:
        self._context, self._store, self._model = context, store, model
        self._summaries: dict[int, Summary] = {}
        self._turn = asyncio.Lock()

    async def gather(self) -> None:
        context, topic = self._context, self._context.topics.summaries
        async for found in blobs.follow(context.settings, topic, context.layout.partitions):
            self._summaries |= {number: load_summary(blob, topic) for number, blob in found.items()}

    async def learn(self) -> None:
        context = self._context
        learner, pace = Learner(context.settings, context.status), Pace(context.settings)
        while True:
            async with self._turn:
                started, (latest, progress) = time.monotonic(), self._latest()
                may_refresh = pace.due(progress, started)
                if learnt := await learner.next_model(self._model, latest, may_refresh):
                    await self._publish(learnt)
                    pace.written(progress, started, self._store.written)
            own = context.engine.model  # which, under --freeze --model, is not the stored one
            measured = await learner.measured(own, latest)
            if measured and context.engine.model is own:
                context.engine.model = measured
            await asyncio.sleep(max(_LOOK_SECONDS, _REST * (time.monotonic() - started)))

    async def refit(self, erased: int) -> dict[str, Any]:
        """Without those of the requests up to that number. Returns what to tell of it."""
        context, settings, summaries = self._context, self._context.settings, self._summaries
        numbers = range(context.layout.partitions)
        await until(lambda: all(n in summaries and summaries[n].erased >= erased for n in numbers))
        async with self._turn:
            model, (latest, progress) = self._model, self._latest()
            if model is None:
                return {}
            if settings.freeze:
                return {"not_refitted": "frozen"}
            # A model that was fitted elsewhere, on far more, is not given up for a handful.
            before = progress.window + progress.open + context.erasures.removed.total()
            if not (
                any(summary.sample.size for summary in latest)
                and Schedule(settings).enough_to_replace(model, before)
            ):
                return {"not_refitted": "too_few"}
            try:
                model = await in_thread(refitted, model, latest, settings)
            except Exception:
                log.exception("the refit after an erasure failed, so the model stays as it is")
                context.status.counts["learning_failures"] += 1
                return {"not_refitted": "failed"}
            await self._publish(model)
            return {"model": model.number}

    def _latest(self) -> tuple[list[Summary], Progress]:
        latest = [self._summaries[number] for number in sorted(self._summaries)]
        return latest, Progress.total([summary.progress for summary in latest])

    async def _publish(self, model: Model) -> None:
        await publish(self._store, self._context.topics, model)
        self._model = model
