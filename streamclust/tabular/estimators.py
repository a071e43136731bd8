"""The record and matrix algorithms as scikit-learn estimators, for data frames and arrays."""

import warnings
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, BiclusterMixin, ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from streamclust.columns.texts import Texts
from streamclust.kernels import Int32s
from streamclust.settings.tables import MAX_PCLUSTERS, MAX_STEPS
from streamclust.tabular.detectives.detective import EX_DETECTIVE, MODEX, SEED_DETECTIVE, Detective
from streamclust.tabular.detectives.typed import LARGEST, Cells, TypedTable
from streamclust.tabular.pcluster.mining import PRUNINGS, mine

Label = str | int  # a column's name, or its position in an array


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The tags and parameter checks that the table estimators share."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = isinstance(self, _Detective)
        return tags

    def _require(self, kind: type, least: int, *names: str, optional: bool = False) -> None:
        for name in names:
            value = getattr(self, name)
            valid = isinstance(value, kind) and least <= value < np.inf  # type: ignore[operator]
            if not valid and not (optional and value is None):
                noun = "an integer" if kind is Integral else "a number"
                raise ValueError(f"{name} must be {noun} of {least} or more, not {value!r}")


class _Detective(ClusterMixin, _Estimator):  # type: ignore[misc]
    """The parameters, fitting and prediction of the three record algorithms."""

    _method: ClassVar[str]

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        categorical: Collection[Label] | None = None,
        weights: Mapping[Label, float] | None = None,
        distance_weights: Mapping[Label, float] | None = None,
        min_cluster_size: int | None = None,
        inner_k: int | None = None,
        random_start: bool = False,
        tol: float = 0.005,
        max_passes: int = 50,
        fit_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.weights = weights
        self.distance_weights = distance_weights
        self.min_cluster_size = min_cluster_size
        self.inner_k = inner_k
        self.random_start = random_start
        self.tol = tol
        self.max_passes = max_passes
        self.fit_rows = fit_rows
        self.random_state = random_state

    def fit(self, table: Any, y: None = None) -> Self:
        self._require(Integral, 1, "n_clusters", "min_cluster_size", optional=True)
        self._require(Integral, 1, "inner_k", "fit_rows", optional=True)
        self._require(Integral, 1, "max_passes")
        self._require(Integral, 0, "random_state", optional=True)
        self._require(Real, 0, "tol")
        cells, declared = self._cells(table, reset=True)
        detective = Detective(
            self._method,
            _weights(self.weights, "weights", cells),
            _weights(self.distance_weights, "distance_weights", cells),
            self.min_cluster_size,
            self.inner_k,
            self.random_start,
            self.tol,
            self.max_passes,
            self.fit_rows,
        )
        chosen = [] if self.categorical is None else self.categorical
        typed = TypedTable.of(cells, declared + _known(chosen, "categorical", cells))
        for note in typed.schema.notes:
            warnings.warn(f"column {note}", stacklevel=2)
        fit = detective.fit(typed, self.n_clusters, self.random_state or 0)
        self.model_, self.labels_ = fit
        self.n_clusters_ = self.model_.k
        self.seeds_ = [self.model_.typical(cluster) for cluster in range(self.n_clusters_)]
        self.rules_ = [[rule.text for rule in rules] for rules in self.model_.rules]
        return self

    def predict(self, table: Any) -> Int32s:
        """The cluster of the nearest seed, or -1 for a row with no value that the model knows."""
        check_is_fitted(self)
        cells, _ = self._cells(table, reset=False)
        return self.model_.assign(self.model_.schema.encode(cells)).labels

    def _cells(self, table: Any, reset: bool) -> tuple[dict[str, Cells], list[str]]:
        """The columns by name, and the names of those whose type says that they are categories."""
        if hasattr(table, "columns"):
            names = [str(name) for name in table.columns]
            if len(set(names)) < len(names) or 0 in table.shape:
                raise ValueError("the table needs rows, and columns with different names")
            columns = [table[name] for name in table.columns]
        else:
            table = check_array(table, dtype=None, ensure_all_finite=False, estimator=self)
            names, columns = [str(at) for at in range(table.shape[1])], list(table.T)
        validate_data(self, table, reset=reset, skip_check_array=True)
        if reset:
            self._names = names
        named = dict(zip(self._names, columns, strict=True))
        declared = [
            name for name in named if str(named[name].dtype).lower().startswith(("categ", "enum"))
        ]
        return {name: _column(name, column) for name, column in named.items()}, declared


