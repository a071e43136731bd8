"""Which patterns SCWSPS, K-SPAM and POPC see a sequence through."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.errors import StreamclustError
from streamclust.kernels import Arrays, Int32s
from streamclust.patterns.mining import Found, commonest, frequent, in_order, min_count_of
from streamclust.patterns.rows import Rows
from streamclust.patterns.subsequences import Subsequences
from streamclust.patterns.timing import Timed

BUDGET = 5_000  # the most patterns that a minimum support brings, unless `top` says otherwise


@dataclass(frozen=True)
class PatternBased:
    """With `min_support` these are the papers' frequent patterns, and without it the commonest."""

    min_support: float | None = None
    top: int | None = None
    max_pattern_length: int | None = None
    strict: bool = False  # refuse where a service must make do: too many patterns, or none

    columns: ClassVar[tuple[str, ...]] = ()
    usual_top: ClassVar[int] = 2_000
    usual_length: ClassVar[int] = 2
    usual_items: ClassVar[int] = 2_000  # single items on top, so that few sequences match nothing

    def features(self, sample: SequenceBatch) -> tuple[Timed[Subsequences], Rows, Int32s]:
        """The patterns, their counts in the rows that have any, and which rows those are."""
        found = self._usual(sample) if self.min_support is None else self._asked(sample)
        if not found and self.strict:
            raise StreamclustError("no pattern is frequent: lower the minimum support")
        if not found:
            found = self._usual(sample)
        patterns = Timed.mine(Subsequences.of(found, sample.alphabet), sample)
        counts = patterns.count(sample)
        known = np.flatnonzero(np.diff(counts.starts)).astype(np.int32)
        return patterns, counts.take(known), known

    def _asked(self, sample: SequenceBatch) -> Found:
        assert self.min_support
        rules = min_count_of(self.min_support, sample), self.max_pattern_length
        if self.strict and self.top is None:
            return frequent(sample, *rules)
        return commonest(sample, self.top or BUDGET, *rules)

    def _usual(self, sample: SequenceBatch) -> Found:
        length = self.max_pattern_length or self.usual_length
        found = commonest(sample, self.top or self.usual_top, 2, length)
        if self.top and found:
            return found
        items = commonest(sample, self.top or self.usual_items, 1, 1)
        return in_order(found | items)


def stored_patterns(arrays: Arrays) -> Timed[Subsequences]:
    return Timed.from_arrays(Subsequences.from_arrays(arrays), arrays)
