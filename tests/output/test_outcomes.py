"""Outcomes and breakdowns against recounts, and what they must withhold."""

import itertools

import numpy as np
import orjson
import polars as pl
import pytest
from scipy import stats

import streamclust
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.texts import Texts
from streamclust.output.figures import Figures
from streamclust.output.figures.breakdowns import ALL, MOST_VALUES, periods
from streamclust.settings import Settings
from tests.support import write_lines


def replayed(cli, tmp_path, *words):
    out, clusters = tmp_path / "out.parquet", tmp_path / "clusters.json"
    outcome = cli("replay", *words, "--out", out, "--clusters-out", clusters, "--min-keys", 1)
    assert outcome.code == 0, outcome.err
    return pl.read_parquet(out), orjson.loads(clusters.read_bytes())


def check_outcome(name, expected, finals, shown):
    """`expected` has a key and a value for each sequence."""
    rows = finals.unnest("outcomes").join(expected.cast({"key": str}), on="key", how="left")
    np.testing.assert_allclose(rows[name].cast(float), rows["value"].cast(float))
    for card in [shown, *shown["clusters"]]:
        members = rows if card is shown else rows.filter(pl.col("cluster") == card["cluster"])
        figure, values = card["outcomes"][name], members["value"].drop_nulls().cast(float)
        assert (figure["sequences"], figure["mean"]) == pytest.approx((len(values), values.mean()))
        if shown["outcomes"][name]["kind"] == "rate":
            interval = stats.binomtest(int(values.sum()), len(values)).proportion_ci(
                method="wilson"
            )
            assert (figure["low"], figure["high"]) == pytest.approx(interval)
        elif values.std():
            _, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
            assert figure["high"] == pytest.approx(high)


def check_breakdown(field, expected, finals, shown):
    rows = finals.join(expected.cast(str), on="key")
    counts = rows.group_by("cluster", "value").len().drop_nulls("cluster")
    totals = dict(rows.group_by("value").len().rows())
    entries = [(card, entry) for card in shown["clusters"] for entry in card["by"][field]]
    assert {(c["cluster"], e["value"], e["sequences"]) for c, e in entries} == set(counts.rows())
    for card, entry in entries:
        assert entry["mix"] == pytest.approx(entry["sequences"] / card["size"], abs=1e-6)
        assert entry["share"] == pytest.approx(
            entry["sequences"] / totals[entry["value"]], abs=1e-6
        )


def test_sepsis(cli, tmp_path, data):
    path = data / "clinical/sepsis_pm4py.csv.gz"
    words = path, "--preset", "xes", "--drop", "Admission IC", "-k", 5
    plain, _ = replayed(cli, tmp_path, *words)
    finals, shown = replayed(
        *(cli, tmp_path, *words, "--by", "week", "--outcome", "icu=has Admission IC"),
        *("--outcome", "wait=from ER Sepsis Triage to IV Antibiotics"),
        *("--outcome", "lactate=where LacticAcid>2"),
    )
    assert finals.drop("outcomes").equals(plain)
    cases = pl.read_csv(path, infer_schema=False).group_by(key="case:concept:name")
    item, time = pl.col("concept:name"), pl.col("time:timestamp").str.to_datetime(time_zone="UTC")
    triage = time.filter(item == "ER Sepsis Triage").min()
    wait = time.filter((item == "IV Antibiotics") & (time >= triage)).min() - triage
    for name, value in {
        "icu": (item == "Admission IC").any(),
        "wait": wait.dt.total_seconds(),
        "lactate": (pl.col("LacticAcid").cast(float) > 2).any(),
    }.items():
        check_outcome(name, cases.agg(value=value), finals, shown)
    check_breakdown("week", cases.agg(value=time.min().dt.strftime("%G-W%V")), finals, shown)


