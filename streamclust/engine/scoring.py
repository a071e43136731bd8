"""A model at work on one partition: its answers, and the statistics of its window."""

from collections import Counter

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, LabelScores
from streamclust.columns.batch import SequenceBatch
from streamclust.engine.running_stats import RunningStats
from streamclust.engine.window import UNCOUNTED, Window
from streamclust.kernels import Int32s
from streamclust.model.assignments import Answers
from streamclust.model.model import Model
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows


class Scoring:
    """Lasts from one recluster to the next; a refresh only replaces `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.stats = RunningStats(model.fit.clusterer)
        self._numbers = np.zeros(0, np.int32)  # the model's for each of the partition's items

    def enter(self, closed: SequenceBatch) -> tuple[Int32s, Answers]:
        """Count these in. Returns the labels that they are counted under, and their answers."""
        fit, found, numbered = self.model.fit, [], self.numbered(closed)

        def score(_: slice, matched: Matched) -> tuple[Matched, Rows, LabelScores]:
            return matched, fit.clusterer.vectors(matched), fit.clusterer.assign(matched)

        for matched, vectors, scored in fit.each_block(numbered, score):
            self.stats.add(matched, vectors, scored.labels, 1)
            found.append(scored)
        scored = LabelScores.join(found)
        return scored.labels, self.model.answers(scored, closed, numbered)

    def leave(self, closed: SequenceBatch, labels: Int32s) -> None:
        fit = self.model.fit

        def score(rows: slice, matched: Matched) -> tuple[Matched, Rows, Int32s]:
            return matched, fit.clusterer.vectors(matched), labels[rows]

        for scored in fit.each_block(self.numbered(closed), score):
            self.stats.add(*scored, -1)

    def sizes(self, window: Window) -> Counter[int]:
        """Of the published clusters, among the window's sequences that have been counted."""
        model, sizes = self.model, Counter[int]()
        if not model.catalogue.segments:
            for id_, size in zip(model.identity.ids.tolist(), self.stats.sizes, strict=True):
                sizes[model.catalogue.merged(id_)] += int(size)
            return sizes
        for batch, _, labels in window.chunks:
            clusters = model.clusters_of(np.maximum(labels, UNASSIGNED), batch)
            ids, counts = np.unique_counts(clusters[labels != UNCOUNTED])
            sizes.update(dict(zip(ids.tolist(), counts.tolist(), strict=True)))
        return sizes

    def numbered(self, batch: SequenceBatch) -> SequenceBatch:
        """As the model's fit would, but looking up only the names that are new since last time."""
        fit = self.model.fit
        if len(self._numbers) < batch.names.size:
            new = batch.names.between(len(self._numbers), batch.names.size)
            self._numbers = np.append(self._numbers, fit.items.find(new))
        return batch.renumbered(self._numbers, fit.names)

    def forget_names(self) -> None:
        """The partition has renumbered its items."""
        self._numbers = self._numbers[:0]
