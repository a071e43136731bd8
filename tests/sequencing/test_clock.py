"""Sequences under wrong clocks, outages, backlogs and restarts."""

import numpy as np
import pytest

from streamclust.columns.events import NEVER, SECOND, Events
from streamclust.engine.storage import format1
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.sequencer import Sequencer
from streamclust.settings import Settings
from tests.engine.twin import batches, cut, random_feed
from tests.sequencing import simulation
from tests.sequencing.simulation import GAP, HOUR, YEAR


@pytest.mark.parametrize("seed", range(8))
def test_well_timed_keys_get_the_sequences_of_a_plain_sort_and_cut_in_good_time(seed):
    world = simulation.world(seed)
    closed = simulation.run(world, seed)
    assert sum(len(items) for (_, _, items), *_ in closed) == len(world.events)
    assert len({id_ for _, id_, *_ in closed}) == len(closed)
    right = [each for each in closed if each[0][0] not in world.wrong]
    expected = cut([event for event in world.events if event[0] not in world.wrong], GAP)
    assert sorted(sequence for sequence, *_ in right) == expected
    # The end of a feed looks like an outage, and so may a stop after one has begun.
    delays = sorted(
        [*world.outages, *world.stops, (world.arrivals[-1], world.arrivals[-1] + 4 * GAP)]
    )
    for sequence, _, end, published in right:
        limit = end - world.epoch + 2 * GAP
        for start, stop in delays:
            limit = max(limit, stop + 2 * GAP) if start <= limit else limit
        assert published <= limit, sequence


@pytest.mark.parametrize("seed", [2])
def test_neither_batches_nor_restarts_change_a_sequence_or_when_it_closes(seed):
    world = simulation.world(seed)
    one_way = simulation.run(world, seed, largest=3)
    assert sorted(one_way) == sorted(simulation.run(world, seed, largest=5000, restarts=False))


