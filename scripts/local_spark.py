"""A real Spark on this machine's loopback address, for the tests and the benchmarks."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession

ROOT = Path(__file__).parents[1]
TWO_EXECUTORS = "local-cluster[2,1,1024]"
OPTIONS = {
    "spark.log.level": "ERROR",
    "spark.sql.session.timeZone": "UTC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
# For short runs, the JVM's optimising compiler costs more than it gains.
QUICK_START = OPTIONS | dict.fromkeys(
    ["spark.driver.extraJavaOptions", "spark.executor.extraJavaOptions"],
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
)


def environment(folder):
    """With a home of its own, as executors keep their logs there."""
    (home := Path(folder, "spark")).mkdir()
    for name in "bin", "jars", "python":
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    return {
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
    }


@contextlib.contextmanager
def two_executors(folder, options=OPTIONS):
    """A session whose executors are processes of their own, with a core and 1 GB each."""
    builder = SparkSession.builder.master(TWO_EXECUTORS).config(map=options)
    builder = builder.config("spark.sql.warehouse.dir", str(folder))
    builder = builder.config("spark.scheduler.minRegisteredResourcesRatio", "1")
    builder = builder.config("spark.cores.max", "2")
    with mock.patch.dict(os.environ, environment(folder)):
        session = builder.getOrCreate()
    with session:
        yield session


def descendants(pid):
    """The processes that this one started, and theirs, with their command lines."""
    found = {}
    with contextlib.suppress(OSError):  # it may end while it is looked at
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                for child in map(int, children.read_text().split()):
                    found |= {child: Path(f"/proc/{child}/cmdline").read_text()}
                    found |= descendants(child)
    return found
