"""A dry run: the sequences that `replay` would cluster, and what helps to choose settings."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamclust.backfill.linking import linked_whole
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.texts import Vocabulary
from streamclust.ingest.source import Source
from streamclust.kernels import Int64s
from streamclust.sequencing.corrections.resolving import corrected
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings


class Inspection(NamedTuple):
    """The sequences of a source, and figures of its keys."""

    batch: SequenceBatch  # in the order that they start in the input
    set_aside: Counter[str]  # events, by reason
    key_sizes: Int64s  # in events
    pauses: Int64s  # between each key's consecutive events
    longest_pauses: Int64s  # of each key


def inspect(source: Source, settings: Settings) -> Inspection:
    events, replaced = corrected(linked_whole(source.events(), settings))
    batch, set_aside = cut([events], settings, source.timed)
    set_aside += replaced
    assert batch.positions is not None
    batch = batch.take(np.argsort(batch.positions[batch.event_starts[:-1]], kind="stable"))

    if (dropped := events.dropped) is not None:
        events = events.take(np.flatnonzero(~dropped))
    owners = Vocabulary().add(events.keys)
    order = np.lexsort((events.times, owners))
    within_key = np.diff(owners[order]) == 0
    pauses, key_sizes = np.diff(events.times[order])[within_key], np.bincount(owners)
    longest = np.zeros(len(key_sizes), np.int64)
    np.maximum.at(longest, owners[order][1:][within_key], pauses)
    return Inspection(batch, set_aside, key_sizes, pauses, longest)
