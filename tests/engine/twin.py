"""Dull versions of what the engine does, and random feeds to compare them on."""

import itertools
from collections import defaultdict

import orjson

from streamclust.columns.events import Events
from streamclust.output.lines import json_lines


def cut(events, gap=None, end_items=(), max_duration=None, max_length=None):
    """Sequences as (key, start, items), from (key, item, time) in arrival order."""
    by_key = defaultdict(list)
    for key, item, time in sorted(events, key=lambda event: event[2]):
        runs = by_key[key]
        run = runs[-1] if runs else None
        if (
            run is None
            or (gap and time - run[-1][1] > gap)
            or run[-1][0] in end_items
            or (max_duration and time - run[0][1] > max_duration)
            or len(run) == max_length
        ):
            runs.append(run := [])
        run.append((item, time))
    return sorted(
        (key, run[0][1], [item for item, _ in run]) for key, runs in by_key.items() for run in runs
    )


def random_feed(rng, size, keys=30, disorder=0):
    """Three kinds of key with their own favourite items; no event is later than `disorder`."""
    events, time = [], 0
    for _ in range(size):
        time += int(rng.integers(3))
        key = int(rng.integers(keys))
        items = ["abc", "def", "ghi"][key % 3] if rng.random() < 0.85 else "abcdefghiz"
        events.append((f"k{key}", items[rng.integers(len(items))], time))
    return sorted(events, key=lambda event: event[2] + rng.random() * disorder)


def batches(rng, events, largest=60):
    first = 0
    while first < len(events):
        stop = first + int(rng.integers(1, largest))
        yield Events.of(events[first:stop], first)
        first = stop


def rows(assignments):
    lines = itertools.chain.from_iterable(json_lines(each).to_bytes() for each in assignments)
    return [orjson.loads(line) for line in lines]


def sequences_of(assignments, events):
    """Finals in the form that `cut` gives."""
    found = []
    for traces in (each.traces for each in assignments if each.final):
        for key, (a, b) in zip(
            traces.keys.to_list(), itertools.pairwise(traces.event_starts), strict=True
        ):
            members = [events[position] for position in traces.positions[a:b]]
            found.append((key, members[0][2], [item for _, item, _ in members]))
    return sorted(found)
