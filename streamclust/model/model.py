"""A model: one immutable, numbered state of the clusters."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, Clusterer, LabelScores
from streamclust.columns.details import Details
from streamclust.columns.sequences import Corpus, Sequences
from streamclust.columns.texts import UNKNOWN, Vocabulary
from streamclust.columns.traces import Answers
from streamclust.kernels import Bools, Float32s, Int32s
from streamclust.model.cohorts import Cohort
from streamclust.model.descriptions import Description, Fitted
from streamclust.model.forecast import Forecast, first_events
from streamclust.model.identity import Change
from streamclust.patterns.protocol import Matched
from streamclust.settings.algorithms import ON_RECORDS

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # `map`, or a thread pool's
Result = TypeVar("Result")

BLOCK_EVENTS = 16_384  # matched at a time, which bounds memory and keeps the work in cache


@dataclass(frozen=True, eq=False)
class Model:
    number: int
    recluster: int  # the number of the model that chose these patterns; refreshes keep it
    digest: str  # tells that recluster from the one with its number in any other run
    algorithm: str
    k: int | None  # as asked for; None if it is chosen
    items: Vocabulary
    clusterer: Clusterer
    ids: Int32s  # the cluster id of each of the clusterer's labels
    next_id: int
    outlier_below: float
    outlier_share: float  # of its sample
    baseline: Float32s  # the share of its sample that contained each pattern
    shown: Bools  # the patterns that enough keys share for them to be named anywhere
    descriptions: tuple[Description, ...]
    lineage: tuple[Change, ...]  # what its recluster changed
    cohorts: tuple[Cohort, ...]
    sample_size: int  # the sequences that it was fitted on
    population: int  # and those seen until then
    drift: float = 0  # as measured when it was made
    forecast: Forecast | None = None
    fitted: Fitted | None = None  # its sample, until it has been elaborated from it

    @cached_property
    def _names(self) -> list[str]:
        return self.items.texts.to_list()

    def pattern_text(self, index: int) -> str:
        return self.clusterer.patterns.pattern(index).text(self._names)

    def top_patterns(self, count: int) -> dict[int, str]:
        """The commonest of its sample that enough keys share, by index."""
        top = np.argsort(-self.baseline * self.shown, kind="stable")[:count]
        return {index: self.pattern_text(index) for index in top[self.shown[top]].tolist()}

    def numbered(self, corpus: Corpus) -> Sequences:
        """Sequences in this model's item numbers, which all the methods below expect."""
        return corpus.sequences.renumbered(self.items.find(corpus.names))

    def each_block(
        self,
        sequences: Sequences,
        details: Details | None,
        work: Callable[[slice, Matched], Result],
        map_blocks: Map = map,
    ) -> Iterator[Result]:
        """Match the sequences a block at a time, and do the work on each block with its rows."""
        details = details if self.algorithm in ON_RECORDS else None

        def run(block: tuple[slice, Sequences]) -> Result:
            rows, part = block
            its_details = details and details.between(rows.start, rows.stop)
            return work(rows, Matched.of(part, self.clusterer.patterns, its_details))

        blocks = sequences.blocks(BLOCK_EVENTS)
        # A few at a time, as a pool would otherwise hold the matches of all of them at once.
        while some := list(itertools.islice(blocks, 8)):
            yield from map_blocks(run, some)

    def predict(
        self, sequences: Sequences, details: Details | None = None, map_blocks: Map = map
    ) -> LabelScores:
        def assign(_: slice, matched: Matched) -> LabelScores:
            return self.clusterer.assign(matched)

        return LabelScores.join(list(self.each_block(sequences, details, assign, map_blocks)))

    def answers(self, scored: LabelScores) -> Answers:
        unassigned = scored.labels == UNASSIGNED
        clusters = np.where(unassigned, np.int32(UNASSIGNED), self.ids[scored.labels])
        return Answers(clusters, scored.scores, unassigned | (scored.fits < self.outlier_below))

    def predict_prefix(self, prefixes: Sequences, details: Details | None = None) -> Answers:
        """The clusters that these are likeliest to end in. It is too early to tell outliers."""
        if self.forecast is None:
            return self.answers(self.predict(prefixes, details))
        hints = self.hints(prefixes, details)
        labels, chances = self.forecast.predict(prefixes, hints)
        known = np.maximum.reduceat(prefixes.items, prefixes.starts[:-1]) != UNKNOWN
        known |= hints != UNASSIGNED
        clusters = np.where(known, self.ids[labels], np.int32(UNASSIGNED))
        return Answers(clusters, chances * known, ~known)

    def hints(self, sequences: Sequences, details: Details | None) -> Int32s:
        """What attributes say of the cluster: the label of each record after one event."""
        if self.algorithm not in ON_RECORDS or details is None:
            return np.full(sequences.size, UNASSIGNED, np.int32)
        at_first = details._replace(durations=details.durations * 0)
        return self.predict(first_events(sequences, 1), at_first).labels
