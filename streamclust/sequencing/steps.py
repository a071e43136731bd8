"""Steps: the events of a sequence at one time are a set, so the order of rows means nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import distinct
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Int64s
from streamclust.sequencing.optional_columns import OptionalColumns


def same_as_before(sequences: Sequences, *columns: NDArray[Any]) -> Bools:
    """Which events agree in all these columns with the one before them in their sequence."""
    same = np.ones(len(sequences.items) + 1, bool)
    for column in columns:
        same[1:-1] &= column[1:] == column[:-1]
    same[sequences.starts] = False
    return same[:-1]


def fixed_order(
    sequences: Sequences, names: Texts, columns: OptionalColumns, simultaneous: Bools
) -> Int64s:
    """Events of one time go by their tie-break, then by item, then by whatever else they have."""
    leading = [columns["ties"], sequences.items] if "ties" in columns else [sequences.items]
    order, tied = np.arange(len(simultaneous)), simultaneous.copy()
    # Each column sorts only what those before it have left tied, which is soon nothing.
    for column in leading + [columns[name] for name in sorted(columns.keys() - {"ties"})]:
        if not len(places := np.flatnonzero(tied | np.roll(tied, -1))):
            break
        ranks = _ranks(column[order[places]], names)
        ranks += np.cumsum(~tied[places]) * (ranks.max() + 1)
        ascending = np.argsort(ranks, kind="stable")
        order[places] = order[places[ascending]]
        tied[places[1:]] = np.diff(ranks[ascending]) == 0
    return order


def _ranks(values: NDArray[Any], names: Texts) -> Int64s:
    """Equal for equal values. Those that are int32 stand for names."""
    if values.dtype != np.int32:
        return np.unique(values, return_inverse=True)[1]
    used = distinct(values)
    ranks = np.empty(used[-1] + 1, np.int64)
    ranks[used] = names.take(used).ranks()
    return ranks.take(values)


def without_repeated_items(batch: SequenceBatch) -> SequenceBatch:
    """An item is in a step once."""
    assert batch.tied is not None
    repeats = batch.tied & same_as_before(batch.sequences, batch.sequences.items)
    return _folded(batch, ~repeats, np.cumsum(~repeats) - 1) if repeats.any() else batch


def without_repeated_steps(batch: SequenceBatch) -> SequenceBatch:
    """A run of equal steps is one."""
    items, bounds = batch.sequences.items, batch.step_starts
    firsts, sizes = bounds[:-1], np.diff(bounds)
    steps = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(items))
    repeats = np.logical_and.reduceat(items == items[places - sizes[steps]], firsts)
    repeats &= (sizes == np.roll(sizes, 1)) & ~np.isin(firsts, batch.sequences.starts)
    kept_before = np.cumsum(sizes * ~repeats) - sizes
    return _folded(batch, ~repeats[steps], kept_before[steps] + places - firsts[steps])


def coarse_times(batch: SequenceBatch) -> str | None:
    """A warning if the times leave most sequences with no order at all."""
    if batch.tied is None:
        return None
    several = batch.sequences.lengths > 1
    one_step = several & (batch.step_counts == 1)
    if 2 * one_step.sum() <= several.sum():
        return None
    return (
        f"{one_step.sum() / several.sum():.0%} of the sequences with several items have them all "
        "at one time, and so in no order. If the rows are in the order of events, give --ties rows."
    )


def _folded(batch: SequenceBatch, kept: Bools, homes: Int64s) -> SequenceBatch:
    """Each item is folded into a kept one, which has the first time and the latest value."""
    folded = batch.keeping(kept)
    if batch.values is not None and folded.values is not None:
        measured = np.isfinite(batch.values)
        folded.values[homes[measured]] = batch.values[measured]
    return folded
