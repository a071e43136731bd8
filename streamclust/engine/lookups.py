"""Finding open sequences in an engine's partitions. Nothing here changes them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.engine.partition import Partition
from streamclust.engine.view import EngineView
from streamclust.kernels import Int64s
from streamclust.model.assignments import Assignments

_SEARCHED = 20  # sequences for each person that a count needs behind it


def of_key(view: EngineView, key: Texts) -> list[Assignments]:
    """The answer that stands for its open sequence, if any does."""
    found = ((partition, partition.answers.find(key)) for partition in view.partitions)
    return [each for partition, slots in found for each in _standing(partition, slots[slots >= 0])]


def listed(
    view: EngineView, cluster: int | None, outlier: bool | None, after: int | None, limit: int
) -> tuple[list[Assignments], int]:
    """The first so many by their keys' hashes, from after that hash on; and how many there are.

    That order is the same everywhere and at all times, so pages neither overlap nor leave gaps.
    """
    nearest, total = [], 0
    for partition in view.partitions:
        slots = partition.answers.where(cluster, outlier)
        hashes = partition.open.keys.texts.take(slots).hashes()
        total += len(slots)
        rows = np.arange(len(slots)) if after is None else np.flatnonzero(hashes > np.uint64(after))
        if len(rows) > limit:
            rows = rows[np.argpartition(hashes[rows], limit)[:limit]]
        nearest.append((partition, slots[rows], hashes[rows]))
    first = sorted(each for *_, hashes in nearest for each in hashes.tolist())[:limit]
    last = np.uint64(max(first, default=0))
    chosen = ((partition, slots[hashes <= last]) for partition, slots, hashes in nearest)
    return [each for partition, slots in chosen for each in _standing(partition, slots)], total


def open_by_cluster(view: EngineView) -> dict[int, int]:
    """For each cluster of the model, the open sequences whose latest provisional names it."""
    sizes = sum((Counter(each.answers.by_cluster()) for each in view.partitions), Counter[int]())
    return {id_: sizes[id_] for id_ in view.model.ids.tolist()} if view.model else {}


def public_open_by_cluster(view: EngineView) -> dict[int, int | None]:
    """With None where fewer than `min_keys` keys, or persons, are seen to stand behind a count."""
    least = view.settings.min_keys

    def enough_persons(cluster: int) -> bool:
        persons: set[int] = set()
        for partition in view.partitions:
            slots = partition.answers.where(cluster)[: _SEARCHED * least]
            persons.update(partition.answers.sequences(slots)[0].owners.tolist())
            if len(persons) >= least:
                return True
        return False

    return {
        id_: size if size >= least and (not view.settings.person or enough_persons(id_)) else None
        for id_, size in open_by_cluster(view).items()
    }


def _standing(partition: Partition, slots: Int64s) -> Iterator[Assignments]:
    """Each sequence as it is now, with the answer that was last published."""
    if len(slots) and partition.scoring:
        batch, slots = partition.answers.sequences(slots)
        answers, models = partition.answers.of(slots)
        whole = partition.assignments(partition.scoring.model, batch, answers, final=False)
        for number in np.unique(models).tolist():
            yield whole.take(np.flatnonzero(models == number))._replace(model=number)