class Stream:
    """Events fed by hand. Calls return the key and length of each sequence that closes."""

    def __init__(self, sources=None, **given):
        settings = Settings(**{"gap": GAP} | given)
        self.clock = live_clock(settings, sources)
        self.sequencer, self.position = Sequencer(settings, self.clock), 0

    def feed(self, events):
        events = Events.of(events, self.position)
        self.position += events.size
        return self.listed(self.sequencer.feed(events))

    def wait(self, seconds=0):
        return self.listed(self.sequencer.wait(seconds))

    def crowd(self, start, stop, every=3):
        """Passers-by, of whom nothing more is said."""
        closed = self.feed((f"_{time}", "a", time) for time in range(start, stop, every))
        return [each for each in closed if each[0][0] != "_"]

    @staticmethod
    def listed(batches):
        return sorted(
            pair
            for batch in batches
            for pair in zip(batch.keys.to_list(), batch.facts["length"].tolist(), strict=True)
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_watermark_that_goes_to_and_fro_closes_the_same_whatever_the_batches(seed):
    rng = np.random.default_rng(seed)
    shifts = np.repeat(rng.choice([0, 0, 300, -300, 10**6], 30), 100).tolist()
    events = [(k, i, t + s) for (k, i, t), s in zip(random_feed(rng, 3000), shifts, strict=True)]
    settings, results = Settings(gap=40, lateness=5, end_item="z"), []
    for largest in 3, 5000:
        sequencer, closed = Sequencer(settings, live_clock(settings)), []
        for batch in batches(rng, events, largest):
            closed += sequencer.feed(batch)
            if rng.random() < 0.02:
                sequencer = simulation.restarted(
                    sequencer, Sequencer(settings, live_clock(settings))
                )
        results.append(sorted(fact for batch in closed for fact in batch.facts.tolist()))
    assert results[0] == results[1]
    assert len(results[0]) > 500


@pytest.mark.parametrize("error", [25 * 60, 3 * 86_400, 100 * YEAR])
def test_a_tenth_of_the_keys_in_a_row_do_not_move_the_watermark(error):
    stream = Stream()
    stream.crowd(0, HOUR)
    before = stream.clock.watermark
    stream.feed((f"fast{n % 60}", "a", HOUR + error + n // 60) for n in range(600))
    assert stream.clock.watermark <= before + 60 * SECOND
    closed = stream.crowd(HOUR, HOUR + 2 * GAP)
    assert closed == sorted((f"fast{n}", 10) for n in range(60))


def test_a_few_keys_move_time_if_nobody_contradicts_them():
    stream = Stream()
    stream.crowd(0, HOUR)
    assert stream.feed((f"next{n}", "a", 9 * HOUR) for n in range(12)) == stream.wait(15) == []
    stream.wait(60)
    assert stream.sequencer.open.size == 12


def test_the_watermark_comes_back_when_the_first_keys_were_wrong():
    stream = Stream()
    stream.feed((f"fast{n}", "a", YEAR) for n in range(20))
    assert stream.feed([("ann", "a", 0)]) == stream.crowd(0, GAP) == []
    assert stream.feed([("ann", "a", GAP)]) == []
    assert ("ann", 2) in stream.crowd(GAP, 2 * GAP + 200)


@pytest.mark.parametrize("regrouped", [False, True])
def test_a_clock_that_the_first_release_left_in_the_future_heals(regrouped):
    old = np.array([(YEAR * SECOND, 0, 0)], [("newest", "i8"), ("idle", "i8"), ("elapsed", "i8")])
    stream, source = Stream(2 if regrouped else None), live_clock(Settings(gap=GAP))
    sources = np.array([[YEAR * SECOND, 0], [NEVER, HOUR * SECOND]])
    stream.clock.restore(format1.MIGRATIONS["clock"]({}, {"clock": old, "sources": sources}))
    source.restore(format1.MIGRATIONS["clock"]({}, {"clock": old}))
    closed = stream.feed([("ann", "a", 0)])
    for now in range(0, 2 * GAP, 24):
        closed += stream.crowd(now, now + 24)
        if regrouped:
            events = Events.of((f"_{time}", "a", time) for time in range(now, now + 24, 3))
            source.advance(events.keys, events.times)
            stream.clock.report(*source.as_source(0))
            stream.clock.report(1, NEVER, (HOUR + now) * SECOND)
    assert closed == [("ann", 1)]


@pytest.mark.parametrize("error", [-YEAR, -1500, 1500, YEAR])
def test_a_key_with_a_wrong_clock_gets_its_own_sequences_too(error):
    stream, closed = Stream(), []
    stream.crowd(0, 600)
    for time in range(600, 20_000, 100):
        if time in (600, 2000, 3400, 9000, 9100):
            closed += stream.feed([("ann", "a", time + error)])
        closed += stream.crowd(time, time + 100)
    assert closed == [("ann", 3), ("ann", 2)]


@pytest.mark.parametrize("after_a_crowd", [False, True])
def test_a_lone_key_that_never_rests_moves_time(after_a_crowd):
    stream = Stream(end_item="pay")
    if after_a_crowd:
        stream.crowd(-HOUR, 0)
    closed = stream.feed(("ann", "pay" if n % 100 == 99 else "a", 10 * n) for n in range(1050))
    assert closed.count(("ann", 100)) == 10
    assert stream.sequencer.open.size == 1


def test_a_busy_feed_that_falls_silent_is_given_four_gaps_or_what_is_set():
    for given, seconds in ({}, 4 * GAP), ({"max_outage": "1h"}, HOUR):
        stream = Stream(end_item="pay", **given)
        stream.crowd(0, 600)
        stream.feed([("ann", "a", 600), ("bob", "pay", 600)])
        assert stream.wait(seconds - 1) == [("bob", 1)]
        assert ("ann", 1) in stream.wait(2)
        assert stream.sequencer.open.size == 0


def test_a_feed_that_dwindles_is_not_taken_for_an_outage():
    stream, closed = Stream(), []
    stream.crowd(0, HOUR)
    for time in range(HOUR, 6 * HOUR, 1200):
        closed = stream.feed([(f"night{time}", "a", time)]) + stream.wait(1200)
    assert closed == [(f"night{time - 1200}", 1)]


def test_a_source_that_was_idle_has_a_say_until_it_is_seen_to_be_idle_still():
    stream = Stream(sources=2)
    for _ in range(3):
        for source in range(2):
            stream.clock.report(source, 0, 70 * SECOND)
    stream.feed([("ann", "a", 100), ("ann", "a", 3000)])
    stream.clock.report(0, 9000 * SECOND, 0)
    stream.clock.report(1, 0, 71 * SECOND)  # written before its own backlog came
    assert stream.wait() == stream.feed([("ann", "a", 1500)]) == []
    stream.clock.report(1, 9000 * SECOND, 0)
    assert stream.wait() == [("ann", 3)]