def test_mimic(cli, tmp_path, data):
    path = data / "clinical/mimic-iv-demo/admissions.csv.gz"
    finals, shown = replayed(
        *(cli, tmp_path, path, "--key", "subject_id", "--item", "admission_type"),
        *("--time", "admittime", "--outcome", "died=where hospital_expire_flag=1"),
    )
    died = pl.read_csv(path).group_by(key="subject_id").agg(value=pl.max("hospital_expire_flag"))
    check_outcome("died", died, finals, shown)
    assert shown["outcomes"]["died"]["total"] == 15


def test_the_e_shop(cli, tmp_path, data):
    path = data / "clickstream/eshop_clothing_2008.csv.gz"
    finals, shown = replayed(
        *(cli, tmp_path, path, "--key", "session ID", "--item", "page 1 (main category)"),
        *("--time", "none", "--outcome", "price=sum price", "--by", "country", "--by", "{month}"),
    )
    sessions = pl.read_csv(path, separator=";").group_by(key="session ID")
    check_outcome("price", sessions.agg(value=pl.sum("price")), finals, shown)
    check_breakdown("country", sessions.agg(value=pl.first("country")), finals, shown)
    check_breakdown("{month}", sessions.agg(value=pl.first("month")), finals, shown)


@pytest.fixture
def shop(tmp_path):
    rows = (
        {"key": n, "item": item, "ts": 1.7e9 + 60 * at, "price": n * (item == "pay"), "shop": "=a"}
        for n in range(40)
        for at, item in enumerate(["add to cart", "pay"] if n % 2 else ["help", "faq", "help"])
    )
    return write_lines(tmp_path / "shop.jsonl", rows)


def test_every_output_has_them(cli, shop, tmp_path):
    outcomes = ['paid=from "add to cart" to pay', "back=from help to help", "spent=sum price"]
    out, clusters = tmp_path / "out.csv", tmp_path / "clusters.csv"
    result = streamclust.cluster(
        pl.read_ndjson(shop), k=2, outcome=outcomes, by="shop", out=str(out), clusters_out=clusters
    )
    assert result.assignments["outcomes"][1] == {"paid": 60, "back": None, "spent": 1}
    assert pl.read_csv(out).row(0)[-3:] == (None, 120, 0)
    for frame in result.clusters, pl.read_csv(clusters):
        assert sorted(frame["outcomes.spent.mean"]) == [0, 20]
    assert pl.read_csv(clusters)["by.shop.=a"].to_list() == [20, 20]
    assert "spent: 20 (14.5 to 25.5)" in repr(result)
    assert "by shop: =a (100%)" in repr(result)


def test_conditions_keep_and_drop_whole_sequences(shop):
    tests = {"keep_sequence_if": "has pay", "drop_sequence_if": "price>=21"}
    result = streamclust.cluster(pl.read_ndjson(shop), drop="pay", **tests)
    assert result.assignments["key"].to_list() == [str(n) for n in range(1, 21, 2)]
    assert result.skipped == {"dropped": 20, "filtered_sequence": 70}


def test_a_dropped_record_is_accounted_for_once(shop):
    settings = {"drop": "pay", "outcome": "paid=has pay", "until": "2023-11-14T22:14"}
    result = streamclust.cluster(pl.read_ndjson(shop), **settings)
    assert result.skipped == {"dropped": 20, "out_of_range": 40}
    assert result.assignments["outcomes"].struct["paid"].sum() == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--outcome", "has pay"], "is not a name, then ="),
        (["--outcome", "a=count pay"], "expected has ITEM"),
        (["--outcome", "a=from add to cart to pay"], "put an item such as"),
        (["--outcome", "a=has x", "--outcome", "a=has y"], "two outcomes named 'a'"),
        (["--outcome", "a=where price>high"], "expected a number"),
        (["--outcome", "a=sum cost"], "cost"),
        (["--by", "ward"], "ward"),
        (["--by", "month", "--time", "none"], "give '{month}'"),
        (["--outcome", "a=from x to y", "--time", "none"], "needs times"),
        (["--keep-sequence-if", "has nothing"], "--keep-sequence-if"),
        (["--clusters-out", "clusters.xlsx"], "name it .json or .csv"),
    ],
)
def test_mistakes_are_named(cli, shop, words, message):
    outcome = cli("replay", shop, *words)
    assert outcome.code
    assert message in outcome.err


