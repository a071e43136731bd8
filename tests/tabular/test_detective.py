import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from streamclust.settings.algorithms import ON_RECORDS
from streamclust.tabular.detectives.detective import Detective, seeds_of
from streamclust.tabular.detectives.merging import dissolve
from streamclust.tabular.detectives.model import RecordClusters, Scale
from streamclust.tabular.detectives.seeds import Space, by_first_member, k_means
from streamclust.tabular.detectives.typed import TypedTable
from tests.tabular import naive
from tests.tabular.samples import golden, golden_table, texts, visitor_table, visitors

CASES = golden("detective")["cases"]
each_method = pytest.mark.parametrize("method", ON_RECORDS)


def in_space(table):
    matrix = table.matrix()
    points = Scale.of(matrix, table.schema.numeric).points(matrix)
    return Space.plain(table.schema.category_counts), points


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_golden(case):
    given, expected = case["input"], case["expected"]
    table = golden_table(given["table"])
    detective = Detective(
        given["method"].replace("_", "-"),
        dict(zip(table.schema.names, given["weights"], strict=True)),
        min_cluster_size=given["min_cluster_size"],
        inner_k=given["inner_k"],
    )
    trees = detective.trees(table.schema, table.matrix())
    assert {
        str(tree.target): {
            "levels": tree.levels,
            "kept_levels": tree.nodes["depth"][tree.leaves].max() + 1,
            "leaves": naive.groups_of(tree.leaves),
        }
        | ({} if tree.edges is None else {"n_bins": len(tree.edges) - 1})
        for tree in trees
    } == expected["trees"]
    space, points = in_space(table)
    preliminary = Detective("ex-detective").groups(space, points, trees, table.size)
    assert naive.groups_of(preliminary) == expected["preliminary"]
    groups = detective.groups(space, points, trees, table.size)
    assert naive.groups_of(groups) == expected.get("after_merging", expected["preliminary"])
    assert detective.fit(table).labels.tolist() == expected["labels"]
    if "seeds" in expected:
        first_seeds = seeds_of(space, points, groups)
        settled = k_means(space, points, first_seeds, 0.005, 50)
        assert settled.passes == expected["n_iter"]
        assert settled.error == pytest.approx(expected["sse"], abs=1e-9)
        columns = dict(zip(table.schema.names, zip(*expected["seeds"], strict=True), strict=True))
        seeds = table.schema.encode(texts(**columns)).matrix()
        assert first_seeds == pytest.approx(seeds, abs=1e-9)


def test_both_printed_trees():
    table, printed = golden_table("toy"), CASES[0]["printed"]
    trees = Detective().trees(table.schema, table.matrix())
    for name, tree in ("qualification", trees[2]), ("occupation", trees[3]):
        assert naive.groups_of(tree.leaves) == printed[f"{name}_leaves"]
        assert tree.levels == printed[f"{name}_levels"]


@pytest.mark.parametrize("seed", range(16))
def test_trees_equal_their_twin(seed):
    table, _ = visitor_table(seed, 10 + 12 * seed, noise=0.4, missing=0.15 * (seed % 2))
    for tree in Detective("modex").trees(table.schema, table.matrix()):
        expected = naive.tree_leaves(table.matrix(), table.schema.numeric, tree.target)
        assert naive.groups_of(tree.leaves) == expected


@pytest.mark.parametrize("seed", range(16))
def test_dissolving_equals_its_twin(seed):
    table, _ = visitor_table(seed, 70, noise=0.6, missing=0.2 * (seed % 2))
    space, points = in_space(table)
    rng = np.random.default_rng(seed)
    labels = by_first_member(rng.integers(0, 40, 70))
    limits = int(rng.integers(1, 12)), int(rng.integers(1, 20))
    expected = naive.dissolve(points, space.numeric, naive.groups_of(labels), *limits)
    assert naive.groups_of(dissolve(space, points, labels, *limits)) == expected


def test_nearest_equals_its_twin_across_tiles():
    space, points = in_space(visitor_table(0, 6, missing=0.3)[0])
    seeds = in_space(visitor_table(1, 1100)[0])[1]
    gaps = np.array([[naive.distance(p, s, space.numeric) for s in seeds] for p in points])
    found = space.nearest(points, seeds)
    assert (found.labels == np.argmax(gaps <= gaps.min(axis=1)[:, None] + 1e-9, axis=1)).all()
    assert np.c_[found.distances, found.runners_up] == pytest.approx(np.sort(gaps)[:, :2])


@each_method
@pytest.mark.parametrize("k", [1, 3, 40])
def test_k_is_a_bound(method, k):
    table, kinds = visitor_table(0, missing=0.05)
    model, labels = Detective(method).fit(table, k)
    assert set(labels) == set(range(model.k))
    assert min(k, 4) <= model.k <= k
    assert k != 3 or adjusted_rand_score(kinds, labels) > 0.7


