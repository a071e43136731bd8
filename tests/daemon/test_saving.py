"""What a checkpoint stores, and how often a summary goes with it."""

from types import SimpleNamespace

import cramjam
import pytest
from aiokafka import TopicPartition

from streamclust.daemon import saving
from streamclust.daemon.pacing import Pace
from streamclust.daemon.saving import OLDEST_BASE_SECONDS, Saver
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition
from streamclust.engine.summary import Progress
from streamclust.settings import Settings
from tests.engine.test_increments import visits


@pytest.fixture
def saved(monkeypatch):
    """A partition with a model and many open sequences, just after its first checkpoint."""
    engine = Engine(Settings(gap=10**6, k=2, sample_size=2000), thorough=False)
    engine.feed(visits(range(20_000), 0))
    engine.feed(visits([0], 1))  # which compacts the keys
    engine.learn(0)
    engine.learn(100)
    state = SimpleNamespace(engine=engine, now=0.0)
    monkeypatch.setattr(saving, "time", SimpleNamespace(monotonic=lambda: state.now))
    state.saver = Saver(engine.partition, TopicPartition("summaries", 0), of=4)
    first = state.saver.capture()()
    assert (first.piece, bool(first.summary), bool(engine.model)) == (0, True, True)
    return state


def test_a_summary_that_is_put_off_is_written_later_though_no_more_events_come(saved):
    saved.engine.feed(visits([1], 1))
    checkpoint = saved.saver.capture()()
    assert (checkpoint.piece, checkpoint.summary, saved.saver.overdue) == (1, None, False)
    saved.now = 300
    assert saved.saver.overdue
    assert saved.saver.capture()().summary
    saved.now = 600
    assert not saved.saver.overdue


def test_an_outdated_base_is_replaced_after_an_hour_and_then_left_alone(saved):
    saved.now = 300
    saved.engine.feed(visits([1], 1))
    assert saved.saver.capture()().piece == 1
    assert not saved.saver.overdue
    saved.now = OLDEST_BASE_SECONDS + 1
    assert saved.saver.overdue
    assert saved.saver.capture()().piece == 0
    saved.now *= 10
    assert not saved.saver.overdue


def test_an_alarm_is_told_at_once_and_outlasts_a_restore(saved):
    engine, pieces = saved.engine, []
    saved.saver.start_afresh()
    for raised, told in (False, True), (False, False), (True, True), (True, False):
        engine.partition.alarm.raised = raised
        checkpoint = saved.saver.capture()()
        pieces.append(cramjam.zstd.decompress(checkpoint.state).read())
        assert bool(checkpoint.summary) == told
    restore_partition(restored := Partition(engine.settings), b"".join(pieces), engine.model, "it")
    assert restored.alarm.raised


def test_starting_afresh_replaces_the_snapshot_and_the_summary(saved):
    saved.saver.start_afresh()
    checkpoint = saved.saver.capture()()
    assert (checkpoint.piece, bool(checkpoint.summary)) == (0, True)


@pytest.mark.parametrize(
    ("given", "events", "closed", "seconds", "due"),
    [
        ({}, 600, 120, 30, False),
        ({}, 70_000, 120, 1, True),
        ({}, 600, 120, 125, True),
        ({}, 13_000, 13_000, 1, True),
        ({"refresh_every": 100}, 600, 120, 1, True),
        ({"refresh_interval": 30}, 600, 120, 30, True),
    ],
)
def test_a_megabyte_is_written_again_once_it_is_paid_for_or_asked_for(
    given, events, closed, seconds, due
):
    pace = Pace(Settings(**given))
    pace.written(Progress(0, 0, 1000, 100_000), 0, 1_000_000)
    assert pace.due(Progress(events, closed, 1000, 100_000), seconds) == due
