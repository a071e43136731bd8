"""Frequent patterns for Python callers."""

from typing import Any, NamedTuple

from streamclust.estimators.inputs import Columns, as_value_errors, read
from streamclust.patterns.mining import mine, spelled
from streamclust.settings.algorithms import MAX_PATTERNS, MiningSettings
from streamclust.settings.engine import Ties


class Frequent(NamedTuple):
    """A frequent pattern."""

    pattern: tuple[Any, ...]  # a step each: an item, or a tuple of items
    support: int  # the number of sequences that contain it


def mine_patterns(
    sequences: Any,
    min_support: float | None = None,
    *,
    top: int | None = None,
    max_length: int | None = None,
    itemsets: bool = False,
    max_patterns: int = MAX_PATTERNS,
    key: str = "key",
    item: str = "item",
    time: str | None = "ts",
    ties: Ties = "sets",
) -> list[Frequent]:
    """The patterns that sequences contain in order, with or without gaps; commonest first.

    `min_support` is a share of the sequences, or above 1 a number of them. `top` keeps only so many
    (100 if neither is given). More than `max_patterns` is a ValueError that names a support that
    fits. `sequences` are lists of items or of sets of items, or a frame with the columns `key`,
    `item` and `time`, whose events of one time are a set. A step of several items is a tuple, and
    with `itemsets` every step is.
    """
    with as_value_errors({"max_pattern_length": "max_length"}):
        settings = MiningSettings(
            min_support=min_support,
            top=top,
            max_pattern_length=max_length,
            max_patterns=max_patterns,
        )
        given = read(sequences, Columns(key, item, time, ties), itemsets)
        found = mine(given.batch.distinct()[0], settings)
    items = [given.items.get(name) for name in given.batch.names.to_list()]
    return [Frequent(spelled(codes, items, given.itemsets), support) for codes, support in found]
