"""The miner and the matcher agree with the worked cases, and with trying every pattern."""

import gzip
import re

import numpy as np
import pytest

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.errors import StreamclustError
from streamclust.patterns.mining import commonest, frequent, min_count_of
from streamclust.patterns.subsequences import MOST_WAYS, Subsequences
from tests.patterns.twin import (
    Packed,
    all_frequent,
    as_sets,
    embeddings,
    golden,
    length_of,
    random_baskets,
    random_words,
)


def random_case(seed):
    rng = np.random.default_rng(seed)
    sequences = random_baskets(rng, 10) if seed % 2 else random_words(rng, 12, 7)
    return sequences, int(rng.integers(2, 5)), [None, 1, 2, 3][seed // 2 % 4]


def counts_of(found, packed):
    patterns = Subsequences.of(found, packed.sample.alphabet)
    assert [patterns.codes(index) for index in range(patterns.size)] == list(found)
    return patterns.count(packed.batch).dense(patterns.size).tolist()


@golden("patterns")
def test_worked_cases(given, expected):
    packed = Packed(given["sequences"])
    min_count = min_count_of(given["min_support"], packed.sample)
    found = frequent(packed.sample, min_count, given["max_length"])
    assert min_count == expected["min_count"]
    assert list(map(packed.sets, found)) == list(map(as_sets, expected["patterns"]))
    assert list(found.values()) == expected["support"]
    assert counts_of(found, packed) == expected["embeddings"]


@pytest.mark.parametrize("seed", range(40))
def test_mining_and_matching_equal_their_twins(seed):
    sequences, min_count, max_length = random_case(seed)
    packed, expected = Packed(sequences), all_frequent(sequences, min_count, max_length)
    found = frequent(packed.sample, min_count, max_length, threads=1 + seed % 3)
    assert [(packed.sets(codes), n) for codes, n in found.items()] == list(expected.items())
    assert counts_of(found, packed) == [[embeddings(p, s) for p in expected] for s in sequences]

    ranked = sorted(expected, key=lambda pattern: (-expected[pattern], length_of(pattern), pattern))
    for top in 1, 3, 20, 10_000:
        best = commonest(packed.sample, top, min_count, max_length)
        assert {packed.sets(codes): n for codes, n in best.items()} == {
            pattern: expected[pattern] for pattern in ranked[:top]
        }


def test_a_wide_alphabet_gives_the_same_depth_first_as_best_first():
    rng = np.random.default_rng(0)
    sample = Packed([[-1, *rng.integers(150, size=12)] for _ in range(200)]).sample
    found = frequent(sample, 3)
    assert max(map(len, found)) >= 3
    assert found == commonest(sample, 20_000, 3)


def test_a_share_is_not_rounded_up_by_float_error():
    sample = Packed(["a"] * 100).sample
    assert [min_count_of(s, sample) for s in (0.07, 0.071, 1e-9, 1, 12)] == [7, 8, 1, 100, 12]


def test_a_refusal_names_a_support_that_fits():
    sample = Packed(random_words(np.random.default_rng(0), 300, 40)).sample
    with pytest.raises(StreamclustError, match="more than 500 patterns") as refusal:
        frequent(sample, 2, max_patterns=500)
    share, size = re.search(r"support of (\S+) gives (\d+)", str(refusal.value)).groups()
    fitting = frequent(sample, min_count_of(float(share), sample), max_patterns=500)
    assert 250 < len(fitting) == int(size)


def test_the_limit_is_exact():
    sample = Packed(["abcde", "abcde"]).sample
    assert len(frequent(sample, 2, max_patterns=31)) == 31
    with pytest.raises(StreamclustError, match="sequences: ask for the top patterns"):
        frequent(sample, 2, max_patterns=30)


def test_counts_stay_finite_and_unknown_items_match_nothing():
    patterns = Subsequences.of([(0,) * length for length in range(1, 400)], alphabet=1)
    counts = patterns.count(
        SequenceBatch.of_items(Sequences.of([[0] * 15_000, [-1], [0, -1, 0]]), None)
    ).dense(patterns.size)
    assert counts[0].max() == MOST_WAYS
    assert counts[1:, :3].tolist() == [[0, 0, 0], [2, 1, 0]]


@pytest.mark.parametrize(
    ("file", "preamble", "sizes"),
    [("fifa.txt.gz", 0, {0.15: 5110, 0.1: 40_642}), ("msnbc990928.seq.gz", 7, {0.005: 844})],
)
def test_public_logs_have_the_known_numbers_of_patterns(data, file, preamble, sizes):
    with gzip.open(data / "clickstream" / file, "rt") as lines:
        sample = Packed([line.split() for line in lines][preamble:]).sample
    assert {s: len(frequent(sample, min_count_of(s, sample))) for s in sizes} == sizes