class ExDetective(_Detective):
    """Groups rows by a tree for each categorical column, then splits the groups on raw numbers.

    It makes many small clusters. The parameters and results are those of `SeedDetective`, with
    `inner_k` parts for each group, started from random rows if `random_start`.
    """

    _method = EX_DETECTIVE


class ModEx(_Detective):
    """`ExDetective` with numbers scaled, and groups under `min_cluster_size` dissolved."""

    _method = MODEX


class SeedDetective(_Detective):
    """K-means over numeric and categorical columns, started from the groups that trees find.

    `n_clusters` is an upper bound; the trees decide how many there are. `categorical` names columns
    of codes. `weights` is the share of each column's tree to keep, and `distance_weights` its part
    in distances: both are from 0 to 1, and 1 unless named. Fitting sets `labels_`, `n_clusters_`,
    and each cluster's `seeds_` and `rules_`.
    """

    _method = SEED_DETECTIVE


class PCluster(BiclusterMixin, _Estimator):  # type: ignore[misc]
    """Every maximal set of rows and columns in which any two columns keep a difference, to `delta`.

    A NaN belongs to no cluster. Fitting sets `rows_` and `columns_`, with a line of flags for each
    cluster. If `max_clusters` or `max_steps` cuts the search short, it warns and sets `limit_`.
    """

    def __init__(
        self,
        delta: float | None = None,
        *,
        min_rows: int | None = None,
        min_columns: int = 3,
        pruning: str = "none",
        max_clusters: int = MAX_PCLUSTERS,
        max_steps: int = MAX_STEPS,
    ) -> None:
        self.delta = delta
        self.min_rows = min_rows
        self.min_columns = min_columns
        self.pruning = pruning
        self.max_clusters = max_clusters
        self.max_steps = max_steps

    def fit(self, matrix: Any, y: None = None) -> Self:
        self._require(Real, 0, "delta", optional=True)
        self._require(Integral, 2, "min_rows", optional=True)
        self._require(Integral, 2, "min_columns")
        self._require(Integral, 1, "max_clusters", "max_steps")
        if self.pruning not in PRUNINGS:
            raise ValueError(f"pruning must be one of {PRUNINGS}, not {self.pruning!r}")
        matrix = validate_data(self, matrix, dtype=np.float64, ensure_all_finite="allow-nan")
        _refuse_huge("the matrix", matrix)
        clusters, self.limit_, self.comparisons_, self.delta_, _ = mine(matrix, **self.get_params())
        self.rows_, self.columns_ = (np.zeros((len(clusters), n), bool) for n in matrix.shape)
        for number, (rows, columns) in enumerate(clusters):
            self.rows_[number, rows] = self.columns_[number, columns] = True
        if self.limit_:
            warnings.warn(f"the list is incomplete: max_{self.limit_} was reached", stacklevel=2)
        return self


def _column(name: str, column: Any) -> Cells:
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        values = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    if values.dtype.kind not in "iuf":
        return Texts.of(map(_text, values.tolist()))
    _refuse_huge(f"column {name!r}", values)
    return values.astype(np.float64)


def _text(cell: Any) -> str:
    text = str(cell)
    if isinstance(cell, float):
        return text.removesuffix(".0")
    return "" if not isinstance(cell, str) and text in ("None", "<NA>", "NaT") else text


def _refuse_huge(place: str, values: Any) -> None:
    for row in np.nonzero(np.abs(values, dtype=np.float64) > LARGEST)[0]:
        raise ValueError(f"{place}, row {row}: a value is infinite, or beyond {LARGEST:g}")


def _known(labels: Collection[Label], parameter: str, cells: dict[str, Cells]) -> list[str]:
    names = [labels] if isinstance(labels, str) else [str(label) for label in labels]
    for name in names:
        if name not in cells:
            raise ValueError(f"{parameter} names {name!r}, which is not a column")
    return names


def _weights(weights: Any, parameter: str, cells: dict[str, Cells]) -> dict[str, float]:
    if weights is None:
        return {}
    if not isinstance(weights, Mapping) or not all(
        isinstance(weight, Real) and 0 <= float(weight) <= 1 for weight in weights.values()
    ):
        raise ValueError(f"{parameter} must map columns to numbers from 0 to 1, not {weights!r}")
    return dict(zip(_known(weights, parameter, cells), weights.values(), strict=True))
