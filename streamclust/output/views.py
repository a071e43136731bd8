"""Closed sequences seen whole: items by step, transitions, and top and rising patterns.

A count is None, or is folded into "other", unless `min_keys` different keys stand behind it.
"""

from functools import partial
from typing import Any

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Int32s, Int64s
from streamclust.model.descriptions.groups import Features, SequenceGroup
from streamclust.model.descriptions.traits import unlike
from streamclust.model.model import Model
from streamclust.model.sampling import shuffled
from streamclust.patterns.protocol import LONGEST_NAME

ITEMS = 14
STEPS = 20
PATTERNS = 8
_LATEST = 0.25  # of the sequences, which rising patterns are commoner in than in the rest
_LEAST_RISE = 0.02
_SURE_RISE = 4  # standard errors: thousands of patterns are tried, and some rise by chance


def even_sample(partitions: list[list[SequenceBatch]], size: int, seed: int) -> SequenceBatch:
    """Of the closed sequences that each partition holds."""
    rng, parts = np.random.default_rng(seed), list(map(SequenceBatch.join, partitions))
    total = max(sum(part.size for part in parts), 1)
    return SequenceBatch.merge([shuffled(p, -(-size * p.size // total), rng) for p in parts])


def views_of(sample: SequenceBatch, model: Model, min_keys: int) -> dict[str, Any]:
    """By cluster id, and of "all"."""
    ends = sample.facts["end"]
    everyone = SequenceGroup.of(np.arange(len(ends)), sample.owners, min_keys)
    if not everyone.shown:
        return {}
    numbered, names = model.fit.numbered(sample), sample.names.to_list()
    clusters = model.label(numbered).clusters
    patterns = model.fit.clusterer.patterns
    matched = Features.of(patterns.count(numbered), patterns.size)
    latest = ends > np.quantile(ends, 1 - _LATEST)
    views = {}
    groups = {str(id_): clusters == id_ for id_ in sorted(model.ids.tolist())}
    for name, members in ({"all": np.ones(len(ends), bool)} | groups).items():
        if (group := everyone.where(members)).shown:
            views[name] = _flow(sample.take(np.flatnonzero(members)), names, min_keys) | {
                "top": _top(group, matched, model),
                "rising": _rising(group.where(~latest), group.where(latest), matched, model),
            }
    return views


def _flow(sample: SequenceBatch, names: list[str], min_keys: int) -> dict[str, Any]:
    """Two tables, whose columns are the commonest items, then "other", then "ended"."""
    sequences = sample.sequences
    group = SequenceGroup.of(np.arange(sequences.size), sample.owners, min_keys)
    items = _in_order(group, sequences, len(names))
    other, ended = len(items), len(items) + 1
    columns = np.full(len(names), other, np.int32)
    columns[items] = np.arange(other)
    events, starts = sequences.renumbered(columns)

    steps = np.arange(min(STEPS, int(np.quantile(sequences.lengths, 0.95)) + 1))
    places = starts[:-1, None] + steps
    at_step = np.where(places < starts[1:, None], events.take(places, mode="clip"), ended)
    by_step = Sequences(at_step.ravel(), starts_of(np.full(sequences.size, len(steps))))
    following = np.roll(events, -1)
    following[starts[1:] - 1] = ended
    return {
        "sequences": sequences.size,
        "items": [names[item][:LONGEST_NAME] for item in items],
        "steps": _table(group, np.tile(steps, sequences.size), by_step, len(steps), other),
        "transitions": _table(group, events, Sequences(following, starts), other + 1, other),
    }


def _in_order(group: SequenceGroup, sequences: Sequences, alphabet: int) -> list[int]:
    """The commonest items, those that tend to come early first."""
    counts = group.count_features(Features.of(sequences, alphabet))
    items, starts = sequences
    steps = np.arange(len(items)) - starts[row_numbers(starts)]
    lateness = np.bincount(items, np.log1p(steps)) / np.maximum(np.bincount(items), 1)
    return sorted(counts.best(counts.shares, 0, ITEMS), key=lambda item: lateness[item])


def _table(
    group: SequenceGroup, lines: Int32s | Int64s, columns: Sequences, height: int, other: int
) -> list[list[int | None]]:
    width = other + 2

    def shown(cells: Any) -> Any:
        rows = Sequences(cells.astype(np.int32), columns.starts)
        return group.count_features(Features.of(rows, height * width)).shown

    cells = lines * width + columns.items
    cells = np.where(shown(cells)[cells], cells, lines * width + other)
    sizes = (np.bincount(cells, minlength=height * width) * shown(cells)).reshape(height, width)
    return [[size or None for size in line] for line in sizes.tolist()]


def _top(group: SequenceGroup, matched: Features, model: Model) -> list[dict[str, Any]]:
    """Of several items, as single ones are in the tables, unless there are no such patterns."""
    counts = group.count_features(matched)
    shares = counts.shares
    best = partial(unlike, counts, shares, 0, model.fit.clusterer.patterns, PATTERNS)
    return [
        {"pattern": model.fit.pattern_text(index), "support": round(float(shares[index]), 3)}
        for index, _ in best(shortest=2) or best()
    ]


def _rising(
    earlier: SequenceGroup, latest: SequenceGroup, matched: Features, model: Model
) -> list[dict[str, Any]]:
    if not (earlier.shown and latest.shown):
        return []
    then, now = earlier.count_features(matched), latest.count_features(matched)
    pooled = (then.sequences + now.sequences) / (earlier.size + latest.size)
    error = np.sqrt(pooled * (1 - pooled) * (1 / earlier.size + 1 / latest.size))
    rises = now.shares - then.shares
    rises *= rises >= _SURE_RISE * error
    return [
        {
            "pattern": model.fit.pattern_text(index),
            "support": round(float(now.shares[index]), 3),
            "before": round(float(then.shares[index]), 3) if then.shown[index] else None,
        }
        for index, _ in unlike(now, rises, _LEAST_RISE, model.fit.clusterer.patterns, PATTERNS)
    ]
