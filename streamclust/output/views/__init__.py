"""Closed sequences seen whole: their flow, items by step, transitions, and top and rising patterns.

A count is None, or is folded into "other", unless `min_keys` different persons stand behind it.
"""

from functools import partial
from typing import Any

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers
from streamclust.kernels import Int64s
from streamclust.model.descriptions.groups import Features, SequenceGroup
from streamclust.model.descriptions.sample import Sample
from streamclust.model.descriptions.steps import Steps
from streamclust.model.model import Model
from streamclust.model.sampling import shuffled
from streamclust.output.views.flow import Flow
from streamclust.output.views.rising import Comparison

ITEMS = 14
STEPS = 20
PATTERNS = 8


def even_sample(partitions: list[list[SequenceBatch]], size: int, seed: int) -> SequenceBatch:
    """Of the closed sequences that each partition holds."""
    rng, parts = np.random.default_rng(seed), list(map(SequenceBatch.join, partitions))
    total = max(sum(part.size for part in parts), 1)
    return SequenceBatch.merge([shuffled(p, -(-size * p.size // total), rng) for p in parts])


def views_of(
    batch: SequenceBatch, model: Model, min_keys: int, windowed: bool = False
) -> dict[str, Any]:
    """By cluster id, and of "all". A `windowed` batch is of those that closed latest."""
    sample = Sample(batch, model.fit, min_keys)
    if not sample.everyone.meets_min_keys:
        return {}
    clusters, comparison = (
        model.clusters_of(sample.labels, sample.batch),
        Comparison(sample, windowed),
    )
    views, flow = {}, Flow(sample.steps, sample.names)
    groups = {str(id_): clusters == id_ for id_ in sorted(model.ids.tolist())}
    for name, members in ({"all": np.ones(batch.size, bool)} | groups).items():
        if (group := sample.everyone.where(members)).meets_min_keys:
            views[name] = _tables(sample.batch.take(group.rows), sample.names, min_keys) | {
                "flow": flow.of(group),
                "top": _top(sample, group),
                "rising": comparison.rising(members, PATTERNS),
                "compared": comparison.terms,
            }
    return views


def _tables(batch: SequenceBatch, names: list[str], min_keys: int) -> dict[str, Any]:
    """Two tables, whose columns are the commonest items, then "other", then "ended"."""
    steps, sequences = Steps(batch), SequenceGroup.of(batch.owners, min_keys)
    items = _in_order(sequences, batch, steps)
    other = len(items)
    columns = np.full(len(names), other, np.int32)
    columns[items] = np.arange(other)
    codes = np.append(columns[steps.items], np.int32(other + 1))  # "ended" is a step after all
    ended = len(steps.rows)
    starts = np.append(steps.item_starts, len(codes))

    def cells(at: Int64s, stops: Int64s) -> Features:
        at = np.where(at < stops, at, ended)
        return Features(codes, starts[at], starts[at + 1], other + 2)

    height = min(STEPS, int(np.quantile(steps.stops - steps.firsts, 0.95)) + 1)
    following = cells(np.arange(ended) + 1, steps.stops[steps.rows])
    has = np.zeros((other + 1, ended), bool)
    has[codes[:-1], steps.of_item] = True
    origins = list(map(SequenceGroup.of(batch.owners[steps.rows], min_keys).where, has))
    return {
        "sequences": batch.size,
        "items": [names[item] for item in items],
        "steps": [_line(sequences, cells(steps.firsts + n, steps.stops)) for n in range(height)],
        "transitions": [_line(group, following) for group in origins],
        "totals": [group.size if group.meets_min_keys else None for group in origins],
    }


def _in_order(group: SequenceGroup, batch: SequenceBatch, steps: Steps) -> list[int]:
    """The commonest items, those that tend to come early first."""
    counts = group.count_features(Features.of(batch.sequences, batch.alphabet))
    places = steps.of_item - steps.firsts[row_numbers(batch.sequences.starts)]
    lateness = np.bincount(steps.items, np.log1p(places)) / np.maximum(np.bincount(steps.items), 1)
    return sorted(counts.best(counts.shares, 0, ITEMS), key=lambda item: lateness[item])


def _line(group: SequenceGroup, cells: Features) -> list[int | None]:
    """How many of the group have each column, with what too few persons have moved to "other"."""
    columns, other = np.arange(cells.width, dtype=np.int32), np.int32(cells.width - 2)
    folded = np.where(group.count_features(cells).meets_min_keys, columns, other)
    counts = group.count_features(cells._replace(codes=folded[cells.codes]))
    return [size or None for size in (counts.sequences * counts.meets_min_keys).tolist()]


def _top(sample: Sample, group: SequenceGroup) -> list[dict[str, Any]]:
    """Of several items, as single ones are in the tables, unless there are no such patterns."""
    counts = group.count_features(sample.matches)
    best = partial(sample.best_patterns, counts, counts.shares, group.public_share, 0, PATTERNS)
    return [
        {"pattern": text, "support": round(group.share(holds), 3)}
        for text, _, holds in best(shortest=2) or best()
    ]
