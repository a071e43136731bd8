"""A backfill on two Spark executors, from Parquet to Parquet, beside Spark's own tools."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import HashingTF, NGram, Normalizer, SQLTransformer
from pyspark.sql import functions as f

import streamclust
from scripts.benchmarks._data import days_of, scratch
from scripts.benchmarks._measure import Row, race, seconds, verdict
from scripts.local_spark import descendants, two_executors

SAMPLE = 10_000
EVENTS_A_DAY = 4_698_794


def lake(days: int) -> Path:
    """The MSNBC events on so many days."""
    shutil.rmtree(folder := scratch("lake"), ignore_errors=True)
    folder.mkdir()
    days_of("msnbc", days).sink_parquet(folder / "events.parquet", row_group_size=1 << 18)
    return folder


def fresh(name: str) -> str:
    shutil.rmtree(folder := scratch(name), ignore_errors=True)
    return str(folder)


def ours(frame) -> None:
    streamclust.spark.cluster(frame, gap="30m", k=8, out=fresh("finals")).unpersist()


def peer(frame) -> None:
    """It too fits on a sample, and labels each different sequence once."""
    steps = f.array_sort(f.collect_list(f.struct("time", "item")))
    sequences = (
        frame.withColumn("time", f.timestamp_seconds("ts"))
        .groupBy("key", f.session_window("time", "30 minutes"))
        .agg(
            steps["item"].alias("items"),
            f.min("time").alias("start"),
            f.max("time").alias("end"),
            f.count("*").alias("length"),
        )
        .drop("session_window")
        .persist()
    )
    sample = sequences.sample(min(1.0, SAMPLE / sequences.count()), seed=0).select("items")
    sample = sample.coalesce(1).persist()
    model = Pipeline(
        stages=[
            NGram(n=2, inputCol="items", outputCol="pairs"),
            SQLTransformer(statement="select items, concat(items, pairs) as grams from __THIS__"),
            HashingTF(inputCol="grams", outputCol="counts", numFeatures=1 << 12),
            Normalizer(inputCol="counts", outputCol="features"),
            KMeans(k=8, seed=0, predictionCol="cluster"),
        ]
    ).fit(sample)
    clusters = model.transform(sequences.select("items").distinct()).select("items", "cluster")
    sequences.join(clusters, "items").drop("items").write.parquet(fresh("finals"))
    frame.sparkSession.catalog.clearCache()


def seconds_and_peaks(frame) -> tuple[float, dict[str, float]]:
    """The most megabytes that a process of each kind held, looked at twice a second."""
    peaks, done = dict.fromkeys(["driver", "its JVM", "worker"], 0.0), threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            kinds = {os.getpid(): "driver"}
            for pid, line in descendants(os.getpid()).items():
                if "pyspark.daemon" in line or "SparkSubmit" in line:
                    kinds[pid] = "its JVM" if "SparkSubmit" in line else "worker"
            for pid, kind in kinds.items():
                peaks[kind] = max(peaks[kind], resident(pid))

    (watcher := threading.Thread(target=watch)).start()
    try:
        return seconds(lambda: ours(frame)), peaks
    finally:
        done.set()
        watcher.join()


def resident(pid: int) -> float:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except OSError:  # it has ended
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def race_row(spark) -> Row:
    frame = spark.read.parquet(str(lake(2)))
    work = "two days of MSNBC events, gap 30m, k = 8"
    return race(work, lambda: ours(frame), lambda: peer(frame), 3, repeats=2)


def growth_rows(spark) -> Iterator[Row]:
    runs = {days: seconds_and_peaks(spark.read.parquet(str(lake(days)))) for days in (2, 21)}
    (quick, low), (slow, high) = runs.values()
    work = " and ".join(f"{days * EVENTS_A_DAY / 1e6:.0f}M" for days in runs) + " events"
    linear = verdict("linear", slow < 12 * quick)
    yield Row(work, f"{quick:.0f} s, {slow:.0f} s", "", f"{slow / quick:.1f}x the time", linear)
    for kind in low:
        level = verdict("level", high[kind] < 1.25 * low[kind])
        yield Row(f"the same: {kind}", f"{low[kind]:.0f} MB, {high[kind]:.0f} MB", target=level)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, two_executors(folder) as spark:
        yield race_row(spark)
        yield from growth_rows(spark)
    fresh("lake"), fresh("finals")