def test_an_item_that_never_comes_is_pointed_out(cli, shop):
    assert "No sequence has the outcome a" in cli("replay", shop, "--outcome", "a=has Pay").out


def counted(clusters, persons, died, wards, parts=1):
    settings = Settings(outcome="died=has x", by="ward")
    batch = SequenceBatch.of([["x"]] * len(clusters))
    batch.facts["owner"] = persons
    batch = batch._replace(details={"rate.died": died * 1.0, "by.ward": Texts.of(map(str, wards))})
    total = Figures(settings)
    for rows in np.array_split(np.arange(batch.size), parts):
        (part := Figures(settings)).count(batch.take(rows), clusters[rows].astype(np.int32))
        total.merge(part)
    return total.shown(list(range(6)))


@pytest.mark.parametrize("seed", range(30))
def test_nothing_shown_or_left_over_is_of_too_few_persons(seed):
    rng = np.random.default_rng(seed)
    clusters = rng.choice(7, 400, p=rng.dirichlet([0.1 * (seed % 3) + 0.01] + [1] * 6)) - 1
    persons = clusters * 1000 + 1000 + rng.integers(rng.integers(3, 90, 7)[clusters])
    died = rng.random(400) < rng.choice([0, 0.03, 0.3, 0.5], 7)[clusters]
    wards = rng.choice(5, 400, p=rng.dirichlet(np.ones(5)))
    shown = counted(clusters, persons, died, wards)
    assert shown == counted(clusters, persons, died, wards, parts=7)

    def people(rows):
        return len(set(persons[rows]))

    public = [id_ for id_ in range(6) if shown[id_]["outcomes"]["died"]["mean"] is not None]
    rest = ~np.isin(clusters, public)
    for rows in [clusters == id_ for id_ in public] + [rest] * bool(public):
        assert not {people(rows & died), people(rows & ~died)} & {1, 2, 3, 4}
    if public and (rest & (clusters >= 0)).any():
        assert len(set(clusters[rest])) > 1
        assert (rest & died).any() or not died.any()

    told = np.zeros(400, bool)
    for id_, entry in [(n, entry) for n in range(6) for entry in shown[n]["by"]["ward"]]:
        if entry["value"] is not None:
            told |= (rows := (clusters == id_) & (wards == int(entry["value"])))
            assert (people(rows) >= 5, rows.sum()) == (True, entry["sequences"])
    totals = [int(e["value"]) for e in shown[ALL]["by"]["ward"] if e["value"] is not None]
    lines = itertools.chain((clusters == id_ for id_ in range(6)), (wards == w for w in totals))
    for line in lines:
        if (line & told).any() and (left := line & ~told).any():
            assert people(left) >= 5
            cells = set(zip(clusters[left], wards[left], strict=True))
            assert len(cells) > 1 or (clusters[left] < 0).all()


def test_one_more_cluster_is_withheld_and_no_others():
    clusters = np.repeat([0, 1, 2, 3], [20, 25, 30, 100])
    died = np.isin(np.arange(175), [0, 1, *range(45, 55), *range(80, 120)])
    shown = counted(clusters, np.arange(175), died, np.arange(175) % 2)
    means = [shown[id_]["outcomes"]["died"]["mean"] for id_ in range(4)]
    assert means == [None, 0, None, 0.4]
    assert [entry["sequences"] for entry in shown[0]["by"]["ward"]] == [10, 10]


@pytest.mark.parametrize("parts", [1, 3])
def test_a_field_of_ids_has_no_breakdown(parts):
    ids = np.arange(5 * MOST_VALUES + 5)
    assert counted(ids * 0, ids, ids * 0, ids // 5, parts)[0]["by"] == {"ward": []}


def test_days_are_those_of_the_time_zone():
    times = np.array(["2026-01-01T18:14", "2026-01-01T18:15"], "datetime64[us]").astype(np.int64)
    assert periods(times, "day", "Asia/Kathmandu").to_list() == ["2026-01-01", "2026-01-02"]
