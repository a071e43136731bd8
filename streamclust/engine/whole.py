"""The simple case: one whole sequence per key, one fit, then labels."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streamclust.algorithms.protocol import Verdicts
from streamclust.engine.events import Events
from streamclust.engine.learning import fit
from streamclust.engine.model import BLOCK_EVENTS, Model
from streamclust.engine.summary import Draw
from streamclust.engine.traces import END_OF_INPUT, Answers, Traces
from streamclust.kernels import Int32s, Int64s, kernel
from streamclust.sequences.packed import Corpus, Sequences
from streamclust.sequences.ragged import starts_of
from streamclust.sequences.texts import Texts, Vocabulary
from streamclust.settings import Settings

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def group(batches: Iterable[Events]) -> tuple[Traces, Texts]:
    """Each key's events in time order, and the names of the items. There must be an event."""
    keys, names = Vocabulary(), Vocabulary()
    parts = [(keys.add(b.keys), names.add(b.items), b.times, b.positions) for b in batches]
    owners, items, times, positions = map(np.concatenate, zip(*parts, strict=True))
    del parts
    starts = starts_of(np.bincount(owners))
    by_time = (
        np.arange(len(times))
        if _ordered(owners, times, keys.size)
        else np.argsort(times, kind="stable")
    )
    order = _by_key(owners, by_time, starts[:-1].copy())
    spans = times[order[starts[:-1]]], times[order[starts[1:] - 1]]
    sequences, ordinals = Sequences(items[order], starts), np.zeros(keys.size, np.int64)
    return Traces.of(
        keys.texts, sequences, positions[order], spans, END_OF_INPUT, ordinals
    ), names.texts


def fit_whole(previous: Model | None, traces: Traces, names: Texts, settings: Settings) -> Model:
    # Drawn in order of id, so that the order of the input's rows makes no difference.
    ids, size = traces.facts["id"], min(settings.sample_size, traces.size)
    ranks = ids ^ np.random.default_rng(settings.seed).integers(1 << 63, dtype=np.uint64)
    rows = np.argpartition(ranks, size - 1)[:size]
    rows = rows[np.argsort(ranks[rows])]
    draw = Draw(Corpus(traces.sequences.take(rows), names), traces.facts["owner"][rows])
    return fit(previous, draw.first(settings.sample_size), traces.size, settings)


def answer_all(model: Model, corpus: Corpus, map_blocks: Map = map) -> Answers:
    """Judges each different sequence once. `map_blocks` may be a thread pool's."""
    distinct, which = model.numbered(corpus).distinct()
    blocks = (block for _, block in distinct.blocks(BLOCK_EVENTS))
    return model.answers(Verdicts.join(list(map_blocks(model.judge, blocks)))).take(which)


@kernel
def _ordered(owners: Int32s, times: Int64s, n_keys: int) -> bool:
    """Whether every key's own events are in time order."""
    latest = np.full(n_keys, np.iinfo(np.int64).min)
    for row in range(len(owners)):
        if times[row] < latest[owners[row]]:
            return False
        latest[owners[row]] = times[row]
    return True


@kernel
def _by_key(owners: Int32s, rows: Int64s, next_place: Int64s) -> Int64s:
    """A counting sort of rows by key, which keeps their order within each."""
    order = np.empty(len(rows), np.int64)
    for row in rows:
        order[next_place[owners[row]]] = row
        next_place[owners[row]] += 1
    return order
