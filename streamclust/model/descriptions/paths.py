"""A typical path: a long frequent subsequence, and so never the record of a single key.

It grows an item at a time, as a new step or within one, by whichever the most sequences still
contain.
"""

from collections.abc import Iterator

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import starts_of
from streamclust.model.descriptions.fields import Path
from streamclust.model.descriptions.groups import Features, SequenceGroup
from streamclust.model.descriptions.steps import Step, Steps

LONGEST = 12  # items
KEPT = 0.55  # of the sequences that have the path's first item, the share that must follow it all
_MOST_REPEATS = 2


def typical_path(
    members: SequenceBatch, min_keys: int, names: list[str], through: int | None
) -> Path | None:
    group, steps = SequenceGroup.of(members.owners, min_keys), Steps(members)
    counts = group.count_features(Features.of(members.sequences, len(names)))
    if not (commonest := counts.best(counts.shares, 0, 1)):
        return None
    first = commonest[0] if through is None else through
    path: list[Step] = [(first,)]
    support = counts.shares[first]
    least = KEPT * support
    while sum(map(len, path)) < LONGEST:
        share, longer = max(_longer_paths(group, steps, path), key=lambda each: each[0])
        if share < least:
            break
        support, path = share, longer
    words = (" + ".join(names[item] for item in step) for step in path)
    return Path(tuple(words), round(float(support), 3))


def _longer_paths(
    group: SequenceGroup, steps: Steps, path: list[Step]
) -> Iterator[tuple[float, list[Step]]]:
    """The best item for each step of the path and each gap, with the share that would follow."""
    used, uses = np.unique_counts(np.concatenate(path))

    def best(features: Features, taken: Step = ()) -> tuple[float, int]:
        counts = group.count_features(features)
        shares = counts.shares * counts.meets_min_keys
        shares[[*used[uses >= _MOST_REPEATS], *taken]] = 0
        return shares.max(), int(shares.argmax())

    # There is most room with the steps before matched early, and those after matched late.
    after, before = steps.earliest(path), steps.latest(path)
    for at, step in enumerate(path if len(steps.rows) < len(steps.items) else ()):
        room = steps.items_between(after[at] + 1, before[at + 1])
        alike = steps.together(step)
        places = starts_of(alike)
        share, item = best(
            Features(room.codes[alike], places[room.firsts], places[room.stops], room.width), step
        )
        yield share, [*path[:at], tuple(sorted((*step, item))), *path[at + 1 :]]
    for at in range(len(path) + 1):
        share, item = best(steps.items_between(after[at] + 1, before[at]))
        yield share, [*path[:at], (item,), *path[at:]]
