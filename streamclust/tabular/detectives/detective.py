"""Ex-Detective, ModEx and Seed-Detective (Rahman, Islam and Bossomaier 2015).

Each grows a tree per column and groups the rows that share a leaf in every tree. Ex-Detective then
splits each group by K-means on the numeric columns. ModEx first scales them and dissolves the small
groups. Seed-Detective instead runs one K-means over all rows and columns, started from the groups.

The bound on the number of clusters, the warm start and the handling of missing cells are ours.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, clearly_better
from streamclust.kernels import Float64s, Int32s
from streamclust.settings import Settings
from streamclust.settings.algorithms import ON_RECORDS
from streamclust.settings.tables import weights_in
from streamclust.tabular.detectives.merging import dissolve
from streamclust.tabular.detectives.model import RecordClusters, Scale
from streamclust.tabular.detectives.rules import rules_for
from streamclust.tabular.detectives.seeds import Space, by_first_member, k_means, spread_out
from streamclust.tabular.detectives.trees import Tree, grow_trees
from streamclust.tabular.detectives.typed import Schema, TypedTable

SEED_DETECTIVE, MODEX, EX_DETECTIVE = ON_RECORDS
MAX_COLUMNS = 500
_FIT_ROWS = 50_000
_TREE_CELLS = 50_000_000  # that all the trees together read at each level


class Fit(NamedTuple):
    """A fitted model, and the cluster of each row that it was given."""

    model: RecordClusters
    labels: Int32s  # as the algorithm left them, which is not always at the nearest seed


@dataclass(frozen=True)
class Detective:
    """One of the three algorithms, with its parameters."""

    method: str = SEED_DETECTIVE
    weights: Mapping[str, float] = field(default_factory=dict)  # the share of a tree that is kept
    distance_weights: Mapping[str, float] = field(default_factory=dict)
    min_cluster_size: int | None = None
    inner_k: int | None = None
    random_start: bool = False
    tol: float = 0.005
    max_passes: int = 50
    fit_rows: int | None = None  # any further rows go to the nearest seed
    threads: int | None = None

    @staticmethod
    def of(method: str, settings: Settings) -> "Detective":
        return Detective(
            method,
            weights_in(settings.weight),
            weights_in(settings.distance_weight),
            settings.min_cluster_size,
            settings.inner_k,
            settings.random_start,
            fit_rows=settings.fit_rows,
            threads=settings.threads,
        )

    def fit(
        self, table: TypedTable, k: int | None = None, seed: int = 0, start: Int32s | None = None
    ) -> Fit:
        """Find at most `k` clusters. A row with no cell that counts is labelled UNASSIGNED.

        `start` is an earlier label for each row, or UNASSIGNED. The result stays near it unless a
        fresh fit is clearly better.
        """
        schema, rng = table.schema, np.random.default_rng(seed)
        if not 0 < len(schema.columns) <= MAX_COLUMNS:
            raise ValueError(
                f"there are {len(schema.columns):,} usable columns, and 1 to {MAX_COLUMNS} are "
                f"needed{''.join(f'; {note}' for note in schema.notes[:3])}"
            )
        space = Space(schema.category_counts, _per_column(schema, self.distance_weights))
        matrix = table.matrix()
        rows = np.flatnonzero((~np.isnan(matrix) & (space.weights > 0)).any(axis=1))
        if not len(rows):
            raise ValueError("no row has a value in a column of positive weight")
        if len(rows) > self.row_limit(schema):
            rows = np.sort(rng.choice(rows, self.row_limit(schema), replace=False))
        scale = Scale.of(matrix, schema.numeric)
        matrix = matrix[rows]
        points, most = scale.points(matrix), k or len(rows)

        trees = self.trees(schema, matrix)
        groups = self.groups(space, points, trees, most)
        if self.method == SEED_DETECTIVE:
            found = self._k_means(space, points, groups)
        else:
            values = matrix if self.method == EX_DETECTIVE else points
            found = self._split(values[:, schema.numeric], groups, most, rng)
        if start is not None and (start[rows] != UNASSIGNED).any():
            warm = self._warm_started(space, points, by_first_member(start[rows]), most)
            if not clearly_better(*(_explained(space, points, each) for each in (found, warm))):
                found = warm

        seeds, rules = seeds_of(space, points, found), rules_for(schema, trees, found)
        model = RecordClusters(schema, scale, space.weights, seeds, rules)
        labels = model.assign(table).labels if len(rows) < table.size else found
        labels[rows] = found
        return Fit(model, labels)

    def row_limit(self, schema: Schema) -> int:
        """Dissolving takes time quadratic in the rows, and the trees in the columns."""
        return self.fit_rows or min(_FIT_ROWS, _TREE_CELLS // len(schema.columns) ** 2)

    def trees(self, schema: Schema, matrix: Float64s) -> list[Tree]:
        weights = _per_column(schema, self.weights)
        if self.method != SEED_DETECTIVE:
            weights[schema.numeric] = 0
        return grow_trees(matrix, schema.numeric, weights, self.threads)

    def groups(self, space: Space, points: Float64s, trees: list[Tree], most: int) -> Int32s:
        """The rows that share a leaf in every tree, after small groups are dissolved."""
        groups = np.zeros(len(points), np.int32)
        for tree in trees:
            groups = by_first_member(groups.astype(np.int64) * len(tree.nodes) + tree.leaves)
        least = self.min_cluster_size or max(2, math.ceil(len(points) / 100))
        least = 1 if self.method == EX_DETECTIVE else least
        return dissolve(Space.plain(space.categories), points, groups, least, most)

    def _k_means(self, space: Space, points: Float64s, groups: Int32s) -> Int32s:
        seeds = seeds_of(space, points, groups)
        return by_first_member(k_means(space, points, seeds, self.tol, self.max_passes).labels)

    def _split(
        self, numbers: Float64s, groups: Int32s, most: int, rng: np.random.Generator
    ) -> Int32s:
        """K-means inside each group. There a missing number stands at its group's mean."""
        if not numbers.shape[1]:
            return groups
        space = Space.plain(np.zeros(numbers.shape[1], np.int64))
        numbers = np.where(np.isnan(numbers), seeds_of(space, numbers, groups)[groups], numbers)
        sizes = np.bincount(groups).tolist()
        wanted = [min(size, self.inner_k or max(1, math.isqrt(size // 2))) for size in sizes]
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
        labels = groups.astype(np.int64) * len(groups)
        for rows, parts in zip(members, _share_out(sizes, wanted, most), strict=True):
            if parts > 1:
                points = numbers[rows]
                if self.random_start:
                    seeds = rng.choice(points, parts, replace=False)
                else:
                    seeds = spread_out(space, points, parts)
                labels[rows] += k_means(space, points, seeds, self.tol, self.max_passes).labels
        return by_first_member(labels)

    def _warm_started(self, space: Space, points: Float64s, start: Int32s, most: int) -> Int32s:
        nearest = space.nearest(points, seeds_of(space, points, start)).labels
        labels = by_first_member(np.where(start == UNASSIGNED, nearest, start))
        labels = dissolve(space, points, labels, 1, most)
        return self._k_means(space, points, labels) if self.method == SEED_DETECTIVE else labels


def seeds_of(space: Space, points: Float64s, labels: Int32s) -> Float64s:
    """Where none of a group's rows has a value, its seed takes the whole table's."""
    fallback = np.repeat(space.middle(points), labels.max() + 1, axis=0)
    return space.centres(space.vectors(points), labels, fallback)


def _per_column(schema: Schema, weights: Mapping[str, float]) -> Float64s:
    return np.array([weights.get(name, 1) for name in schema.names], np.float64)


def _share_out(sizes: list[int], wanted: list[int], most: int) -> list[int]:
    """The parts of each group: as wanted, or if that makes too many, where parts are largest."""
    claims = [
        (size / parts, -group)
        for group, size in enumerate(sizes)
        for parts in range(1, wanted[group])
    ]
    granted = [1] * len(sizes)
    for _, group in heapq.nlargest(most - len(sizes), claims):
        granted[-group] += 1
    return granted


def _explained(space: Space, points: Float64s, labels: Int32s) -> float:
    """How much less the squared distance to these groups' seeds is than to a single seed."""
    alone = space.nearest(points, space.middle(points)).distances
    apart = space.nearest(points, seeds_of(space, points, labels)).distances
    return float((alone**2 - apart**2).sum())
