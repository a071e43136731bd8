"""A feed under real clocks, and a service that reads it with no broker. A seed picks the faults."""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamclust.columns.events import SECOND, Events
from streamclust.engine.storage.archive import pack, unpack
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.sequencer import Sequencer
from streamclust.settings import Settings

GAP, HOUR, YEAR = 1800, 3600, 365 * 86_400
TICK = 30  # seconds between polls
DISORDER = 25
SETTINGS = Settings(gap=GAP)


class World(NamedTuple):
    """Times are seconds of wall time, but for those in the events."""

    events: list  # (key, item, time), in order of arrival
    arrivals: list
    partitions: list
    wrong: set  # keys
    outages: list  # (from, to): the producer holds its events back
    stops: list  # the service is not running
    epoch: int  # what a right clock says at wall time 0
    regrouped: bool


def visits(rng, count, hours):
    """(key, wall time). Keys come back, and some pause for almost exactly the gap."""
    for _ in range(count):
        key, time = int(rng.integers(count)), rng.uniform(0, hours * HOUR)
        for _ in range(rng.geometric(0.25)):
            if time < hours * HOUR:
                yield key, int(time)
            time += rng.choice(
                [rng.uniform(0, 120), rng.uniform(0, GAP), GAP - 1], p=[0.6, 0.3, 0.1]
            )


def world(seed, hours=10):
    rng = np.random.default_rng(seed)
    busy, regrouped = seed % 4 < 3, seed % 2 == 1
    count = int(rng.choice([1500, 2500])) if busy else int(rng.choice([4, 15, 60]))
    epoch = int(rng.choice([1_800_000_000, 5_000_000_000]))
    errors = np.zeros(count, np.int64)
    wrong = rng.choice(count, count // 10, replace=False)
    common = rng.choice([25 * 60, 3 * 86_400, -HOUR])
    any_amount = rng.choice([-1, 1], len(wrong)) * np.exp(
        rng.uniform(0, np.log(50 * YEAR), len(wrong))
    )
    errors[wrong] = np.where(rng.random(len(wrong)) < rng.random(), common, any_amount)
    shares = [0.75, 0.25, 0] if busy else [0.9, 0.1, 0]
    homes = rng.choice(3, count, p=shares)

    def spell(longest):
        start = rng.uniform(2 * HOUR, (hours - 3) * HOUR)
        return start, start + rng.uniform(0.1, longest) * GAP

    outages = [spell(3.8)] if busy else []
    stops = [(0, rng.uniform(0, 2 * HOUR)), spell(5), spell(0.2)]
    rows = []
    for key, time in visits(rng, count, hours):
        arrival = time + rng.uniform(0, DISORDER)
        held = max([arrival] + [end for start, end in outages if start <= arrival < end])
        partition = rng.choice(3, p=shares) if regrouped else homes[key]
        rows.append((held, arrival, (f"k{key}", "a", int(epoch + time + errors[key])), partition))
    arrivals, _, events, partitions = zip(*sorted(rows), strict=True)
    names = {f"k{key}" for key in wrong}
    return World(events, arrivals, partitions, names, outages, stops, epoch, regrouped)


def restarted(old, new):
    unpack("state", pack("state", old.save()), "the simulation", new.restore)
    return new


class Service:
    """Three partitions, or three sources that are regrouped into one."""

    def __init__(self, regrouped):
        self.regrouped = regrouped
        self.sources = [live_clock(SETTINGS) for _ in range(3 * regrouped)]
        self.homes = [self.new_home() for _ in range(1 if regrouped else 3)]

    def new_home(self):
        return Sequencer(SETTINGS, live_clock(SETTINGS, 3 if self.regrouped else None))

    def restart(self):
        self.sources = [restarted(each, live_clock(SETTINGS)) for each in self.sources]
        self.homes = [restarted(each, self.new_home()) for each in self.homes]

    def poll(self, number, events):
        if not self.regrouped:
            home = self.homes[number]
            return home.feed(events) if events else home.wait(TICK)
        source, [home], closed = self.sources[number], self.homes, []
        if events:
            source.advance(events.keys, events.times)
            closed = home.feed(events)
        else:
            source.wait(TICK * SECOND)
        home.open.clock.report(*source.as_source(number))
        return closed + home.wait()


def run(world, seed, largest=200, restarts=True):
    """Every sequence that closes, as (key, start, items), with its id and the wall time."""
    rng, service = np.random.default_rng(seed), Service(world.regrouped)
    unread, coming, closed = [deque() for _ in range(3)], 0, []

    def read(number, most):
        rows = [unread[number].popleft() for _ in range(min(most, len(unread[number])))]
        events = Events.of([world.events[row] for row in rows]) if rows else None
        for batch in service.poll(number, events and events._replace(positions=np.array(rows))):
            for key, fact in zip(batch.keys.to_list(), batch.facts, strict=True):
                sequence = key, int(fact["start"]) // SECOND, ["a"] * int(fact["length"])
                closed.append((sequence, int(fact["id"]), int(fact["end"]) // SECOND, now))

    stopped = False
    for now in range(0, int(world.arrivals[-1]) + 11 * GAP, TICK):
        while coming < len(world.events) and world.arrivals[coming] <= now:
            unread[world.partitions[coming]].append(coming)
            coming += 1
        was, stopped = stopped, any(start <= now < end for start, end in world.stops)
        if stopped:
            continue
        if was and restarts:
            service.restart()
        for number in rng.permutation(3):  # one may be read to its end before the next is begun
            read(number, rng.integers(1, largest + 1))
            while unread[number]:
                read(number, rng.integers(1, largest + 1))
    return closed
