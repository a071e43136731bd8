"""Seeds, the distance to them, and the K-means that moves them.

A point is a row of numbers and category codes, with NaN for a missing cell. A seed is its members'
mean in a numeric column and their mode in a categorical one. Distance is the weighted mean, over
the cells that the point has, of the absolute difference or of 1 for another category.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.ragged import starts_of
from streamclust.kernels import Bools, Float64s, Int32s, Int64s, lean_kernel
from streamclust.patterns.rows import Rows
from streamclust.tabular.detectives.splits import TOLERANCE

_TILE = 512  # seeds measured at a time, so that their distances stay in the fastest cache


class Nearest(NamedTuple):
    """Each point's nearest seed, and how far it is."""

    labels: Int32s  # UNASSIGNED for a point with no cell that counts
    distances: Float64s
    runners_up: Float64s  # the distance to the next seed


class Space(NamedTuple):
    """The weighted distance between rows of numeric and categorical cells."""

    categories: Int64s  # how many each column has; 0 for a numeric one
    weights: Float64s

    @staticmethod
    def plain(categories: Int64s) -> "Space":
        return Space(categories, np.ones(len(categories)))

    @property
    def numeric(self) -> Bools:
        numeric: Bools = self.categories == 0
        return numeric

    @property
    def offsets(self) -> Int64s:
        """Where each column starts in a vector: a value and a count, or a count per category."""
        return starts_of(np.where(self.numeric, 2, self.categories))

    def vectors(self, points: Float64s) -> Rows:
        """What each point adds to the sums that its seed is made from."""
        kept = np.stack([~np.isnan(points), ~np.isnan(points) & self.numeric], axis=2)
        places = self.offsets[:-1] + np.where(self.numeric, 0, np.nan_to_num(points))
        columns = np.stack([places, places + 1], axis=2)[kept].astype(np.int32)
        values = np.stack([np.where(self.numeric, points, 1), np.ones_like(points)], axis=2)
        return Rows(starts_of(kept.sum(axis=(1, 2))), columns, values[kept])

    def seeds(self, sums: Float64s, fallback: Float64s) -> Float64s:
        """A seed for each line of sums, taking from `fallback` what no member has."""
        seeds = np.array(np.broadcast_to(fallback, (len(sums), len(self.weights))), order="C")
        for column, block in enumerate(np.split(sums, self.offsets[1:-1], axis=1)):
            if self.categories[column]:
                np.copyto(seeds[:, column], block.argmax(axis=1), where=block.any(axis=1))
            else:
                np.divide(block[:, 0], block[:, 1], out=seeds[:, column], where=block[:, 1] > 0)
        return seeds

    def centres(self, vectors: Rows, labels: Int32s, fallback: Float64s) -> Float64s:
        """The seed of each label's vectors. `fallback` has a line for each label."""
        shape = len(fallback), int(self.offsets[-1])
        return self.seeds(vectors.totals(labels, np.ones(len(labels)), shape), fallback)

    def middle(self, points: Float64s) -> Float64s:
        """The seed of all the points, as a matrix of one line."""
        together = np.zeros(len(points), np.int32)
        return self.centres(self.vectors(points), together, np.zeros((1, len(self.weights))))

    def nearest(self, points: Float64s, seeds: Float64s) -> Nearest:
        found = Nearest(np.empty(len(points), np.int32), *np.empty((2, len(points))))
        _nearest(self, np.ascontiguousarray(points), seeds.T.copy(), np.empty(len(seeds)), found)
        return found

    def error(self, points: Float64s, seeds: Float64s) -> float:
        """The sum of squared distances from each point to the seed in the same line."""
        gaps = np.abs(points - seeds)
        weights = np.where(np.isnan(gaps), 0, self.weights)
        gaps = np.nan_to_num(np.where(self.numeric, gaps, gaps > 0))
        distances = (gaps * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), TOLERANCE)
        return float((distances**2).sum())


class KMeansResult(NamedTuple):
    """Where K-means stopped."""

    labels: Int32s
    error: float
    passes: int


def k_means(
    space: Space, points: Float64s, seeds: Float64s, tol: float, max_passes: int
) -> KMeansResult:
    """A mean does not minimise this distance, so the error can rise, and passes need a limit."""
    vectors, error, passes = space.vectors(points), np.inf, 0
    while True:
        labels = space.nearest(points, seeds).labels
        seeds = space.centres(vectors, labels, seeds)
        before, error, passes = error, space.error(points, seeds[labels]), passes + 1
        if abs(before - error) < tol or passes >= max_passes:
            return KMeansResult(labels, error, passes)


def spread_out(space: Space, points: Float64s, count: int) -> Float64s:
    """The point nearest the mean, then each time the one farthest from those chosen."""
    chosen = [_first_best(-space.nearest(points, space.middle(points)).distances)]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, space.nearest(points, points[chosen[-1:]]).distances)
        if gaps.max() <= 0:
            break
        chosen.append(_first_best(gaps))
    return points[chosen]


def by_first_member(labels: NDArray[Any]) -> Int32s:
    """The same groups, numbered from 0 in the order that they appear. UNASSIGNED stays."""
    numbered, placed = np.full(len(labels), UNASSIGNED, np.int32), labels != UNASSIGNED
    _, firsts, which = np.unique(labels[placed], return_index=True, return_inverse=True)
    numbered[placed] = np.argsort(np.argsort(firsts))[which]
    return numbered


def _first_best(scores: Float64s) -> int:
    return int(np.argmax(scores >= scores.max() - TOLERANCE))


@lean_kernel
def measure(space: Space, point: Float64s, seeds: Float64s, distances: Float64s) -> float:
    """Fill in the distances to seeds, which are held a line per column, and return the least."""
    total = 0.0
    for column in range(len(point)):
        if point[column] == point[column]:
            total += space.weights[column]
    # Floats that are not negative order as their bits do, and an integer minimum vectorises.
    least = np.float64(np.inf).view(np.int64)
    for first in range(0, len(distances), _TILE):
        tile = distances[first : first + _TILE]
        for at in range(len(tile)):
            tile[at] = 0.0 if total > 0 else np.inf
        for column in range(len(point)):
            value, line = point[column], seeds[column, first : first + _TILE]
            if value == value and space.weights[column] > 0:
                weight = space.weights[column] / total
                most = 1.0 if space.categories[column] else np.inf
                for at in range(len(tile)):
                    gap = abs(line[at] - value)
                    tile[at] += weight * (gap if gap < most else most)
        for at in range(len(tile)):
            least = min(least, np.float64(tile[at]).view(np.int64))
    return np.int64(least).view(np.float64)


@lean_kernel
def _nearest(
    space: Space, points: Float64s, seeds: Float64s, distances: Float64s, found: Nearest
) -> None:
    for row in range(len(points)):
        least = measure(space, points[row], seeds, distances)
        label, second = UNASSIGNED, np.inf
        for seed in range(len(distances)):
            if label == UNASSIGNED and distances[seed] <= least + TOLERANCE < np.inf:
                label = seed
            elif distances[seed] < second:
                second = distances[seed]
        found.labels[row], found.distances[row], found.runners_up[row] = label, least, second
