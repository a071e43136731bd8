"""Cohorts: a short list of the measurements that move together, and the rows in which they do.

On measured values the maximal pClusters are countless, most of them a row apart, and
chance alone makes many. So this follows one path of the search for each pair of columns: take the
fullest window, and add the column that keeps most rows, for as long as each step keeps clearly
more than it does with that column shuffled. Every cohort is a pCluster that no row can be added to.
"""

import itertools
from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bools, Float64s, Int64s, kernel
from streamclust.settings import Settings
from streamclust.tabular.pcluster.mining import interquartile_ranges

# Columns are chosen on a sample of the rows and among the most measured, which bounds the work.
SEARCHED_ROWS = 2000
SEARCHED_COLUMNS = 200
MAX_COHORT_COLUMNS = 20
_LIFT = 1.25  # times as many rows as by chance
_MIN_Z_SCORE = 3.0  # standard deviations more than by chance
_RETAINED = 1 / 3  # of a cohort's rows must stay when a column joins
_PATHS_PER_COHORT = 3


class Cohort(NamedTuple):
    """Columns that move together, and the rows in which they do."""

    columns: Int64s
    rows: Int64s


def cohorts(
    matrix: Float64s,
    delta: float = 0.5,
    min_rows: int = 10,
    min_columns: int = 2,
    max_cohorts: int = 10,
    scaled: bool = True,
) -> list[Cohort]:
    """The largest first. NaN is unmeasured; if `scaled`, delta is in interquartile ranges."""
    measured = np.isfinite(matrix).sum(axis=0)
    columns = np.sort(np.argsort(-measured, kind="stable")[:SEARCHED_COLUMNS])
    columns = columns[measured[columns] >= min_rows]
    values = np.where(np.isfinite(matrix[:, columns]), matrix[:, columns], np.nan)
    if scaled:
        ranges = interquartile_ranges(values)
        columns, values = columns[ranges > 0], values[:, ranges > 0] / ranges[ranges > 0]
    if len(columns) < 2:
        return []
    lines, rng = values.T.copy(), np.random.default_rng(0)
    sample = lines[:, rng.permutation(len(matrix))[:SEARCHED_ROWS]]
    shuffled = sample.copy()
    for line in shuffled:
        line[~np.isnan(line)] = rng.permutation(line[~np.isnan(line)])
    search = _Search(sample, shuffled, delta, min_rows)

    paths: list[list[int]] = []
    for pair in search.pairs():
        if not any(set(pair) <= set(path) for path in paths):
            path = search.grow(pair)
            paths.append(path)
            if len(paths) == _PATHS_PER_COHORT * max_cohorts:
                break
    found: list[Cohort] = []
    sized = [(path, len(_rows(sample[path], delta))) for path in paths if len(path) >= min_columns]
    for path, _ in sorted(sized, key=lambda each: -len(each[0]) * each[1]):
        own = np.sort(columns[path])
        repeats = any(2 * np.isin(own, other.columns).sum() > len(own) for other in found)
        if not repeats and len(found) < max_cohorts:
            found.append(Cohort(own, _rows(lines[path], delta)))
    found = [cohort for cohort in found if len(cohort.rows) >= min_rows]
    return sorted(found, key=lambda cohort: -len(cohort.columns) * len(cohort.rows))


def cohorts_as_set(matrix: Float64s, settings: Settings) -> list[Cohort]:
    given = settings.model_dump(
        include={"delta", "min_rows", "min_columns", "max_cohorts"}, exclude_none=True
    )
    return cohorts(matrix, scaled=not settings.unscaled, **given)


class _Search(NamedTuple):
    """A greedy search for sets of columns that hold more rows than chance would give."""

    lines: Float64s  # one for each column
    shuffled: Float64s  # the same, each with its measured values in a random order
    delta: float
    min_rows: int

    def pairs(self) -> list[list[int]]:
        """Those that beat chance, with the most rows first."""
        found = []
        for a, line in enumerate(self.lines[:-1]):
            later = np.arange(a + 1, len(self.lines))
            sizes = self._joining([a], later, ~np.isnan(line)).sum(axis=1)
            found += [(-sizes[at], a, int(later[at])) for at in np.flatnonzero(sizes)]
        return [[a, b] for _, a, b in sorted(found)]

    def grow(self, pair: list[int]) -> list[int]:
        path, rows = list(pair), _within(self.lines[pair[:1]], self.lines[pair[1:]], self.delta)[0]
        others = np.setdiff1d(np.arange(len(self.lines)), path)
        while len(others):
            kept = self._joining(path, others, rows)
            ranked = np.argsort(-kept.sum(axis=1), kind="stable")
            if kept[ranked[0]].sum() < _RETAINED * rows.sum():
                break
            path.append(int(others[ranked[0]]))
            rows[rows] = kept[ranked[0]]
            others = others[ranked[1 : MAX_COHORT_COLUMNS - len(path) + 1]]
        return path

    def _joining(self, path: list[int], others: Int64s, rows: Bools) -> Bools:
        """Which of the rows stay if each of the others joins: none, unless that beats chance."""
        anchors = self.lines[path][:, rows]
        kept = _within(anchors, self.lines[others][:, rows], self.delta)
        size = kept.sum(axis=1)
        chance = _within(anchors, self.shuffled[others][:, rows], self.delta).sum(axis=1)
        needed = np.maximum(_LIFT * chance, chance + _MIN_Z_SCORE * np.sqrt(size + chance))
        kept[size < np.maximum(needed, self.min_rows)] = False
        return kept


def _within(anchors: Float64s, lines: Float64s, delta: float) -> Bools:
    """For each line, the entries left after taking its fullest window with each anchor in turn."""
    kept = np.ones(lines.shape, bool)
    for anchor in anchors:
        differences = np.ascontiguousarray(np.where(kept, lines - anchor, np.nan))
        offsets = differences - _fullest(np.sort(differences, axis=1), float(delta))[:, None]
        kept = (offsets >= 0) & (offsets <= delta)
    return kept


def _rows(lines: Float64s, delta: float) -> Int64s:
    """The rows of a pCluster on these columns, joined in this order, and any more that fit."""
    inside = np.ones(lines.shape[1], bool)
    for at in range(1, len(lines)):
        inside[inside] = _within(lines[:at, inside], lines[at : at + 1, inside], delta)[0]
    rows, outside = np.flatnonzero(inside), np.flatnonzero(~inside)
    pairs = list(itertools.combinations(lines, 2))
    while len(rows) and len(outside):
        for a, b in pairs:
            own, others = a[rows] - b[rows], a[outside] - b[outside]
            outside = outside[(own.max() - others <= delta) & (others - own.min() <= delta)]
        rows, outside = np.append(rows, outside[:1]), outside[1:]
    return np.sort(rows)


@kernel
def _fullest(lines: Float64s, delta: float) -> Float64s:
    """Where the fullest window of each sorted line starts. NaN sorts last."""
    lows = np.empty(len(lines))
    for at in range(len(lines)):
        line, size, lows[at] = lines[at], 0, np.nan
        for start in range(len(line)):
            while start + size < len(line) and line[start + size] - line[start] <= delta:
                size, lows[at] = size + 1, line[start]
    return lows
