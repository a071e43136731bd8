"""A fitted algorithm, and what it takes to apply it to sequences."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from streamclust.algorithms.protocol import Clusterer, LabelScores
from streamclust.algorithms.registry import algorithm_named
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Float32s, Float64s, Hashes, Int32s
from streamclust.kernels.cores import shared_out
from streamclust.model.outliers import OutlierRule
from streamclust.patterns.protocol import Matched
from streamclust.settings.code_tables import readable

Result = TypeVar("Result")

BLOCK_ITEMS = 16_384  # matched at a time, which bounds memory and keeps the work in cache


@dataclass(frozen=True, eq=False)
class Fit:
    """Gives labels, from 0 up to k. The lasting ids of those are `Identity`'s."""

    algorithm: str
    names: Texts  # of the items that it knows
    clusterer: Clusterer
    digest: str  # tells this recluster from any other; moving the centres keeps it
    outliers: OutlierRule
    shares: Float64s  # of its sample, under each label
    baseline: Float32s  # the share of its sample that contained each pattern
    sample_size: int
    population: int  # the sequences seen until then
    item_labels: Mapping[str, str] = field(default_factory=dict)  # only ever shown

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary(self.names)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The optional columns that its algorithm reads."""
        return algorithm_named(self.algorithm).columns

    @cached_property
    def _name_list(self) -> list[str]:
        return self.readable(self.names)

    @cached_property
    def _shown_as(self) -> dict[str, str]:
        items = list(self.item_labels)
        return dict(zip(items, readable(items, self.item_labels), strict=True))

    def readable(self, items: Texts) -> list[str]:
        """As people are to see them."""
        return [self._shown_as.get(item, item) for item in items.to_list()]

    @cached_property
    def _subjects(self) -> Hashes:
        return np.zeros(self.clusterer.patterns.size, np.uint64)

    def pattern_subjects(self, wanted: Int32s) -> Hashes:
        """For every pattern that has ever been wanted, a bit for each of its items.

        Items may share a bit. When an item comes is another subject than what it comes with.
        """
        is_wanted = np.bincount(wanted, minlength=len(self._subjects)) > 0
        for index in np.flatnonzero(is_wanted & (self._subjects == 0)).tolist():
            items, _, _, delay = self.clusterer.patterns.pattern(index)
            self._subjects[index] = sum({1 << (item + 32 * bool(delay)) % 64 for item in items})
        return self._subjects

    @cached_property
    def _texts(self) -> dict[int, str]:
        return {}

    def pattern_text(self, index: int) -> str:
        if index not in self._texts:
            self._texts[index] = self.clusterer.patterns.pattern(index).text(self._name_list)
        return self._texts[index]

    def numbered(self, batch: SequenceBatch) -> SequenceBatch:
        """In this fit's item numbers, with UNKNOWN for an item that it has not seen."""
        if batch.names is self.names:
            return batch
        return batch.renumbered(self.items.find(batch.names), self.names)

    def each_block(
        self, batch: SequenceBatch, work: Callable[[slice, Matched], Result]
    ) -> Iterator[Result]:
        """Match the sequences a block at a time, and do the work on each block with its rows."""

        def run(block: tuple[slice, SequenceBatch]) -> Result:
            return work(block[0], Matched.of(block[1], self.clusterer.patterns))

        blocks = self.numbered(batch._replace(positions=None)).blocks(BLOCK_ITEMS)
        # A few at a time, as a pool would otherwise hold the matches of all of them at once.
        while some := list(itertools.islice(blocks, 8)):
            yield from shared_out(run, some)

    def predict(self, batch: SequenceBatch) -> LabelScores:
        """Each different sequence is scored once."""
        different, rows = merged_for(self.columns, self.numbered(batch))
        scored = self.each_block(different, lambda _, m: self.clusterer.assign(m))
        return LabelScores.join(list(scored)).take(rows)

    def save(self) -> Stored:
        return {
            "algorithm": self.algorithm,
            "names": self.names.save(),
            "clusterer": self.clusterer.to_arrays(),
            "digest": self.digest,
            "outliers": self.outliers.save(),
            "shares": self.shares,
            "baseline": self.baseline,
            "sample_size": self.sample_size,
            "population": self.population,
            "item_labels": list(self.item_labels.items()),
        }

    @staticmethod
    def restore(stored: Stored) -> "Fit":
        return Fit(
            algorithm=stored["algorithm"],
            names=Texts.restore(stored["names"]),
            clusterer=algorithm_named(stored["algorithm"]).from_arrays(stored["clusterer"]),
            digest=stored["digest"],
            outliers=OutlierRule.restore(stored["outliers"]),
            shares=stored["shares"],
            baseline=stored["baseline"],
            sample_size=stored["sample_size"],
            population=stored["population"],
            item_labels=dict(stored["item_labels"]),
        )


def merged_for(columns: tuple[str, ...], batch: SequenceBatch) -> tuple[SequenceBatch, Int32s]:
    """What an algorithm that reads these columns can tell apart, and each sequence's row there."""
    return (batch, np.arange(batch.size, dtype=np.int32)) if columns else batch.distinct()
