"""Dull versions of mining and matching, and what both kinds of test start from."""

import itertools

import numpy as np
import orjson
import pytest

from scripts.harness import ROOT
from streamclust.columns.ragged import starts_of
from streamclust.estimators.inputs import Columns, read
from streamclust.patterns.mining import spelled


def golden(name, having=None):
    """Parametrise a test with the `given` and `expected` of each worked case."""
    cases = orjson.loads((ROOT / "tests" / "golden" / f"{name}.json").read_bytes())["cases"]
    chosen = [case for case in cases if having is None or having in case["input"]]
    assert chosen
    return pytest.mark.parametrize(
        ("given", "expected"),
        [pytest.param(case["input"], case["expected"], id=case["name"]) for case in chosen],
    )


class Packed:
    """Sequences of items or of itemsets, in the forms that algorithms take."""

    def __init__(self, sequences):
        self.batch, _, self.itemsets, _ = read(sequences, Columns())
        self.sample, self.which = self.batch.distinct()
        self.names = self.batch.names.to_list()

    def sets(self, codes):
        pattern = spelled(codes, self.names, self.itemsets)
        return pattern if self.itemsets else as_sets(pattern)


def steps_of(batch):
    steps = np.split(batch.sequences.items, batch.step_starts[1:-1])
    starts = starts_of(batch.step_counts)
    return [[step.tolist() for step in steps[a:b]] for a, b in itertools.pairwise(starts)]


def as_sets(sequence):
    return tuple(tuple(sorted(set(element))) for element in sequence)


def embeddings(pattern, sequence):
    return sum(
        all(set(wanted) <= set(there) for wanted, there in zip(pattern, chosen, strict=True))
        for chosen in itertools.combinations(sequence, len(pattern))
    )


def length_of(pattern):
    return sum(map(len, pattern))


def all_frequent(sequences, min_count, max_length=None):
    """Grow every frequent pattern by every item, in both ways."""
    sequences = list(map(as_sets, sequences))
    items = sorted({item for sequence in sequences for element in sequence for item in element})
    found, level = {}, [()]
    while level and length_of(level[0]) != max_length:
        grown = [(*pattern, (item,)) for pattern in level for item in items]
        grown += [(*p[:-1], (*p[-1], i)) for p in level for i in items if p and i > p[-1][-1]]
        supports = {p: sum(embeddings(p, s) > 0 for s in sequences) for p in sorted(grown)}
        level = [pattern for pattern, support in supports.items() if support >= min_count]
        found |= {pattern: supports[pattern] for pattern in level}
    return found


def random_words(rng, size, longest, letters="abcd"):
    words = ["".join(rng.choice(list(letters), rng.integers(longest + 1))) for _ in range(size)]
    return [letters[0], *words, *words[: size // 4]]


def random_baskets(rng, size):
    return [[["a"]]] + [
        [rng.choice(list("abcd"), rng.integers(1, 4)).tolist() for _ in range(rng.integers(5))]
        for _ in range(size)
    ]
