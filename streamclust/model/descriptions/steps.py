"""Sequences as steps, and which of them contain a pattern.

A model matches patterns in whatever way clusters well, such as within 30 events. What is shown is
matched here instead, by the plain meaning of its words.
"""

from collections.abc import Sequence

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.kernels import Bools, Int64s
from streamclust.model.descriptions.groups import Features
from streamclust.patterns.protocol import Delay, Pattern

Step = tuple[int, ...]  # items that happen at one time


class Steps:
    """The steps of a batch, numbered from the first of its first sequence to the last of all."""

    def __init__(self, batch: SequenceBatch) -> None:
        self.items, self._alphabet = batch.sequences.items, batch.alphabet
        opens, self._delays = ~batch.ties(), batch.delays
        self.of_item = np.cumsum(opens) - 1
        self.item_starts = batch.step_starts
        starts = starts_of(opens)[batch.sequences.starts]
        self.firsts, self.stops = starts[:-1], starts[1:]  # the steps of each sequence
        self.rows = row_numbers(starts)  # the sequence of each step
        self._having: dict[Step, Int64s] = {}

    def having(self, step: Step) -> Int64s:
        """The steps that have all of these items, ascending."""
        if step not in self._having:
            found = self.of_item[self.items == step[-1]]
            if len(step) > 1:
                found = found[np.isin(found, self.having(step[:-1]), kind="table")]
            self._having[step] = found
        return self._having[step]

    def together(self, step: Step) -> Bools:
        """Which of all the items are in a step that has these."""
        return np.isin(self.of_item, self.having(step), kind="table")

    def companions(self, step: Step) -> list[int]:
        """The other items that are in most of the steps that have these, the commonest first."""
        times = np.bincount(self.items[self.together(step)] + 1)[1:]  # UNKNOWN is -1
        usual = np.flatnonzero(2 * times > len(self.having(step))).tolist()
        return sorted(set(usual) - set(step), key=lambda item: (-times[item], item))

    def items_between(self, firsts: Int64s, stops: Int64s) -> Features:
        """A row for each range of steps. One that stops before it starts is empty."""
        bounds = (self.item_starts.take(steps, mode="clip") for steps in (firsts, stops))
        return Features(self.items, next(bounds), next(bounds), self._alphabet)

    def has(self, item: int) -> Bools:
        return self._sequences_of(self.having((item,)))

    def has_at(self, item: int, steps: Int64s) -> Bools:
        """Whether each of these steps has the item."""
        return np.isin(steps, self.having((item,)), kind="table")

    def contains(self, pattern: Pattern) -> Bools:
        path = pattern.steps
        if pattern.delay:
            return self._delayed(path[0], pattern.delay)
        if pattern.gaps:
            return np.asarray(self.earliest(path)[-1] < self.stops)
        ends = self.having(path[0])
        for step in path[1:]:
            ends = ends[ends + 1 < self.stops[self.rows[ends]]] + 1
            ends = ends[np.isin(ends, self.having(step), kind="table")]
        return self._sequences_of(ends)

    def earliest(self, path: Sequence[Step]) -> list[Int64s]:
        """The step before each sequence, and then where each step of the path is first met.

        Once a sequence fails to follow the path, these lie past its end.
        """
        met = [self.firsts - 1]
        for step in path:
            found = self.having(step)
            met.append(np.append(found, len(self.rows))[np.searchsorted(found, met[-1], "right")])
        return met

    def latest(self, path: Sequence[Step]) -> list[Int64s]:
        """Where each step of the path is last met, and then the step after each sequence."""
        met = [self.stops]
        for step in reversed(path):
            found = self.having(step)
            met.append(np.append(-1, found)[np.searchsorted(found, met[-1])])
        return met[::-1]

    def _delayed(self, step: Step, delay: Delay) -> Bools:
        if self._delays is None:
            return np.zeros(len(self.firsts), bool)
        _, met = self.earliest([step])
        delays = self._delays.take(self.item_starts[met], mode="clip")
        return np.asarray((met < self.stops) & ((delays > delay.bound) == delay.after))

    def _sequences_of(self, steps: Int64s) -> Bools:
        found = np.zeros(len(self.firsts), bool)
        found[self.rows[steps]] = True
        return found
