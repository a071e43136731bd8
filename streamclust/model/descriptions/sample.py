"""The sequences that cards and views are counted on, and one cluster set against the rest."""

import heapq
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Bools, Float64s, Int32s
from streamclust.model.descriptions.groups import Counts, Features, SequenceGroup
from streamclust.model.descriptions.steps import Step, Steps
from streamclust.model.fit import Fit
from streamclust.patterns.protocol import LONGEST_NAME, Matched, Pattern

_CANDIDATES = 200
_LONGEST_WORD = 36
_WIDEST_STEP = 3
_NEARLY = 0.95  # of its score, which a pattern must keep as its steps are widened
_RUN_BONUS = 0.08  # for each further item of a run, which says more than its items would alone


class FoundPattern(NamedTuple):
    """One of the model's patterns, and the sequences of a sample that contain it."""

    text: str
    pattern: Pattern
    holds: Bools


class Sample:
    """Sequences, ready to have their items and a fit's patterns counted."""

    def __init__(self, batch: SequenceBatch, fit: Fit, min_keys: int) -> None:
        self.batch, self.fit = batch.canonical(), fit
        self.everyone = SequenceGroup.of(batch.owners, min_keys)
        self._numbered = fit.numbered(self.batch)
        self._found: dict[Pattern, Bools] = {}

    @cached_property
    def names(self) -> list[str]:
        return [name[:LONGEST_NAME] for name in self.fit.readable(self.batch.names)]

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.batch)

    @cached_property
    def items(self) -> Features:
        return Features.of(self.batch.sequences, self.batch.alphabet)

    @cached_property
    def labels(self) -> Int32s:
        return self.fit.clusterer.assign(self._matched).labels

    @cached_property
    def matches(self) -> Features:
        """The patterns as the model matches them: good for finding candidates, not for showing."""
        return Features.of(self._matched.counts, self.fit.clusterer.patterns.size)

    @cached_property
    def _matched(self) -> Matched:
        return Matched.of(self._numbered, self.fit.clusterer.patterns)

    @cached_property
    def _fit_names(self) -> list[str]:
        return self.fit.readable(self.fit.names)

    @cached_property
    def _numbered_steps(self) -> Steps:
        return Steps(self._numbered)

    def short_name(self, item: int) -> str:
        """A path keeps its end and any other name its beginning, unless another item has it too."""
        name = self.names[item]
        if len(name) <= _LONGEST_WORD:
            return name
        if name.startswith(("/", "http:", "https:")):
            tail = name[-_LONGEST_WORD:]
            tail = tail[max(tail.rstrip("/").find("/"), 0) :]
            return f"…{tail}" if sum(each.endswith(tail) for each in self.names) == 1 else name
        head = name[:_LONGEST_WORD]
        return f"{head}…" if sum(each.startswith(head) for each in self.names) == 1 else name

    def best_patterns(
        self,
        candidates: Counts,
        estimates: Float64s,
        score: Callable[[Bools], float],
        least: float,
        most: int,
        shortest: int = 1,
    ) -> list[FoundPattern]:
        """The patterns that score best, each made mostly of items that those before it lack.

        A pattern queues by its estimate. At the front it is scored exactly, and queues again.
        `score` must give at most 0 for what too few keys have.
        """
        indexes = candidates.best(estimates, least, _CANDIDATES)
        patterns = {index: self.fit.clusterer.patterns.pattern(index) for index in indexes}
        queue = sorted((-estimates[i] * _bonus(patterns[i]), True, i) for i in indexes)
        chosen: list[FoundPattern] = []
        covered: set[tuple[int, bool]] = set()
        while queue and len(chosen) < most:
            _, estimated, index = heapq.heappop(queue)
            pattern, items = patterns[index], _subjects(patterns[index])
            if len(items) < shortest or 2 * len(items - covered) <= len(items):
                continue
            if not estimated:
                pattern = self._widened(pattern, score)
                chosen.append(
                    FoundPattern(pattern.text(self._fit_names), pattern, self._holds(pattern))
                )
                covered |= _subjects(pattern)
            elif (exact := score(self._holds(pattern))) >= least:
                heapq.heappush(queue, (-exact * _bonus(pattern), False, index))
        return chosen

    def _widened(self, pattern: Pattern, score: Callable[[Bools], float]) -> Pattern:
        """With the items that all but always share its steps, so that a panel reads as a panel."""
        if pattern.delay or self.batch.tied is None:
            return pattern
        least, path = _NEARLY * score(self._holds(pattern)), pattern.steps
        for at, step in enumerate(pattern.steps):
            for item in self._numbered_steps.companions(step)[: max(_WIDEST_STEP - len(step), 0)]:
                wider = [*path[:at], tuple(sorted((*path[at], item))), *path[at + 1 :]]
                if score(self._holds(_with_steps(pattern, wider))) >= least:
                    path = wider
        return _with_steps(pattern, path)

    def _holds(self, pattern: Pattern) -> Bools:
        if pattern not in self._found:
            self._found[pattern] = self._numbered_steps.contains(pattern)
        return self._found[pattern]


def _subjects(pattern: Pattern) -> set[tuple[int, bool]]:
    """Its items. When an item comes is another subject than what it comes with."""
    return {(item, pattern.delay is not None) for item in pattern.items}


def _with_steps(pattern: Pattern, steps: list[Step]) -> Pattern:
    places = [(item, at > 0) for step in steps for at, item in enumerate(step)]
    tied = frozenset(place for place, (_, is_tied) in enumerate(places) if is_tied)
    return pattern._replace(items=tuple(item for item, _ in places), tied=tied)


def _bonus(pattern: Pattern) -> float:
    return 1 if pattern.gaps else 1 + _RUN_BONUS * (len(set(pattern.items)) - 1)


class Contrast(NamedTuple):
    """Each feature in one cluster, beside the whole sample."""

    inside: Counts
    overall: Counts

    @property
    def edges(self) -> Float64s:
        """The share inside the cluster, less the share outside it."""
        others = max(self.overall.total - self.inside.total, 1)
        return self.inside.shares - (self.overall.sequences - self.inside.sequences) / others


class Cluster:
    """The members of one cluster in a sample, and the others that they are compared with."""

    def __init__(self, everyone: SequenceGroup, is_member: Bools, is_other: Bools) -> None:
        self.is_member, self._is_other = is_member, is_other
        self.members, self.others = everyone.where(is_member), everyone.where(is_other)
        self._everyone = everyone

    def against(self, is_other: Bools) -> "Cluster":
        return Cluster(self._everyone, self.is_member, is_other)

    def edge(self, holds: Bools) -> float:
        """The share of the members for which something holds, less that of the others."""
        inside = np.count_nonzero(holds & self.is_member) / max(self.members.size, 1)
        return float(inside - np.count_nonzero(holds & self._is_other) / max(self.others.size, 1))
