"""A model at work on one partition: its answers, and the tally that sequences enter and leave."""

import numpy as np

from streamclust.algorithms.protocol import Verdicts
from streamclust.engine.models.model import Model
from streamclust.engine.tally import Tally
from streamclust.engine.traces import Answers
from streamclust.kernels import Int32s
from streamclust.sequences.packed import Corpus, Sequences


class Scoring:
    """Lasts from one recluster to the next; a refresh only replaces `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.tally = Tally(model.clusterer)
        self._numbers = np.zeros(0, np.int32)  # the model's for each of the partition's items

    def answers(self, corpus: Corpus) -> Answers:
        return self.model.answers(self.model.judge(self._numbered(corpus), corpus.details))

    def foresee(self, prefixes: Corpus) -> Answers:
        return self.model.foresee(self._numbered(prefixes), prefixes.details)

    def enter(self, closed: Corpus) -> Verdicts:
        verdicts = []
        for _, matched in self.model.match(self._numbered(closed), closed.details):
            verdicts.append(self.model.clusterer.assign(matched))
            self.tally.add(matched, verdicts[-1].labels, 1)
        return Verdicts.join(verdicts)

    def leave(self, closed: Corpus, labels: Int32s) -> None:
        for rows, matched in self.model.match(self._numbered(closed), closed.details):
            self.tally.add(matched, labels[rows], -1)

    def count(self, still_open: Corpus, sign: int) -> None:
        for _, matched in self.model.match(self._numbered(still_open)):
            self.tally.count(matched, sign)

    def forget_names(self) -> None:
        """The partition has renumbered its items."""
        self._numbers = self._numbers[:0]

    def _numbered(self, corpus: Corpus) -> Sequences:
        if len(self._numbers) < corpus.names.size:
            new = corpus.names.between(len(self._numbers), corpus.names.size)
            self._numbers = np.append(self._numbers, self.model.items.find(new))
        return corpus.sequences.renumbered(self._numbers)
