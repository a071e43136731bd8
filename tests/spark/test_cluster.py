"""On two real executors, Spark gives what `replay` gives."""

import os
import random
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions

import streamclust.spark
from scripts.harness import ROOT, STREAMCLUST
from scripts.local_spark import QUICK_START, descendants, environment, two_executors
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.storage.model_format import dump_model
from tests.backfill.reports import findings
from tests.corrections import test_keyless
from tests.support import leave_out

pytestmark = [pytest.mark.filterwarnings("ignore:PySpark does not yet"), pytest.mark.timeout(900)]

SETTINGS = {
    "nasa": {"key": "host", "item": "url", "gap": "30m", "drop": "*.gif", "sample_size": 1000},
    "sepsis": {
        "k": 4,
        "min_length": 4,
        "key_secret": "pepper",
        "outcome": "icu=has Admission IC",
        "why": True,
    },
    "segment": {"preset": "segment", "gap": "1m", "since": "2023-11-14T22:15", "end_item": "/cart"},
}
SETTINGS["segment"] |= {"event_version": "version", "retract_if": "version=3"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A classic session, which also serves Spark Connect."""
    if not shutil.which("java"):
        leave_out("Spark needs Java, which is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        connect = {
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": free.getsockname()[1],
        }
    with two_executors(tmp_path_factory.mktemp("spark"), QUICK_START | connect) as session:
        yield session


def segment_calls():
    """With repeats, robots, links, shared devices, corrections, and calls with no device."""
    rows = Feed(SCENARIOS["shop"], rate=5, seed=0, start=1.7e9).until(1.7e9 + 1500)
    calls = [
        {
            "type": "alias" if n % 401 == 0 else "page" if n % 29 else "identify",
            "messageId": f"m{n}",
            "anonymousId": key if n % 7 else None,
            "userId": f"user-{key[-3:]}{'b' * (n % 97 == 0)}" if n % 3 else None,
            "previousId": f"user-{n % 1000:03}",
            "properties": {"path": f"/{item}"},
            "context": {"userAgent": "Googlebot" if key.endswith("77") else "Firefox"},
            "timestamp": round(time * 1e6),
            "version": 1,
        }
        for n, (key, item, time) in enumerate(rows)
    ]
    moved = [e | {"version": 2, "timestamp": e["timestamp"] + 70_000_000} for e in calls[::23]]
    frame = pl.DataFrame(moved + calls + calls[::50] + [e | {"version": 3} for e in calls[::37]])
    return frame.cast({"timestamp": pl.Datetime("us", "UTC")})


@pytest.fixture(scope="module")
def lake(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    nasa = data / "clickstream/nasa_19950801.tsv.gz"
    tables = {
        "nasa": pl.read_csv(nasa, separator="\t", quote_char=None, truncate_ragged_lines=True),
        "sepsis": pl.read_csv(data / "clinical/sepsis_pm4py.csv.gz", infer_schema=False),
        "segment": segment_calls(),
    }
    for name, table in tables.items():
        table.write_parquet(folder / name)
    return folder


@pytest.fixture(scope="module")
def replayed(lake):
    return {name: streamclust.cluster(lake / name, **SETTINGS[name]) for name in SETTINGS}


def rows_of(table):
    return sorted(table.to_pylist(), key=lambda row: row["sequence"])


def assert_same(result, expected):
    assert rows_of(result.assignments.toArrow()) == rows_of(pa.table(expected.assignments))
    assert dump_model(result.model) == dump_model(expected.model)
    assert result.skipped == expected.skipped
    assert result.clusters["size"].tolist() == expected.clusters["size"].tolist()
    assert findings(result._replay.page()) == findings(expected._replay.page())


def executors():
    return [pid for pid, line in descendants(os.getpid()).items() if "ExecutorBackend" in line]


@pytest.mark.parametrize(("name", "partitions"), [("nasa", 1), ("sepsis", 7), ("segment", 64)])
def test_any_partitions_give_the_finals_model_and_report_of_replay(
    spark, lake, replayed, name, partitions
):
    frame = spark.read.parquet(str(lake / name)).repartition(partitions)
    assert_same(streamclust.spark.cluster(frame, **SETTINGS[name]), replayed[name])
    assert replayed[name].skipped["link"] if name == "segment" else replayed[name].skipped
    assert replayed["segment"].skipped["superseded"] > 100
    assert len(executors()) == 2


def test_a_delete_with_only_its_id_finds_its_row_in_another_partition(spark, tmp_path):
    feed, table = test_keyless.changes(random.Random(0), 300, whole=False)
    pl.from_dicts(feed, infer_schema_length=None).write_parquet(path := tmp_path / "changes")
    settings = test_keyless.FIELDS | {"gap": "1d", "k": 2}
    result = streamclust.spark.cluster(spark.read.parquet(str(path)).repartition(3), **settings)
    assert_same(result, streamclust.cluster(path, **settings))
    assert sum(result.assignments.toArrow()["length"].to_pylist()) == len(table)


def test_a_frozen_model_reads_each_record_once(spark, lake, replayed, tmp_path):
    def counted(batches):
        for batch in batches:
            with (tmp_path / "read").open("a") as file:
                file.write("." * len(batch))
            yield batch

    frame = spark.read.parquet(str(lake / "segment"))
    frozen = SETTINGS["segment"] | {"model": replayed["segment"].model, "freeze": True}
    result = streamclust.spark.cluster(frame.mapInArrow(counted, frame.schema), **frozen)
    assert_same(result, streamclust.cluster(lake / "segment", **frozen))
    assert len((tmp_path / "read").read_text()) == frame.count()


def test_problems_are_named_without_a_traceback_of_sparks(spark, tmp_path):
    events = spark.sql("select 'a' as key, 'b' as item, '02/03/2026 09:00' as ts")
    for frame, settings, cause in [
        (events, {}, "need `date_order`"),
        (events, {"time": None}, "rows have no order"),
        (events, {"key": "user"}, "no column 'user'"),
        (events, {"out": tmp_path}, "is there already"),
        (events.withColumn("key", functions.lit("")), {"date_order": "dmy"}, "1 missing_key"),
    ]:
        with pytest.raises(ValueError, match=cause):
            streamclust.spark.cluster(frame, **settings)


@pytest.mark.parametrize("way", ["connect", "submit"])
def test_the_command_writes_what_replay_writes(spark, lake, cli, tmp_path, way):
    def words(name):
        outputs = "--save-model", tmp_path / f"{name}.model", "--report", tmp_path / f"{name}.html"
        cut = "--preset", "segment", "--gap", "1m", "--handover", "2023-11-14T22:30"
        return lake / "segment", *cut, "--out", tmp_path / f"{name}.parquet", *outputs

    if way == "connect":
        port = spark.sparkContext.getConf().get("spark.connect.grpc.binding.port")
        variables, command = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}, [*STREAMCLUST, "spark"]
    else:
        variables = environment(tmp_path)
        options = [f"--conf={name}={value}" for name, value in QUICK_START.items()]
        command = [f"{variables['SPARK_HOME']}/bin/spark-submit", "--master=local[2]", *options]
        command.append(ROOT / "deploy/spark_replay.py")
    command, variables = [*command, *words("spark")], variables | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, stdout=subprocess.PIPE)
    printed = done.stdout.decode()
    assert done.returncode == 0, printed

    assert cli("replay", *words("local")).out.partition("Skipped")[0] in printed
    ours, theirs = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("spark", "local"))
    assert rows_of(ours.cast(theirs.schema)) == rows_of(theirs)
    for suffix, contents in ("model", bytes), ("html", findings):
        ours, theirs = (tmp_path / f"{name}.{suffix}" for name in ("spark", "local"))
        assert contents(ours.read_bytes()) == contents(theirs.read_bytes())


def test_killed_executors_change_nothing(spark, lake, replayed, tmp_path):
    """One dies when some partitions have been read, and all once the sequences wait on them."""
    victims = executors()

    def fatal(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().partitionId() == 5 and not (tmp_path / "killed").exists():
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
            executor = int(daemon.rpartition(")")[2].split()[1])
            assert executor in victims
            (tmp_path / "killed").touch()
            os.kill(executor, signal.SIGKILL)

    frame = spark.read.parquet(str(lake / "segment")).repartition(7)
    result = streamclust.spark.cluster(frame.mapInArrow(fatal, frame.schema), **SETTINGS["segment"])
    assert len(set(victims) - set(executors())) == 1
    for pid in executors():
        os.kill(pid, signal.SIGKILL)
    assert_same(result, replayed["segment"])
