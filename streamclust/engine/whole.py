"""The simple case: one whole sequence per key, one fit, then labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import NEVER, Events
from streamclust.columns.ragged import starts_of
from streamclust.columns.sequences import Corpus, Sequences
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.columns.traces import END_OF_INPUT, Answers, Traces
from streamclust.engine.learning import fit
from streamclust.kernels import Int32s, Int64s, kernel, lean_kernel
from streamclust.model.model import Map, Model
from streamclust.model.sampling import Draw
from streamclust.sequencing.extras import Extras
from streamclust.sequencing.shaping import Runs, shape
from streamclust.settings import Settings
from streamclust.settings.algorithms import ON_RECORDS


class Grouped(NamedTuple):
    traces: Traces
    names: Texts  # of the items
    skipped: Counter[str]


def group(batches: Iterable[Events], settings: Settings) -> Grouped:
    """Each key's events in order. There must be an event."""
    keys, names = Vocabulary(), Vocabulary()
    parts: list[tuple[NDArray[Any], ...]] = []
    for batch in batches:
        columns = names.add(batch.items), batch.times, batch.positions, *Extras.of(batch, names)
        parts.append((keys.add(batch.keys), *columns))
    starts = starts_of(_count(parts, keys.size))
    # A counting sort by key, straight from the batches, each of which can then be let go.
    sorted_columns = [np.empty(starts[-1] if len(c) else 0, c.dtype) for c in parts[0][1:]]
    next_place = starts[:-1].copy()
    while parts:
        owners, *part = parts.pop(0)
        places = _places(owners, next_place)
        for column, values in zip(sorted_columns, part, strict=True):
            column[places[: len(values)]] = values
    items, times, positions, *more = sorted_columns
    extras = Extras(*more)
    if len(extras.ties) or not _in_order(times, starts):
        ties = [_ranks(names.texts)[extras.ties]] if len(extras.ties) else []
        order = np.lexsort((*ties, times, np.repeat(np.arange(keys.size), np.diff(starts))))
        items, times, positions = items[order], times[order], positions[order]
        extras = extras.take(order)

    if np.array_equal(times, positions):  # the events have no times, only their row order
        times = positions
    reasons, ordinals = np.full(keys.size, END_OF_INPUT, np.int8), np.zeros(keys.size, np.int64)
    runs = Runs(keys.texts, Sequences(items, starts), times, positions, extras, reasons, ordinals)
    traces, _, skipped = shape(runs, names.texts, settings)
    return Grouped(traces, names.texts, skipped)


def fit_whole(previous: Model | None, traces: Traces, names: Texts, settings: Settings) -> Model:
    # Drawn in order of id, so that the order of the input's rows makes no difference.
    ids, size = traces.facts["id"], min(settings.sample_size, traces.size)
    ranks = ids ^ np.random.default_rng(settings.seed).integers(1 << 63, dtype=np.uint64)
    rows = np.argpartition(ranks, size - 1)[:size]
    rows = rows[np.argsort(ranks[rows])]
    draw = Draw(traces.corpus(names).take(rows), traces.facts["owner"][rows], np.ones(size, bool))
    return fit(previous, draw.first(settings.sample_size), traces.size, settings)


def answer_all(model: Model, corpus: Corpus, map_blocks: Map = map) -> Answers:
    """Judges each different sequence once."""
    if model.algorithm in ON_RECORDS:
        return model.answers(model.predict(model.numbered(corpus), corpus.details, map_blocks))
    distinct, which = model.numbered(corpus).distinct()
    return model.answers(model.predict(distinct, None, map_blocks)).take(which)


def _count(parts: list[tuple[NDArray[Any], ...]], n_keys: int) -> Int64s:
    counts = np.zeros(n_keys, np.int64)
    for owners, *_ in parts:
        _places(owners, counts)
    return counts


def _ranks(texts: Texts) -> Int64s:
    return np.argsort(np.argsort(np.array(texts.to_bytes(), object)))


@kernel
def _places(owners: Int32s, next_place: Int64s) -> Int64s:
    places = np.empty(len(owners), np.int64)
    for row in range(len(owners)):
        places[row] = next_place[owners[row]]
        next_place[owners[row]] += 1
    return places


@lean_kernel
def _in_order(times: Int64s, starts: Int64s) -> bool:
    for row in range(len(starts) - 1):
        latest = NEVER
        for time in times[starts[row] : starts[row + 1]]:
            if time < latest:
                return False
            latest = time
    return True
