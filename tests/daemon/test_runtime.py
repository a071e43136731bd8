"""What the daemon relies on that needs no broker."""

import asyncio
import contextlib
import logging
import subprocess
import sys

import orjson
import pytest
from aiokafka import errors

from scripts.harness import ROOT
from streamclust.columns.events import Events
from streamclust.daemon import runtime
from streamclust.daemon.learner import Learner
from streamclust.daemon.logs import _JsonFormatter
from streamclust.engine import schedule
from streamclust.engine.partition import Partition
from streamclust.errors import StreamclustError
from streamclust.kafka.outbox import CAPACITY, Outbox
from streamclust.kafka.producer import Messages
from streamclust.settings import Settings
from streamclust.web.status import Status


def test_a_failed_recluster_is_counted_and_logged_without_its_data(monkeypatch, caplog):
    def failing(*_):
        raise ValueError("the key secret-ann")

    monkeypatch.setattr(schedule, "recluster", failing)
    settings = Settings(gap=1, first_fit_at=1)
    partition, status = Partition(settings), Status(settings)
    partition.feed(Events.of([("ann", "a", 0)]))
    partition.finish()
    with caplog.at_level(logging.ERROR):
        assert (
            asyncio.run(Learner(settings, status).next_model(None, [partition.summary()])) is None
        )
    line = _JsonFormatter().format(caplog.records[0])
    assert (status.counts["learning_failures"], orjson.loads(line)["error"]) == (1, "ValueError")
    assert "secret" not in line
    assert partition.waiting


def test_a_job_that_swallows_its_cancellation_does_not_hide_a_failure(monkeypatch):
    async def deaf():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def failing():
        await asyncio.sleep(0.01)
        raise StreamclustError("the cause")

    monkeypatch.setattr(runtime, "_INSIST_SECONDS", 0.01)
    with pytest.raises(StreamclustError, match="the cause"):
        asyncio.run(runtime.first_of(runtime.first_of(deaf()), failing()))


def test_an_error_that_is_not_retriable_stops_the_retries_and_an_outage_does_not(monkeypatch):
    def failing(error, times):
        failures = iter(range(times))

        async def attempt():
            if next(failures, None) is not None:
                raise error
            return "done"

        return asyncio.run(runtime.persistently("the work", attempt))

    monkeypatch.setattr(runtime, "RETRY_SECONDS", 0)
    assert failing(errors.KafkaConnectionError(), 50) == "done"
    assert failing(errors.InvalidTimestampError(), 2) == "done"
    with pytest.raises(StreamclustError, match="refuses the work: InvalidTimestampError"):
        failing(errors.InvalidTimestampError(), 50)


def test_provisionals_that_cannot_be_sent_are_bounded_and_counted():
    outbox, batch = Outbox(Settings()), [b""] * (CAPACITY // 2)
    assert [outbox.put(Messages(None, batch, batch)) for _ in range(4)] == [
        0,
        0,
        len(batch),
        len(batch),
    ]


COMPILED_LATE = """
import sys
from streamclust import Engine, Events, Settings
from streamclust.output.lines import json_lines
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.daemon.warmup import warm_up
from streamclust.kernels.compiler import Kernel

def signatures():
    modules = [m for name, m in sys.modules.items() if name.startswith("streamclust")]
    kernels = [f for m in modules for f in vars(m).values() if isinstance(f, Kernel)]
    return {(f.__name__, signature) for f in kernels for signature in f.signatures}

settings = Settings(gap=600, end_item="chat", max_open=300, refresh_every=99)
warm_up(settings, None)
warm, engine, feed = signatures(), Engine(settings), Feed(SCENARIOS["shop"], 10, 0)
for now in range(100, 8000, 100):
    events = Events.of(feed.until(now), engine.partition.events)
    list(map(json_lines, engine.feed(events) + engine.wait(1) + engine.learn()))
    engine.partition.catch_up(100)
print(sorted({name for name, _ in signatures() - warm}))
"""


def test_nothing_is_compiled_after_the_warm_up():
    assert subprocess.check_output([sys.executable, "-c", COMPILED_LATE], cwd=ROOT) == b"[]\n"
