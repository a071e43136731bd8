"""What the sequence estimators share: input, checks, ids that last, and learning in batches."""

import dataclasses
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.algorithms.registry import algorithm_named
from streamclust.columns.batch import SequenceBatch
from streamclust.estimators.inputs import Columns, Given, as_value_errors, read
from streamclust.kernels import Float64s, Int32s, Int64s
from streamclust.model.assignments import Answers
from streamclust.model.fitting import cluster
from streamclust.model.identity import Identity
from streamclust.model.model import Model
from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.engine import ModelSettings

WINDOW = 10_000  # the earlier sequences that `partial_fit` learns from, beside the new ones
_PARAMETERS = {"k": "n_clusters", "seed": "random_state", "max_pattern_length": "max_length"}


class SequenceEstimator(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A model and the fit that makes it, in scikit-learn's terms."""

    _algorithm: ClassVar[str]
    _model: Model

    def fit(self, sequences: Any, y: None = None) -> Self:
        """Cluster all the sequences. Clusters are numbered in order of their first member."""
        given = self._read(sequences, getattr(self, "itemsets", False))
        labels = self._learn(given, None)
        ids = self._first_ids(labels)
        self._model = dataclasses.replace(self._model, identity=Identity(ids, len(ids)))
        return self._remember(given, labels, len(labels))

    def partial_fit(self, sequences: Any, y: None = None) -> Self:
        """Recluster these with the latest earlier sequences. A cluster that lasts keeps its id."""
        if not hasattr(self, "labels_"):
            return self.fit(sequences)
        new = self._read_like_fitted(sequences)
        batch = SequenceBatch.merge([self._recent, new.batch]).canonical()
        items = new.items | self._items
        given = new._replace(batch=batch, items={n: items.get(n) for n in batch.names.to_list()})
        return self._remember(given, self._learn(given, self._model), new.batch.size)

    def predict(self, sequences: Any) -> Int64s:
        """The nearest cluster of each sequence, or -1 if the model knows nothing in it."""
        return self._label(sequences).clusters.astype(np.int64)

    def score_samples(self, sequences: Any) -> Float64s:
        """From 0 to 1, higher for a surer answer."""
        return self._label(sequences).scores

    @property
    def _clusterer(self) -> Any:
        return self._model.fit.clusterer

    def _label(self, sequences: Any) -> Answers:
        batch = self._read_like_fitted(sequences).batch
        return self._model.label(batch)

    def _first_ids(self, labels: Int32s) -> Int32s:
        members = np.append(labels[labels != UNASSIGNED], np.arange(self._clusterer.k))
        return np.argsort(np.argsort(np.unique(members, return_index=True)[1])).astype(np.int32)

    def _own_labels(self, nearest: Int32s) -> Int32s:
        """Of the different sequences that it was fitted on, given their nearest clusters."""
        return nearest

    def _learn(self, given: Given, previous: Model | None) -> Int32s:
        with as_value_errors(_PARAMETERS):
            if not len(given.batch.sequences.items):
                raise ValueError("there is nothing to cluster: every sequence is empty")
            settings = self._settings()
            ours = {"strict": True, "with_patterns": False}
            parameters = settings.model_dump() | ours | {"prune": getattr(self, "prune", None)}
            algorithm = algorithm_named(self._algorithm, parameters)
            outliers = ModelSettings().outlier_share
            model = cluster(previous, given.batch, algorithm, settings.k, settings.seed, outliers)
        assert model.sample
        self._model = dataclasses.replace(model, sample=None)
        self._items, self._nested = given.items, given.itemsets
        return self._own_labels(model.sample.labels)[model.sample.rows]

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
        self._recent = given.batch.take(np.arange(len(labels))[-WINDOW:])
        self.labels_, self.keys_ = self._named(labels[-new:]), given.keys
        self.n_clusters_ = len(np.unique(labels[labels != UNASSIGNED]))
        return self

    def _read(self, sequences: Any, itemsets: bool) -> Given:
        return read(sequences, Columns(self.key, self.item, self.time, self.ties), itemsets)

    def _read_like_fitted(self, sequences: Any) -> Given:
        check_is_fitted(self)
        return self._read(sequences, self._nested)

    def _own_items(self) -> list[Any]:
        return [self._items.get(name) for name in self._model.fit.names.to_list()]

    def _named(self, labels: Int32s) -> Int64s:
        return self._model.identity.of(labels).astype(np.int64)
