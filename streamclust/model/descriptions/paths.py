"""A typical path: a long frequent subsequence, and so never the record of a single key.

It grows an item at a time, by whichever insertion the most sequences still contain.
"""

import numpy as np

from streamclust.columns.sequences import Sequences
from streamclust.kernels import Float64s, Int32s, Int64s, lean_kernel
from streamclust.model.descriptions.fields import Path
from streamclust.model.descriptions.groups import Features, SequenceGroup

LONGEST = 12
KEPT = 0.55  # of the sequences that have the path's first item, the share that must follow it all
_MOST_REPEATS = 2
_CANDIDATES = 64


def typical_path(
    group: SequenceGroup, sequences: Sequences, names: list[str], through: int | None
) -> Path | None:
    counts = group.count_features(Features.of(sequences, len(names)))
    common = counts.best(counts.shares, 0, _CANDIDATES)
    if not common:
        return None
    # On its own rows and items, so that a step costs what the cluster holds and not the sample.
    path, items = [0], list(dict.fromkeys([through, *common] if through in common else common))
    numbers = np.full(len(names), len(items), np.int32)
    numbers[items] = np.arange(len(items))
    own, rows = np.unique(group.rows, return_inverse=True)
    sequences = sequences.take(own).renumbered(numbers)
    group = group._replace(rows=rows.astype(np.int32))

    support = counts.shares[items[0]]
    least = KEPT * support
    while len(path) < LONGEST:
        shares = _insertions(group, sequences, path, len(items) + 1)[:, :-1]
        shares[:, np.bincount(path, minlength=len(items)) >= _MOST_REPEATS] = 0
        if shares.max() < least:
            break
        gap, item = divmod(int(shares.argmax()), len(items))
        path.insert(gap, item)
        support = shares.max()
    return Path(tuple(names[items[item]] for item in path), round(float(support), 3))


def _insertions(
    group: SequenceGroup, sequences: Sequences, path: list[int], width: int
) -> Float64s:
    """For each gap and item, the share that would contain the path; 0 if too few keys would."""
    firsts, stops = np.zeros((2, len(path) + 1, sequences.size), np.int64)
    _gaps(sequences, np.array(path, np.int32), firsts, stops)
    gaps = (Features(sequences.items, *gap, width) for gap in zip(firsts, stops, strict=True))
    return np.array([counts.shares * counts.shown for counts in map(group.count_features, gaps)])


@lean_kernel
def _gaps(sequences: Sequences, path: Int32s, firsts: Int64s, stops: Int64s) -> None:
    """A gap is at its widest with the items before it matched early, and those after it late."""
    items, starts = sequences
    for row in range(len(starts) - 1):
        firsts[0, row], step = starts[row], 0
        for at in range(starts[row], starts[row + 1]):
            if step < len(path) and items[at] == path[step]:
                step += 1
                firsts[step, row] = at + 1
        if step == len(path):
            stops[step, row] = starts[row + 1]
            for at in range(starts[row + 1] - 1, starts[row] - 1, -1):
                if step and items[at] == path[step - 1]:
                    step -= 1
                    stops[step, row] = at
