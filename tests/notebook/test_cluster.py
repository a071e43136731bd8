"""`streamclust.cluster` gives what `replay` gives."""

import warnings
from collections import Counter
from datetime import timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamclust import cluster
from streamclust.demo.simulated import SCENARIOS, Feed
from tests.support import write_lines

KINDS = {
    "pandas": (lambda frame: frame.to_pandas(), pd.DataFrame),
    "indexed": (lambda frame: frame.to_pandas().set_index("timestamp"), pd.DataFrame),
    "polars": (lambda frame: frame, pl.DataFrame),
    "categories": (lambda frame: frame.cast({"event": pl.Categorical}), pl.DataFrame),
    "lazy": (lambda frame: frame.lazy().sort("event"), pl.DataFrame),
    "arrow": (lambda frame: frame.to_arrow(), pa.Table),
}


@pytest.fixture(scope="module")
def clicks():
    rows = Feed(SCENARIOS["shop"], rate=5, seed=0, start=1.7e9).until(1.7e9 + 1500)
    frame = pl.DataFrame(rows, ["user_id", "event", "timestamp"], orient="row")
    times = (pl.col("timestamp") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "Europe/Oslo"))
    return frame.with_columns(times)


@pytest.fixture
def replayed(cli, clicks, tmp_path):
    clicks.write_parquet(file := tmp_path / "clicks.parquet")
    outputs = "--out", tmp_path / "finals.parquet", "--save-model", tmp_path / "model"
    outcome = cli("replay", file, "--gap", "1m", "-k", 4, "--drop", "^home$", *outputs)
    assert outcome.code == 0, outcome.err
    return outcome.out


def rows_of(frame):
    table = pa.Table.from_pandas(frame) if isinstance(frame, pd.DataFrame) else pa.table(frame)
    return sorted(table.to_pylist(), key=lambda row: row["sequence"])


@pytest.mark.parametrize("kind", [*KINDS, "path"])
def test_any_frame_gives_the_finals_and_the_model_of_replay(clicks, replayed, tmp_path, kind):
    convert, returned = KINDS.get(kind, (lambda _: tmp_path / "clicks.parquet", pd.DataFrame))
    result = cluster(convert(clicks), gap=timedelta(minutes=1), k=4, drop="^home$")
    assert (type(result.assignments), type(result.clusters)) == (returned, returned)
    assert rows_of(result.assignments) == rows_of(pq.read_table(tmp_path / "finals.parquet"))
    result.save_model(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "model").read_bytes()
    assert result.skipped == {"dropped": (clicks["event"] == "home").sum()}
    assert replayed.splitlines()[-1].endswith("--item 'event', --time 'timestamp'.")
    assert repr(result).endswith("key='user_id', item='event', time='timestamp'.")


def test_a_model_file_brings_its_settings_and_sizes_are_of_this_run(clicks, replayed, tmp_path):
    some = clicks[:2000]
    result = cluster(some, gap="1m", model=tmp_path / "model", freeze=True)
    assert result.skipped == {"dropped": (some["event"] == "home").sum()}
    sizes = Counter(result.assignments["cluster"].drop_nulls())
    assert dict(result.clusters.select("cluster", "size").rows()) == sizes
    again = cluster(some, gap="1m", model=result.model, freeze=True)
    assert again.assignments.equals(result.assignments)


def test_examples_are_members_with_their_own_events(clicks):
    result = cluster(clicks, k=4, sample_size=200)
    for id_, size in result.clusters.select("cluster", "size").rows():
        members = result.assignments.filter(cluster=id_)
        assert len(result.examples(id_, n=10**6)) == size == len(members)
        for example in result.examples(id_, n=3):
            assert (example.sequence, example.key) in members.select("sequence", "key").rows()
            own = clicks.filter(user_id=example.key).sort("timestamp")["event"]
            assert example.steps == [(item,) for item in own]
    assert result.examples(0) == result.examples(0) != result.examples(0, seed=1)
    with pytest.raises(ValueError, match="no cluster 9"):
        result.examples(9)


def test_a_preset_reads_nested_columns_as_it_reads_json(tmp_path):
    calls = [
        {
            "type": "page" if n % 7 else "identify",
            "anonymousId": f"a{n % 20}",
            "properties": {"path": f"/products/{n}" if n % 2 else "/"},
            "context": {"userAgent": "Googlebot" if n % 20 == 0 else None},
            "timestamp": f"2026-03-02T09:{n // 60:02}:{n % 60:02}Z",
        }
        for n in range(200)
    ]
    expected = cluster(write_lines(tmp_path / "calls.jsonl", calls), preset="segment")
    assert expected.skipped["filtered"] > 30
    structs = pa.Table.from_pylist(calls)
    paths = pa.array([call["properties"] for call in calls], pa.map_(pa.string(), pa.string()))
    for frame in structs, structs.set_column(2, "properties", paths), pd.DataFrame(calls):
        result = cluster(frame, preset="segment")
        assert rows_of(result.assignments) == rows_of(expected.assignments)
        assert result.skipped == expected.skipped


def test_untidy_pandas_columns_are_read():
    frame = pd.DataFrame(
        {"key": [1, "1", None, 2], "item": list("abcd"), "ts": [1, 2, 3, 4], 0: [{}, 1, "x", []]}
    )
    result = cluster(frame)
    assert result.assignments[["key", "length"]].to_numpy().tolist() == [["1", 2], ["2", 1]]
    assert result.skipped == {"missing_key": 1}


def test_a_result_and_its_model_print_briefly_and_outcomes_lead(clicks, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as a Jupyter kernel does
    result = cluster(clicks, k=2, outcome="paid=has purchase")
    assert list(result.clusters.columns[3:5]) == ["share", "outcomes.paid.mean"]
    assert "paid: " in repr(result)
    assert "\x1b" not in repr(result)
    assert repr(result.model) == f"<Model 1, by bottleneck: {result.model.names}>"


def test_what_is_easy_to_miss_is_a_warning(clicks):
    with pytest.warns(UserWarning, match="no time column"):
        cluster(clicks[:50].drop("timestamp"))
    with pytest.warns(UserWarning, match="`eps` does not apply to bottleneck"):
        cluster(clicks[:50], eps=0.1)
    with pytest.warns(UserWarning, match="MOST RECORDS WERE SKIPPED: 2 of 3 as missing_key"):
        cluster(pa.table({"key": ["a", None, None], "item": list("abc"), "ts": [1, 2, 3]}))
    with warnings.catch_warnings(action="error"):
        cluster(clicks[:50], time=None)


@pytest.mark.parametrize(
    ("source", "settings", "cause"),
    [
        (None, {}, "name the files"),
        ("absent.csv", {}, "absent.csv"),
        ([["a", "b"]], {}, "use an estimator"),
        (pd.Series(["a"]), {}, "not Series"),
        (pd.DataFrame({"a": [1], "b": [2]}), {}, "the frame has no column 'key'"),
        (pd.DataFrame({"key": [], "item": []}), {}, "no usable record"),
        ("absent.csv", {"gaps": 3}, "unknown setting `gaps`; did you mean gap"),
        ("absent.csv", {"gap": "soon"}, "expected a duration"),
        ("absent.csv", {"freeze": True}, "`freeze` needs `model`"),
        ("absent.csv", {"out": "absent.csv"}, "also an input"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(source, settings, cause):
    with pytest.raises(ValueError, match=cause):
        cluster(source, **settings)
