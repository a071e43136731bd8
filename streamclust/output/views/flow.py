"""How sequences flow through their first steps.

A sequence is at one node in each step until it ends, so the counts can be drawn as ribbons. A node
or a link is left out unless `min_keys` persons stand behind it.
"""

from typing import Any

import numpy as np

from streamclust.columns.ragged import distinct
from streamclust.kernels import Int64s
from streamclust.model.descriptions.groups import Counts, Features, SequenceGroup
from streamclust.model.descriptions.steps import Steps

STEPS = 8
NODES = 5  # in a step, besides "other" and "ended"


class Flow:
    """The first steps of a batch, where steps with the same set of items have the same code."""

    def __init__(self, steps: Steps, names: list[str]) -> None:
        self._steps, self._names = steps, names
        is_early = np.arange(len(steps.rows)) < steps.firsts[steps.rows] + STEPS
        early, kept = np.flatnonzero(is_early), is_early[steps.of_item]
        pairs = distinct(steps.of_item[kept] * len(names) + steps.items[kept])
        of_item, items = np.divmod(pairs, len(names))
        hashes = np.zeros(len(steps.rows), np.uint64)  # a sum, which the items' order cannot change
        np.add.at(hashes, of_item, np.random.PCG64(0).random_raw(len(names))[items])
        _, firsts, codes = np.unique(hashes[early], return_index=True, return_inverse=True)
        self._examples, self._codes = early[firsts], np.zeros(len(steps.rows), np.int64)
        self._codes[early] = codes
        self._other, self._ended, self._gone = (len(self._examples) + n for n in range(3))

    def of(self, group: SequenceGroup) -> list[list[dict[str, Any]]]:
        """The nodes of each step. A node's `from` has a count for each node of the step before."""
        columns: list[list[dict[str, Any]]] = []
        before, width = np.zeros(len(self._steps.firsts), np.int64), 0
        for number in range(STEPS):
            codes = self._codes_at(number)
            counts = _count(group, codes, self._gone + 1)
            is_step = np.arange(self._gone + 1) < self._other
            common = counts.best(counts.sequences * is_step, 1, NODES)
            codes[(codes < self._other) & ~np.isin(codes, common)] = self._other
            counts = _count(group, codes, self._gone + 1)
            shown = [c for c in (*common, self._other, self._ended) if counts.meets_min_keys[c]]
            if not shown:
                break
            nodes = np.full(self._gone + 1, len(shown))  # one more, for all that is not shown
            nodes[shown] = np.arange(len(shown))
            links = _count(
                group, nodes[codes] * (width + 1) + before, (len(shown) + 1) * (width + 1)
            )
            sizes = (links.sequences * links.meets_min_keys).reshape(-1, width + 1)[:-1, :-1]
            columns.append(
                [
                    self._node(code)
                    | {"sequences": int(counts.sequences[code]), "from": [n or None for n in row]}
                    for code, row in zip(shown, sizes.tolist(), strict=True)
                ]
            )
            before, width = nodes[codes], len(shown)
        return columns

    def _codes_at(self, number: int) -> Int64s:
        at, stops = self._steps.firsts + number, self._steps.stops
        over = np.where(at == stops, self._ended, self._gone)
        return np.where(at < stops, self._codes.take(at, mode="clip"), over)

    def _node(self, code: int) -> dict[str, Any]:
        if code >= self._other:
            return {"kind": "other" if code == self._other else "ended", "items": []}
        first, stop = self._steps.item_starts[self._examples[code] :][:2]
        items = {self._names[item] for item in self._steps.items[first:stop].tolist()}
        return {"kind": "step", "items": sorted(items)}


def _count(group: SequenceGroup, codes: Int64s, width: int) -> Counts:
    """Of one code for each sequence."""
    rows = np.arange(len(codes))
    return group.count_features(Features(codes.astype(np.int32), rows, rows + 1, width))
