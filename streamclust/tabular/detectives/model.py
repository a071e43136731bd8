"""Fitted record clusters. They never change, and an answer depends on its row alone."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import orjson

from streamclust.algorithms.protocol import UNASSIGNED, LabelScores
from streamclust.kernels import Arrays, Bools, Float64s
from streamclust.patterns.rows import Rows
from streamclust.tabular.detectives.rules import Bound, Rule
from streamclust.tabular.detectives.seeds import Space
from streamclust.tabular.detectives.typed import Schema, TypedTable

_FAR = 1e6  # ranges away from the fitted values: farther would drown the other columns' digits


class Scale(NamedTuple):
    """What takes each numeric column to between 0 and 1, and leaves codes alone."""

    lows: Float64s
    spans: Float64s  # infinite for a constant column, so that it never counts

    @staticmethod
    def of(matrix: Float64s, numeric: Bools) -> "Scale":
        lows = np.nan_to_num(np.fmin.reduce(matrix))
        spans = np.fmax.reduce(matrix) - lows
        spans = np.where(spans > 0, spans, np.inf)
        return Scale(np.where(numeric, lows, 0), np.where(numeric, spans, 1))

    def points(self, matrix: Float64s) -> Float64s:
        return np.clip((matrix - self.lows) / self.spans, -_FAR, _FAR)


@dataclass(frozen=True, eq=False)
class RecordClusters:
    """A fitted clustering of rows: each cluster's seed and rules, and how rows are scaled."""

    schema: Schema
    scale: Scale
    weights: Float64s  # of each column, in distances
    seeds: Float64s  # a line for each cluster
    rules: tuple[tuple[Rule, ...], ...]  # of each cluster, best first; none if no tree splits

    @property
    def k(self) -> int:
        return len(self.seeds)

    @property
    def width(self) -> int:
        """The number of columns of `vectors`."""
        return int(self._space.offsets[-1])

    @property
    def _space(self) -> Space:
        return Space(self.schema.category_counts, self.weights)

    def assign(self, table: TypedTable) -> LabelScores:
        """The nearest seed, how much nearer it is than the next, and one minus the distance."""
        labels, nearest, second = self._space.nearest(self.scale.points(table.matrix()), self.seeds)
        known = labels != UNASSIGNED
        ratios = np.divide(nearest, second, out=np.ones(len(labels)), where=known & (second > 0))
        return LabelScores(labels, np.clip(1 - ratios, 0, 1), np.where(known, 1 - nearest, 0))

    def vectors(self, table: TypedTable) -> Rows:
        """What each row adds to its cluster's sums. Numbers are held to the fitted range."""
        vectors = self._space.vectors(self.scale.points(table.matrix()))
        return vectors._replace(values=np.clip(vectors.values, 0, 1))

    def recentred(self, sums: Float64s, sizes: Float64s) -> Self:
        """With seeds from the sums of their members' vectors. An empty cluster keeps its seed."""
        seeds = self._space.seeds(sums * (sizes > 0)[:, None], self.seeds)
        return dataclasses.replace(self, seeds=seeds)

    def typical(self, cluster: int) -> dict[str, float | str]:
        """A cluster's seed in the table's own terms."""
        lows, spans = self.scale
        values = lows + self.seeds[cluster] * np.where(np.isinf(spans), 0, spans)
        return {
            name: categories[int(value)] if categories else value
            for (name, categories), value in zip(self.schema.columns, values.tolist(), strict=True)
        }

    def to_arrays(self) -> Arrays:
        rules = np.frombuffer(orjson.dumps(self.rules, default=tuple), np.uint8)
        own: Arrays = {"weights": self.weights, "seeds": self.seeds, "rules": rules}
        return self.schema.to_arrays() | self.scale._asdict() | own

    @staticmethod
    def from_arrays(arrays: Arrays) -> "RecordClusters":
        schema = Schema.from_arrays(arrays)
        lows, spans, weights, seeds = (
            np.array(arrays[name], np.float64) for name in ("lows", "spans", "weights", "seeds")
        )
        rules = orjson.loads(arrays["rules"].tobytes())
        shapes = {lows.shape, spans.shape, weights.shape, seeds.shape[1:], (len(schema.columns),)}
        if len(shapes) > 1 or len(rules) != len(seeds):
            raise ValueError("the seeds do not match the columns")
        rules = tuple(tuple(_restored(Rule(*rule)) for rule in each) for each in rules)
        return RecordClusters(schema, Scale(lows, spans), weights, seeds, rules)


def _restored(rule: Rule) -> Rule:
    return rule._replace(bounds=tuple(Bound(*bound) for bound in rule.bounds))
