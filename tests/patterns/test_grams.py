"""Short patterns, and the sparse rows of their counts, against plain Python and dense arrays."""

import math
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

from streamclust.patterns import grams as module
from streamclust.patterns.grams import Grams
from streamclust.patterns.protocol import Pattern
from tests.patterns.twin import Packed, random_words, steps_of


def occurrences(steps):
    """Of each pattern in a list of steps, each a list of items."""
    found = Counter()
    for at, step in enumerate(steps):
        found.update(Pattern((item,), False) for item in step)
        found.update(Pattern(pair, False, frozenset([1])) for pair in combinations(step, 2))
        runs = [(steps[at : at + n], False) for n in (2, 3) if at + n <= len(steps)]
        for later in range(at + 1, len(steps)):
            if sum(map(len, steps[at + 1 : later])) < module.REACH:
                runs.append(([step, steps[later]], True))
        for run, gaps in runs:
            for items in product(*run):
                found[Pattern(items, gaps)] += 1 / math.prod(map(len, run))
    return found


def patterns_of(grams):
    return [grams.pattern(index) for index in range(grams.size)]


@pytest.mark.parametrize("seed", range(8))
def test_mining_and_counting_equal_their_twins(seed):
    rng = np.random.default_rng(seed)
    words = random_words(rng, 15, [5, 70][seed % 2], "abcdefg")
    if seed >= 4:  # some with sets, and some without
        words[:10] = [
            [{c, *rng.choice(list("abcdefg"), rng.integers(3))} for c in w] for w in words[:10]
        ]
    packed = Packed(words)
    rows = steps_of(packed.batch)
    supports = Counter(pattern for row in rows for pattern in occurrences(row))
    grams = Grams.from_arrays(Grams.mine(packed.sample).to_arrays())
    patterns = patterns_of(grams)
    assert len(set(patterns)) == len(patterns)
    assert {p for p in patterns if supports[p] >= module.MIN_SUPPORT} == {
        p for p in supports if supports[p] >= module.MIN_SUPPORT
    }

    numbers = np.where(rng.random(packed.batch.alphabet) < 0.2, -1, range(packed.batch.alphabet))
    for batch in packed.batch, packed.batch.renumbered(numbers.astype(np.int32), None):
        expected = [[n[pattern] for pattern in patterns] for n in map(occurrences, steps_of(batch))]
        assert np.allclose(grams.count(batch).dense(grams.size), expected, rtol=1e-12, atol=0)


def test_a_full_block_keeps_the_commonest():
    rng = np.random.default_rng(0)
    packed = Packed(rng.integers(150, size=(120, 40)).tolist())
    rows = steps_of(packed.batch)
    supports = Counter(pattern for row in rows for pattern in occurrences(row) if pattern.gaps)
    kept = [supports[pattern] for pattern in patterns_of(Grams.mine(packed.sample)) if pattern.gaps]
    assert sorted(kept) == sorted(supports.values())[-module.MAX_PER_BLOCK :]


def test_a_sequence_of_rare_items_still_has_a_pattern():
    sample = Packed(["ab", "abx", "yz"]).sample
    assert np.diff(Grams.mine(sample).count(sample).starts).all()


def test_rows_act_like_their_dense_form():
    rng = np.random.default_rng(0)
    sample = Packed(random_words(rng, 20, 8)).sample
    grams = Grams.mine(sample)
    rows = grams.count(sample)
    dense, vectors = rows.dense(grams.size), rng.random((3, grams.size))
    labels = rng.integers(-1, 3, rows.size).astype(np.int32)
    members = (labels == np.arange(3)[:, None]) * sample.weights
    assert np.allclose(rows.times(vectors.T), dense @ vectors.T)
    assert np.allclose(rows.along(labels, vectors), (dense * vectors[labels]).sum(axis=1))
    assert np.allclose(rows.totals(labels, sample.weights, vectors.shape), members @ dense)
    assert np.allclose(rows.unit().dense(grams.size) * np.hypot.reduce(dense, 1)[:, None], dense)
    assert np.array_equal(rows.take(np.array([3, 1, 3])).dense(grams.size), dense[[3, 1, 3]])
