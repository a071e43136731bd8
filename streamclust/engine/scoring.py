"""A model at work on one partition: its answers, and the tally that sequences enter and leave."""

from collections.abc import Callable, Iterator

import numpy as np

from streamclust.algorithms.protocol import Verdicts
from streamclust.engine.models.model import Map, Model, Result
from streamclust.engine.tally import Tally
from streamclust.engine.traces import Answers
from streamclust.kernels import Int32s
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.sequences.packed import Corpus, Sequences


class Scoring:
    """Lasts from one recluster to the next; a refresh only replaces `model`."""

    def __init__(self, model: Model, map_blocks: Map = map) -> None:
        self.model, self._map = model, map_blocks
        self.tally = Tally(model.clusterer)
        self._numbers = np.zeros(0, np.int32)  # the model's for each of the partition's items

    def answers(self, corpus: Corpus) -> Answers:
        return self.model.answers(self.model.judge(self._numbered(corpus), corpus.details))

    def foresee(self, prefixes: Corpus) -> Answers:
        return self.model.foresee(self._numbered(prefixes), prefixes.details)

    def enter(self, closed: Corpus) -> Verdicts:
        clusterer, found = self.model.clusterer, []

        def score(_: slice, matched: Matched) -> tuple[Matched, Rows, Verdicts]:
            return matched, clusterer.vectors(matched), clusterer.assign(matched)

        for matched, vectors, verdicts in self._each_block(closed, score):
            self.tally.add(matched, vectors, verdicts.labels, 1)
            found.append(verdicts)
        return Verdicts.join(found)

    def leave(self, closed: Corpus, labels: Int32s) -> None:
        def score(rows: slice, matched: Matched) -> tuple[Matched, Rows, Int32s]:
            return matched, self.model.clusterer.vectors(matched), labels[rows]

        for scored in self._each_block(closed, score):
            self.tally.add(*scored, -1)

    def count(self, still_open: Corpus, sign: int) -> None:
        for matched in self._each_block(still_open, lambda _, matched: matched):
            self.tally.count(matched, sign)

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
