"""Short patterns, and the sparse rows of their counts, against plain Python and dense arrays."""

from collections import Counter

import numpy as np
import pytest

from streamclust.columns.sequences import Sequences
from streamclust.patterns import grams as module
from streamclust.patterns.grams import Grams
from streamclust.patterns.protocol import Pattern
from tests.patterns.twin import Packed, random_words


def occurrences(row):
    runs = (row[at : at + n] for n in (1, 2, 3) for at in range(len(row) - n + 1))
    pairs = ((a, b) for at, a in enumerate(row) for b in row[at + 1 : at + 1 + module.REACH])
    return Counter([Pattern(tuple(run), False) for run in runs] + [Pattern(p, True) for p in pairs])


def patterns_of(grams):
    return [grams.pattern(index) for index in range(grams.size)]


@pytest.mark.parametrize("seed", range(8))
def test_mining_and_counting_equal_their_twins(seed):
    rng = np.random.default_rng(seed)
    packed = Packed(random_words(rng, 15, [5, 70][seed % 2], "abcdefg"))
    rows = packed.batch.sequences.to_lists()
    supports = Counter(pattern for row in rows for pattern in occurrences(row))
    grams = Grams.from_arrays(Grams.mine(packed.sample).to_arrays())
    patterns = patterns_of(grams)
    assert len(set(patterns)) == len(patterns)
    assert {p for p in patterns if supports[p] >= module.MIN_SUPPORT} == {
        p for p in supports if supports[p] >= module.MIN_SUPPORT
    }

    rows += [rng.integers(-1, packed.sample.alphabet, n).tolist() for n in (0, 1, 2, 31, 32, 90)]
    expected = [[counts[pattern] for pattern in patterns] for counts in map(occurrences, rows)]
    assert grams.count(Sequences.of(rows)).dense(grams.size).tolist() == expected


def test_a_full_block_keeps_the_commonest():
    rng = np.random.default_rng(0)
    packed = Packed(rng.integers(150, size=(120, 40)).tolist())
    rows = packed.batch.sequences.to_lists()
    supports = Counter(pattern for row in rows for pattern in occurrences(row) if pattern.gaps)
    kept = [supports[pattern] for pattern in patterns_of(Grams.mine(packed.sample)) if pattern.gaps]
    assert sorted(kept) == sorted(supports.values())[-module.MAX_PER_BLOCK :]


def test_a_sequence_of_rare_items_still_has_a_pattern():
    sample = Packed(["ab", "abx", "yz"]).sample
    assert np.diff(Grams.mine(sample).count(sample.sequences).starts).all()


def test_rows_act_like_their_dense_form():
    rng = np.random.default_rng(0)
    sample = Packed(random_words(rng, 20, 8)).sample
    grams = Grams.mine(sample)
    rows = grams.count(sample.sequences)
    dense, vectors = rows.dense(grams.size), rng.random((3, grams.size))
    labels = rng.integers(-1, 3, rows.size).astype(np.int32)
    members = (labels == np.arange(3)[:, None]) * sample.weights
    assert np.allclose(rows.times(vectors.T), dense @ vectors.T)
    assert np.allclose(rows.along(labels, vectors), (dense * vectors[labels]).sum(axis=1))
    assert np.allclose(rows.totals(labels, sample.weights, vectors.shape), members @ dense)
    assert np.allclose(rows.unit().dense(grams.size) * np.hypot.reduce(dense, 1)[:, None], dense)
    assert np.array_equal(rows.take(np.array([3, 1, 3])).dense(grams.size), dense[[3, 1, 3]])
