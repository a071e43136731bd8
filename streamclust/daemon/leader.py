"""One model for all instances. The owner of partition 0 makes it, and every instance follows it."""

import asyncio
import itertools
import logging
import time

import numpy as np
from aiokafka import TopicPartition

from streamclust.daemon.context import Context
from streamclust.daemon.learner import Learner
from streamclust.daemon.models import description, model_in, publish
from streamclust.daemon.pacing import Pace
from streamclust.daemon.runtime import first_of, in_thread
from streamclust.daemon.stored import fenced, keeps_given_model
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.storage.snapshot import load_summary
from streamclust.engine.summary import Progress, Summary
from streamclust.kafka import blobs
from streamclust.kafka.checkpoints import Checkpoint, Store
from streamclust.kafka.layout import ScatteredError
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
        summaries: dict[int, Summary] = {}
        status.leader = True
        try:
            await first_of(_gather(context, summaries), _learn(context, store, model, summaries))
        finally:
            status.leader = False


async def _gather(context: Context, summaries: dict[int, Summary]) -> None:
    settings, topic, layout = context.settings, context.topics.summaries, context.layout
    async for found in blobs.follow(settings, topic, layout.partitions):
        summaries |= {number: load_summary(blob, topic) for number, blob in found.items()}
        if not layout.regrouped and settings.regroup == "auto":
            _check_keys_stay_put(context, summaries)


async def _learn(
    context: Context, store: Store, model: Model | None, summaries: dict[int, Summary]
) -> None:
    learner, pace = Learner(context.settings, context.status), Pace(context.settings)
    while True:
        started, latest = time.monotonic(), [summaries[n] for n in sorted(summaries)]
        progress = Progress.total([summary.progress for summary in latest])
        if learnt := await learner.next_model(model, latest, pace.due(progress, started)):
            await publish(store, context.topics, model := learnt)
            pace.written(progress, started, store.written)
        own = context.engine.model  # which, under --freeze --model, is not the stored one
        measured = await learner.measured(own, latest)
        if measured and context.engine.model is own:
            context.engine.model = measured
        await asyncio.sleep(max(_LOOK_SECONDS, _REST * (time.monotonic() - started)))


def _check_keys_stay_put(context: Context, summaries: dict[int, Summary]) -> None:
    everyone = np.concatenate([np.zeros(0, np.int64), *(s.keys for s in summaries.values())])
    if len(np.unique(everyone)) == len(everyone):
        return
    for (one, its), (other, theirs) in itertools.combinations(sorted(summaries.items()), 2):
        if np.isin(its.keys, theirs.keys).any():
            raise ScatteredError(f"a key has events in both partitions {one} and {other}")
