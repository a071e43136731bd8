"""A dry run: the sequences that `replay` would cluster, and what helps to choose settings."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.columns.traces import Traces
from streamclust.engine.partition import Partition
from streamclust.engine.whole import Grouped, group
from streamclust.ingest.source import Source
from streamclust.kernels import Int64s
from streamclust.sequencing.clock import ordered_clock
from streamclust.settings import Settings

_STEP = 1 << 16


class Inspection(NamedTuple):
    traces: Traces  # in the order that they start in the input
    names: Texts
    set_aside: Counter[str]  # events, by reason
    key_sizes: Int64s  # in events
    pauses: Int64s  # between each key's consecutive events
    longest_pauses: Int64s  # of each key


def inspect(source: Source, settings: Settings) -> Inspection:
    events = Events.join(list(source.events()))
    if settings.cuts_sequences:
        traces, names, set_aside = _cut(events, settings)
    else:
        traces, names, set_aside = group([events], settings)
    traces = traces.take(np.argsort(traces.positions[traces.event_starts[:-1]], kind="stable"))

    owners = Vocabulary().add(events.keys)
    order = np.lexsort((events.times, owners))
    within_key = np.diff(owners[order]) == 0
    pauses, key_sizes = np.diff(events.times[order])[within_key], np.bincount(owners)
    longest = np.zeros(len(key_sizes), np.int64)
    np.maximum.at(longest, owners[order][1:][within_key], pauses)
    return Inspection(traces, names, set_aside, key_sizes, pauses, longest)


def _cut(events: Events, settings: Settings) -> Grouped:
    """A partition that is given no model keeps every sequence that it closes."""
    partition = Partition(settings, clock=ordered_clock(settings))
    events = events.take(np.argsort(events.times, kind="stable"))
    for first in range(0, events.size, _STEP):
        partition.feed(events.between(first, first + _STEP))
    partition.finish()
    none, _ = partition.peek(np.zeros(0, np.int64))
    traces = Traces.join([none, *partition.waiting])
    return Grouped(traces, partition.open.names.texts, partition.skipped)
