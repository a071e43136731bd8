"""What the sequence estimators share: input, checks, ids that last, and learning in batches."""

import dataclasses
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from streamclust.algorithms.protocol import UNASSIGNED, LabelScores
from streamclust.algorithms.registry import algorithm_named
from streamclust.columns.sequences import Corpus, Sample, Sequences
from streamclust.columns.texts import Vocabulary
from streamclust.estimators.inputs import Columns, Given, as_value_errors, read
from streamclust.kernels import Float64s, Int32s, Int64s
from streamclust.model.identity import match_ids
from streamclust.model.model import BLOCK_EVENTS
from streamclust.patterns.protocol import Matched
from streamclust.settings.algorithms import AlgorithmSettings

WINDOW = 10_000  # the earlier sequences that `partial_fit` learns from, beside the new ones
_PARAMETERS = {"k": "n_clusters", "seed": "random_state", "max_pattern_length": "max_length"}


class SequenceEstimator(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    _algorithm: ClassVar[str]
    _takes_itemsets: ClassVar[bool] = False

    def fit(self, sequences: Any, y: None = None) -> Self:
        """Cluster all the sequences. Clusters are numbered in order of their first member."""
        given = self._read(sequences, getattr(self, "itemsets", False))
        labels = self._learn(given, None)
        self._ids = self._first_ids(labels)
        self._next_id = len(self._ids)
        return self._remember(given, labels, len(labels))

    def partial_fit(self, sequences: Any, y: None = None) -> Self:
        """Recluster these with the latest earlier sequences. A cluster that lasts keeps its id."""
        if not hasattr(self, "labels_"):
            return self.fit(sequences)
        new = self._read_like_fitted(sequences)
        corpus = Corpus.join([self._recent, new.corpus]).canonical()
        items = new.items | self._items
        given = new._replace(corpus=corpus, items={n: items.get(n) for n in corpus.names.to_list()})
        before = self._verdicts(corpus).labels
        labels = self._learn(given, before)
        weights = np.ones(len(labels), np.int64)
        self._ids, _ = match_ids(self._ids, self._next_id, before, labels, self._k, weights)
        self._next_id = max(self._next_id, int(self._ids.max()) + 1)
        return self._remember(given, labels, new.corpus.sequences.size)

    def predict(self, sequences: Any) -> Int64s:
        """The nearest cluster of each sequence, or -1 if the model knows nothing in it."""
        return self._named(self._verdicts(self._read_like_fitted(sequences).corpus).labels)

    def score_samples(self, sequences: Any) -> Float64s:
        """From 0 to 1, higher for a surer answer."""
        return self._verdicts(self._read_like_fitted(sequences).corpus).scores

    def _search(
        self, algorithm: Any, sample: Sample, k: int | None, seed: int, start: Int32s | None
    ) -> Int32s | None:
        """Fit. Returns the sample's labels only if they are not what `_judge` gives."""
        self._clusterer = algorithm.fit(sample, k, seed, start)
        self._k: int = self._clusterer.k
        return None

    def _predict(self, sequences: Sequences) -> LabelScores:
        blocks = (block for _, block in sequences.blocks(BLOCK_EVENTS))
        patterns = self._clusterer.patterns
        return LabelScores.join([self._clusterer.assign(Matched.of(b, patterns)) for b in blocks])

    def _first_ids(self, labels: Int32s) -> Int32s:
        members = np.append(labels[labels != UNASSIGNED], np.arange(self._k))
        return np.argsort(np.argsort(np.unique(members, return_index=True)[1])).astype(np.int32)

    def _learn(self, given: Given, before: Int32s | None) -> Int32s:
        sample, which = Sample.of(given.corpus)
        start = None
        if before is not None and before.max() != UNASSIGNED:
            start = np.empty(sample.sequences.size, np.int32)
            start[which] = np.unique(np.append(before, UNASSIGNED), return_inverse=True)[1][:-1] - 1
        with as_value_errors(_PARAMETERS):
            if not len(sample.sequences.items):
                raise ValueError("there is nothing to cluster: every sequence is empty")
            settings = self._settings()
            parameters = settings.model_dump() | {"prune": getattr(self, "prune", None)}
            algorithm: Any = algorithm_named(self._algorithm, parameters)
            if self._takes_itemsets:
                algorithm = dataclasses.replace(
                    algorithm, strict=True, with_itemsets=given.itemsets
                )
            labels = self._search(algorithm, sample, settings.k, settings.seed, start)
        self._names, self._items, self._nested = given.corpus.names, given.items, given.itemsets
        return (self._predict(sample.sequences).labels if labels is None else labels)[which]

    def _settings(self) -> AlgorithmSettings:
        values = {
            name: getattr(self, _PARAMETERS.get(name, name), None)
            for name in AlgorithmSettings.model_fields
        }
        values["algorithm"] = self._algorithm
        if not isinstance(values["seed"], Integral):
            values["seed"] = check_random_state(values["seed"]).randint(1 << 31)
        return AlgorithmSettings(**{name: v for name, v in values.items() if v is not None})

    def _remember(self, given: Given, labels: Int32s, new: int) -> Self:
        self._recent = given.corpus.take(np.arange(len(labels))[-WINDOW:])
        self.labels_, self.keys_ = self._named(labels[-new:]), given.keys
        self.n_clusters_ = len(np.unique(labels[labels != UNASSIGNED]))
        return self

    def _read(self, sequences: Any, itemsets: bool) -> Given:
        given = read(sequences, Columns(self.key, self.item, self.time), itemsets)
        if given.itemsets and not self._takes_itemsets:
            raise ValueError(f"{type(self).__name__} takes items, not sets of items")
        return given

    def _read_like_fitted(self, sequences: Any) -> Given:
        check_is_fitted(self)
        given = self._read(sequences, self._nested)
        if given.itemsets and not self._nested:
            raise ValueError("the model was fitted on items, not on sets of items")
        return given

    def _verdicts(self, corpus: Corpus) -> LabelScores:
        numbers = Vocabulary(self._names).find(corpus.names)
        distinct, which = corpus.sequences.renumbered(numbers).distinct()
        labels, scores, fits = self._predict(distinct)
        return LabelScores(labels[which], scores[which], fits[which])

    def _own_items(self) -> list[Any]:
        return [self._items.get(name) for name in self._names.to_list()]

    def _named(self, labels: Int32s) -> Int64s:
        return np.where(labels == UNASSIGNED, UNASSIGNED, self._ids[labels]).astype(np.int64)
