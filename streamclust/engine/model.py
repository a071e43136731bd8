"""A model: one immutable, numbered state of the clusters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, Clusterer, Verdicts
from streamclust.engine.descriptions import Description
from streamclust.engine.identity import Change
from streamclust.engine.traces import Answers
from streamclust.kernels import Bools, Float32s, Int32s
from streamclust.patterns.protocol import Matched
from streamclust.sequences.packed import Corpus, Sequences
from streamclust.sequences.texts import Vocabulary

BLOCK_EVENTS = 16_384  # matched at a time, which bounds memory and keeps the work in cache


@dataclass(frozen=True, eq=False)
class Model:
    number: int
    recluster: int  # the number of the model that chose these patterns; refreshes keep it
    fit: str  # tells that recluster from the one with its number in any other run
    algorithm: str
    k: int | None  # as asked for; None if it is chosen
    items: Vocabulary
    clusterer: Clusterer
    ids: Int32s  # the cluster id of each of the clusterer's labels
    next_id: int
    outlier_below: float
    baseline: Float32s  # the share of its sample that contained each pattern
    shown: Bools  # the patterns that enough keys share for them to be named anywhere
    descriptions: tuple[Description, ...]
    lineage: tuple[Change, ...]  # what its recluster changed
    sample_size: int  # the sequences that it was fitted on
    population: int  # and those seen until then

    @cached_property
    def _names(self) -> list[str]:
        return self.items.texts.to_list()

    def pattern_text(self, index: int) -> str:
        return self.clusterer.patterns.pattern(index).text(self._names)

    def numbered(self, corpus: Corpus) -> Sequences:
        """Sequences in this model's item numbers, which all the methods below expect."""
        return corpus.sequences.renumbered(self.items.find(corpus.names))

    def match(self, sequences: Sequences) -> Iterator[tuple[slice, Matched]]:
        for rows, block in sequences.blocks(BLOCK_EVENTS):
            yield rows, Matched.of(block, self.clusterer.patterns)

    def judge(self, sequences: Sequences) -> Verdicts:
        return Verdicts.join([self.clusterer.assign(block) for _, block in self.match(sequences)])

    def answers(self, verdicts: Verdicts) -> Answers:
        unassigned = verdicts.labels == UNASSIGNED
        clusters = np.where(unassigned, np.int32(UNASSIGNED), self.ids[verdicts.labels])
        return Answers(clusters, verdicts.scores, unassigned | (verdicts.fits < self.outlier_below))
