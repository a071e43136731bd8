import numpy as np
import pandas as pd
import pytest

from streamclust.tabular.pcluster.cohorts import cohorts
from streamclust.tabular.pcluster.mining import PRUNINGS, interquartile_ranges, mine
from streamclust.tabular.pcluster.pruning import MAX_LINES, dimension_sets, prune
from tests.tabular import naive
from tests.tabular.samples import golden

each_case = pytest.mark.parametrize("case", golden("pcluster")["cases"], ids=lambda c: c["name"])


def listed(sets):
    bits = np.unpackbits(sets.members, axis=1, bitorder="little")
    living = zip(sets.pairs[sets.alive], bits[sets.alive], strict=True)
    return sorted([pair.tolist(), np.flatnonzero(members).tolist()] for pair, members in living)


@each_case
@pytest.mark.parametrize("pruning", PRUNINGS)
def test_golden_clusters(case, pruning):
    matrix, *parameters = case["input"].values()
    mined = mine(np.array(matrix), *parameters, pruning)
    found = [{"rows": list(rows), "columns": list(columns)} for rows, columns in mined.clusters]
    assert found == case["expected"]["clusters"]
    assert mined.comparisons == case["expected"]["comparisons"].get(pruning, 0)


@each_case
@pytest.mark.parametrize("pruning", ["plain", "checkbox"])
def test_golden_pruning(case, pruning):
    given, expected = case["input"], case["expected"]
    matrix, delta = np.array(given["matrix"], float), float(given["delta"])
    rows = dimension_sets(matrix, delta, given["min_cols"])
    columns = dimension_sets(matrix.T, delta, given["min_rows"])
    assert listed(rows) == expected["object_pair_mds"]
    assert listed(columns) == expected["column_pair_mds"]
    passes = [each[:2] for each in prune(rows, columns, pruning == "checkbox", 10**9)]
    assert listed(rows) == expected["pruned_object_pair_mds"]
    assert listed(columns) == expected["pruned_column_pair_mds"]
    if trace := expected.get(f"trace_{pruning}"):
        assert passes == [(step["full"], step["comparisons"]) for step in trace]


@pytest.mark.parametrize("seed", range(150))
def test_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(0, rng.integers(2, 9), rng.integers(2, [9, 7])).astype(float)
    delta, minima = int(rng.integers(0, 4)), rng.integers(2, 4, 2).tolist()
    if seed % 3 == 1:
        matrix[rng.random(matrix.shape) < 0.15] = np.nan
    if seed % 4 == 1:
        matrix += rng.random(matrix.shape)
    if seed % 4 == 2:
        matrix, delta = matrix / 10, delta / 10
    expected = naive.pclusters(matrix, delta, *minima)
    for pruning in PRUNINGS:
        mined = mine(matrix, delta, *minima, pruning)
        assert (mined.clusters, mined.limit) == (expected, None)


@pytest.mark.parametrize("seed", range(5))
def test_searching_either_side_finds_the_same(seed):
    matrix = np.random.default_rng(seed).integers(0, 12, (24, 24))
    found, turned = mine(matrix, 2, 4, 3), mine(matrix.T, 2, 3, 4, "checkbox")
    assert found.clusters == sorted(cluster[::-1] for cluster in turned.clusters) != []


def test_a_wide_cluster_costs_no_search_of_its_subsets():
    matrix = np.add.outer(np.arange(80), np.arange(60))
    assert mine(matrix, 0, max_steps=10**6)[:2] == ([(tuple(range(80)), tuple(range(60)))], None)


def test_limits_are_reported_and_leave_true_clusters():
    matrix = np.random.default_rng(0).integers(0, 9, (30, 6))
    whole = mine(matrix, 2).clusters
    assert mine(matrix, 2, max_clusters=len(whole)).limit is None
    capped = mine(matrix, 2, max_clusters=5)
    assert (capped.limit, len(capped.clusters)) == ("clusters", 5)
    for pruning in PRUNINGS:
        tired = mine(matrix, 2, pruning=pruning, max_steps=5000)
        assert tired.limit == "steps"
        assert set(capped.clusters + tired.clusters) < set(whole)


def test_pruning_refuses_too_many_rows():
    with pytest.raises(ValueError, match="up to 4,000 rows"):
        mine(np.zeros((MAX_LINES + 1, 3)), pruning="plain")


@pytest.mark.parametrize(("seed", "size"), [(0, 300), (1, 300), (2, 5000)])
def test_planted_cohorts_are_found_whatever_the_units(seed, size):
    rng, third = np.random.default_rng(seed), size // 3
    matrix = rng.normal(size=(size, 20))
    matrix[:third, 2:6] = rng.normal(size=(third, 1)) + rng.normal(0, 0.05, (third, 4))
    matrix[:, 11] = matrix[:, 10] + rng.normal(0, 0.05, size)
    matrix *= 10.0 ** rng.integers(-3, 4, 20)
    matrix[rng.random(matrix.shape) < 0.03] = np.nan
    found = cohorts(matrix)
    assert sorted(cohort.columns.tolist() for cohort in found) == [[2, 3, 4, 5], [10, 11]]
    scaled = matrix / interquartile_ranges(matrix)
    for columns, rows in found:
        assert len(rows) > third / 2
        assert naive.is_pcluster(scaled, rows, columns, 0.5)
        others = np.setdiff1d(np.arange(size), rows)[:200]
        assert not any(naive.is_pcluster(scaled, [*rows, row], columns, 0.5) for row in others)
    assert cohorts(rng.permuted(matrix, axis=0)) == []


@pytest.mark.parametrize(
    "matrix", [np.zeros((0, 0)), np.zeros((0, 4)), np.ones((50, 4)), np.full((50, 4), np.nan)]
)
@pytest.mark.parametrize("scaled", [True, False])
def test_no_cohorts_without_variation(matrix, scaled):
    assert cohorts(matrix, scaled=scaled) == []


def test_the_red_cell_measurements_are_a_cohort(data):
    events = pd.read_csv(data / "clinical/mimic-iv-demo/labevents.csv.gz")
    events = events.sort_values("charttime", kind="stable")
    latest = events.pivot_table("valuenum", "hadm_id", "itemid", aggfunc="last")
    found = [latest.columns[cohort.columns].tolist() for cohort in cohorts(latest.to_numpy())]
    assert [51221, 51222, 51279] in found
    rng = np.random.default_rng(0)
    assert sum(len(cohorts(rng.permuted(latest.to_numpy(), axis=0))) for _ in range(5)) <= 1
