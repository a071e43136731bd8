"""Every maximal pCluster of a matrix (Wang, Wang, Yang and Yu 2002).

Rows and columns form a pCluster if, for each pair of the columns, the differences over the rows
span at most delta. The published last step, a prefix tree of row pairs, fuses different clusters
on the same columns, so a search takes its place. That search needs no mutual pruning, whose row
pairs cost quadratic time and memory, and so pruning is off unless asked for.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from streamclust.kernels import Float64s
from streamclust.settings.tables import MAX_PCLUSTERS, MAX_STEPS
from streamclust.tabular.pcluster.pruning import dimension_sets, prune, surviving_cells
from streamclust.tabular.pcluster.search import Problem, Search

PRUNINGS = "none", "plain", "checkbox"


class PCluster(NamedTuple):
    """Rows and columns in which any two columns keep their difference, to within delta."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]


class MiningResult(NamedTuple):
    """The pClusters found, and the thresholds that they were found with."""

    clusters: list[PCluster]  # sorted; each is maximal even if a limit was reached
    limit: str | None  # "clusters" or "steps", if that limit cut the search short
    comparisons: int  # made by mutual pruning, as its paper counts them
    delta: float
    min_rows: int


def mine(
    matrix: Float64s,
    delta: float | None = None,
    min_rows: int | None = None,
    min_columns: int = 3,
    pruning: str = "none",
    max_clusters: int = MAX_PCLUSTERS,
    max_steps: int = MAX_STEPS,
) -> MiningResult:
    """A cell that is NaN belongs to no cluster. Pruning and the search each get `max_steps`.

    By default, delta is a tenth of the median column's interquartile range, and a cluster needs a
    twentieth of the rows.
    """
    matrix = np.asarray(matrix, np.float64)
    known = matrix[~np.isnan(matrix)]
    if delta is None:
        delta = float(np.median(interquartile_ranges(matrix))) / 10
    min_rows = min_rows or max(3, math.ceil(len(matrix) / 20))
    rounding = 0 if (known == known.round()).all() else 1e-9 * max(1, np.abs(known).max())
    span, comparisons = float(delta + rounding), 0
    if pruning != "none":
        row_pairs = dimension_sets(matrix, span, min_columns)
        column_pairs = dimension_sets(matrix.T, span, min_rows)
        passes = prune(row_pairs, column_pairs, pruning == "checkbox", max_steps)
        comparisons = sum(each.comparisons for each in passes)
        matrix = np.where(surviving_cells(column_pairs, matrix.shape), matrix, np.nan)

    # The definition is symmetric, and the search is exponential only in the side that it picks.
    turned = matrix.shape[1] > matrix.shape[0]
    if turned:
        search = Search(Problem(matrix.copy(), span, min_columns, min_rows), max_steps)
    else:
        search = Search(Problem(matrix.T.copy(), span, min_rows, min_columns), max_steps)
    clusters = [
        PCluster(*(tuple(side.tolist()) for side in (sides[::-1] if turned else sides)))
        for sides in itertools.islice(search, max_clusters + 1)
    ]
    limit = "clusters" if len(clusters) > max_clusters else None if search.finished else "steps"
    return MiningResult(sorted(clusters[:max_clusters]), limit, comparisons, delta, min_rows)


def interquartile_ranges(matrix: Float64s) -> Float64s:
    """Of each column's known values; 0 if it has none."""
    known = (column[~np.isnan(column)] for column in matrix.T)
    return np.array([np.ptp(np.percentile(each, [25, 75])) if len(each) else 0.0 for each in known])
