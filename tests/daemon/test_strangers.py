"""A running instance whose feed becomes strange to its model."""

import asyncio

import orjson

from streamclust.daemon import clustering
from streamclust.daemon.clustering import Clustering
from streamclust.daemon.learner import Learner
from tests.daemon.test_stages import record, started
from tests.engine.journeys import FIVE, Site


def renamed(first, count):
    events = (
        {"key": f"k{n}", "item": f"new {n % 2}", "ts": n} for n in range(first, first + count)
    )
    return [record(orjson.dumps(event), first + n) for n, event in enumerate(events)]


def surprised(instance, **settings):
    site, context = Site(), instance(**settings)
    site.run(FIVE, 600)
    context.install(site.engine.model)
    stage = started(Clustering, context)
    stage.take(renamed(0, 3000))
    stage.wait(0)
    return context, stage


def test_reading_waits_for_the_recluster_that_an_alarm_brings(instance):
    async def scenario():
        context, stage = surprised(instance)
        engine = context.engine
        assert stage.backlogged
        nulls = engine.counts.finals[-1]
        assert nulls == engine.counts.closed.total() < 1000
        learner = Learner(context.settings, context.status)
        context.install(await learner.next_model(engine.model, engine.summaries()))
        assert not stage.backlogged
        assert engine.counts.closed.total() == engine.partition.closed
        assert engine.counts.outliers == nulls

    asyncio.run(scenario())


def test_a_learner_that_fails_does_not_stop_the_feed(instance, monkeypatch, caplog):
    async def scenario():
        context, stage = surprised(instance)
        while stage.backlogged:
            await asyncio.sleep(0.01)
        stage.take(renamed(3000, 1000))
        stage.wait(0)
        assert context.engine.counts.finals[-1] == context.engine.partition.closed > 3800

    monkeypatch.setattr(clustering, "_LONGEST_HOLD_SECONDS", 0.01)
    asyncio.run(asyncio.wait_for(scenario(), 120))
    assert caplog.text.count("have no cluster") == 1
