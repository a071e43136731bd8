"""A model at work on one partition: its answers, and the tally that sequences enter and leave."""

from collections.abc import Callable, Iterator

import numpy as np

from streamclust.algorithms.protocol import LabelScores
from streamclust.columns.sequences import Corpus, Sequences
from streamclust.columns.traces import Answers
from streamclust.engine.running_stats import RunningStats
from streamclust.kernels import Int32s
from streamclust.model.model import Map, Model, Result
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows


class Scoring:
    """Lasts from one recluster to the next; a refresh only replaces `model`."""

    def __init__(self, model: Model, map_blocks: Map = map) -> None:
        self.model, self._map = model, map_blocks
        self.stats = RunningStats(model.clusterer)
        self._numbers = np.zeros(0, np.int32)  # the model's for each of the partition's items

    def answers(self, corpus: Corpus) -> Answers:
        return self.model.answers(self.model.predict(self._numbered(corpus), corpus.details))

    def predict_prefix(self, prefixes: Corpus) -> Answers:
        return self.model.predict_prefix(self._numbered(prefixes), prefixes.details)

    def enter(self, closed: Corpus) -> LabelScores:
        clusterer, found = self.model.clusterer, []

        def score(_: slice, matched: Matched) -> tuple[Matched, Rows, LabelScores]:
            return matched, clusterer.vectors(matched), clusterer.assign(matched)

        for matched, vectors, scored in self._each_block(closed, score):
            self.stats.add(matched, vectors, scored.labels, 1)
            found.append(scored)
        return LabelScores.join(found)

    def leave(self, closed: Corpus, labels: Int32s) -> None:
        def score(rows: slice, matched: Matched) -> tuple[Matched, Rows, Int32s]:
            return matched, self.model.clusterer.vectors(matched), labels[rows]

        for scored in self._each_block(closed, score):
            self.stats.add(*scored, -1)

    def count(self, still_open: Corpus, sign: int) -> None:
        for matched in self._each_block(still_open, lambda _, matched: matched):
            self.stats.count(matched, sign)

    def forget_names(self) -> None:
        """The partition has renumbered its items."""
        self._numbers = self._numbers[:0]

    def _each_block(
        self, corpus: Corpus, work: Callable[[slice, Matched], Result]
    ) -> Iterator[Result]:
        return self.model.each_block(self._numbered(corpus), corpus.details, work, self._map)

    def _numbered(self, corpus: Corpus) -> Sequences:
        if len(self._numbers) < corpus.names.size:
            new = corpus.names.between(len(self._numbers), corpus.names.size)
            self._numbers = np.append(self._numbers, self.model.items.find(new))
        return corpus.sequences.renumbered(self._numbers)
