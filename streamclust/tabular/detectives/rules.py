"""The tree rules that best single out each cluster, as text."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bools, Int32s
from streamclust.tabular.detectives.splits import ABSENT
from streamclust.tabular.detectives.trees import Tree
from streamclust.tabular.detectives.typed import MISSING, Column, Schema, TypedTable

MAX_CONDITIONS = 4
RULES_PER_CLUSTER = 3


class Bound(NamedTuple):
    """A condition on one column: a category, a range, or with neither, that it is missing."""

    column: str
    equals: str | None = None
    above: float | None = None
    at_most: float | None = None

    def text(self, number: Callable[[float], str] = "{:.12g}".format) -> str:
        if self.equals is not None:
            return f"{self.column} = {self.equals}"
        if self.at_most is not None:
            above = "" if self.above is None else f"{number(self.above)} < "
            return f"{above}{self.column} <= {number(self.at_most)}"
        return f"{self.column} " + (
            "is missing" if self.above is None else f"> {number(self.above)}"
        )

    def holds(self, table: TypedTable) -> Bools:
        at = table.schema.names.index(self.column)
        cells, categories = table.columns[at], table.schema.columns[at].categories
        if categories:
            return np.asarray(cells == (categories.index(self.equals) if self.equals else MISSING))
        if self.above is None and self.at_most is None:
            return np.asarray(np.isnan(cells))
        above = -np.inf if self.above is None else self.above
        return (cells > above) & (cells <= (np.inf if self.at_most is None else self.at_most))


class Rule(NamedTuple):
    """A path in a tree that describes a cluster, and how well it does."""

    conditions: str  # the path to a node
    conclusion: str  # what its tree predicts there
    rows: int  # the cluster's rows that meet the conditions
    support: float  # their share of the cluster
    precision: float  # their share of all the rows that meet the conditions
    bounds: tuple[Bound, ...] = ()  # the conditions one by one; a format-1 model has none

    @property
    def text(self) -> str:
        return f"if {self.conditions} then {self.conclusion}"


def rules_for(schema: Schema, trees: list[Tree], labels: Int32s) -> tuple[tuple[Rule, ...], ...]:
    """Each tree offers a cluster the node that overlaps it best, and the best offers are kept."""
    sizes = np.bincount(labels[labels >= 0]).tolist()
    offers = [
        (cluster, -shared / (sizes[cluster] + reach), index, node, shared, reach)
        for index, tree in enumerate(trees)
        for cluster, node, shared, reach in _best_nodes(tree, labels)
    ]
    found: list[dict[str, Rule]] = [{} for _ in sizes]
    for cluster, _, index, node, shared, reach in sorted(offers):
        if len(found[cluster]) < RULES_PER_CLUSTER:
            tree = trees[index]
            bounds = _bounds(schema, tree, node)
            texts = " and ".join(each.text() for each in bounds), _conclusion(schema, tree, node)
            rule = Rule(*texts, shared, shared / sizes[cluster], shared / reach, bounds)
            found[cluster].setdefault(rule.conditions, rule)
    return tuple(tuple(rules.values()) for rules in found)


def _best_nodes(tree: Tree, labels: Int32s) -> Iterator[list[int]]:
    """For each cluster, the node of highest F-measure, the rows in both, and the node's rows."""
    parents, depths = tree.nodes["parent"], tree.nodes["depth"]
    nodes, labels = tree.leaves[labels >= 0], labels[labels >= 0]
    sizes, lifted = np.bincount(labels), np.arange(len(parents))
    pairs = []
    for depth in range(MAX_CONDITIONS, 0, -1):
        while (deep := depths[lifted] > depth).any():
            lifted[deep] = parents[lifted[deep]]
        pairs.append((lifted[nodes] * len(sizes) + labels)[depths[nodes] >= depth])
    keys, shared = np.unique(np.concatenate(pairs), return_counts=True)
    node, cluster = np.divmod(keys, len(sizes))
    reach = (tree.nodes["stop"] - tree.nodes["start"])[node]
    order = np.argsort(-shared / (sizes[cluster] + reach), kind="stable")
    best = order[np.unique(cluster[order], return_index=True)[1]]
    yield from np.stack([cluster, node, shared, reach], axis=1)[best].tolist()


def _bounds(schema: Schema, tree: Tree, node: int) -> tuple[Bound, ...]:
    ranges: dict[int, tuple[float, float]] = {}
    while node:
        low, high, node, _, column, *_ = tree.nodes[node].item()
        above, below = ranges.get(column, (low, high))
        ranges[column] = max(low, above), min(high, below)
    return tuple(_bound(schema.columns[at], *ranges[at]) for at in sorted(ranges))


def _bound(column: Column, low: float, high: float) -> Bound:
    if low == ABSENT:
        return Bound(column.name)
    if column.categories:
        return Bound(column.name, column.categories[int(low)])
    return Bound(column.name, None, *(None if np.isinf(limit) else limit for limit in (low, high)))


def _conclusion(schema: Schema, tree: Tree, node: int) -> str:
    column, majority = schema.columns[tree.target], int(tree.nodes["majority"][node])
    if majority >= 0 and tree.edges is not None:
        return f"{column.name} is {tree.edges[majority]:.6g} to {tree.edges[majority + 1]:.6g}"
    value = ABSENT if majority < 0 else majority
    return _bound(column, value, value).text()