@each_method
def test_threads_change_nothing(method):
    table, _ = visitor_table(1, missing=0.1)
    one, many = (Detective(method, threads=n).fit(table) for n in (1, 4))
    assert (one.labels == many.labels).all()
    assert one.model.rules == many.model.rules


@each_method
def test_a_warm_start_is_kept_unless_it_is_clearly_worse(method):
    detective, (table, kinds) = Detective(method), visitor_table(3)
    first = detective.fit(visitor_table(2)[0], 6).model
    start = first.assign(table).labels
    start[:10] = -1
    assert adjusted_rand_score(start[10:], detective.fit(table, 6, start=start).labels[10:]) > 0.9
    assert detective.fit(table, 2, start=start).model.k == 2
    lumped = detective.fit(table, 3, start=np.zeros(table.size, np.int32))
    assert adjusted_rand_score(kinds, lumped.labels) > 0.7


def test_a_random_start_follows_the_seed():
    table, _ = visitor_table(0)
    a, b, c = (Detective("modex", random_start=True).fit(table, seed=s).labels for s in (1, 1, 2))
    assert a.tolist() == b.tolist() != c.tolist()


def test_rows_beyond_the_sample_go_to_the_nearest_seed():
    table, kinds = visitor_table(0, 2000)
    assert adjusted_rand_score(kinds, Detective(fit_rows=200).fit(table, 3).labels) > 0.8


def test_a_wide_table_is_fitted_on_fewer_rows_or_refused():
    def wide(columns):
        return TypedTable.of({str(at): np.zeros(2) for at in range(columns)})

    assert [Detective().row_limit(wide(n).schema) for n in (31, 200)] == [50_000, 1250]
    with pytest.raises(ValueError, match="501 usable columns"):
        Detective().fit(wide(501))


def test_distance_weights_choose_what_counts():
    table, _ = visitor_table(0, noise=0.5)
    only_device = Detective(distance_weights={"age": 0, "spend": 0, "country": 0})
    assert naive.groups_of(only_device.fit(table).labels) == naive.groups_of(table.columns[1])


@each_method
@pytest.mark.parametrize(
    "columns", [{"a": [1]}, {"a": "xxxxx", "b": [7] * 5}, {"a": ["x", "", "y"], "b": [1, "", ""]}]
)
def test_degenerate_tables(method, columns):
    labels = Detective(method).fit(TypedTable.of(texts(**columns))).labels
    assert labels.tolist() == [0 if cell else -1 for cell in columns["a"]]


def test_an_answer_depends_on_its_row_alone_and_survives_saving():
    model = Detective().fit(visitor_table(0, missing=0.1)[0], 5).model
    restored = RecordClusters.from_arrays(model.to_arrays())
    new = restored.schema.encode(texts(**visitors(1, 50, missing=0.3)[0]))
    alone = np.hstack([restored.assign(new.take([row])) for row in range(50)])
    assert (alone == np.array(model.assign(new))).all()
    assert ((alone[1] >= 0) & (alone[1] <= 1)).all()
    assert restored.rules == model.rules


def test_strange_rows_fit_badly_or_not_at_all():
    model = Detective().fit(visitor_table(0)[0], 3).model
    cells = texts(age=[24, 900, "old"], device=["phone", "phone", "tv"], spend="0  ", country="???")
    new = model.schema.encode(cells)
    labels, _, fits = model.assign(new)
    assert labels[2] == -1
    assert fits[0] > 0.9 > 0 > fits[1]
    assert 0 <= model.vectors(new).values.min() <= model.vectors(new).values.max() <= 1


def test_sums_of_vectors_move_the_seeds():
    table, _ = visitor_table(0, missing=0.1)
    model, labels = Detective().fit(table, 3)
    labels = np.where(labels == 2, -1, np.arange(table.size) % 2).astype(np.int32)
    sums = model.vectors(table).totals(labels, np.ones(table.size), (3, model.width))
    moved = model.recentred(sums, np.bincount(labels[labels >= 0], minlength=3))
    space, points = in_space(table)
    expected = [naive.seed(points, space.numeric, labels == cluster) for cluster in (0, 1)]
    assert moved.seeds == pytest.approx(np.array([*expected, model.seeds[2]]))


def test_rules_are_paths_of_the_trees():
    model, labels = Detective().fit(golden_table("toy"))
    best = model.rules[labels[0]][0]
    assert best.text == "if Age > 45 and Occupation = Academic then Qualification = PhD"
    assert (best.rows, best.support, best.precision) == (3, 1, 1)
    assert model.typical(labels[0])["Age"] == pytest.approx(60)


def test_a_missing_value_is_a_branch():
    table = TypedTable.of(texts(age=[""] * 6 + [*range(20, 32)], plan="a" * 6 + "b" * 6 + "c" * 6))
    rules = Detective("modex", inner_k=1).fit(table).model.rules
    assert [each[0].conditions for each in rules] == ["age is missing", "age <= 25", "age > 25"]
