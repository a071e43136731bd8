"""`replay` as a function of a Spark frame."""

from typing import Any

from pyspark.sql import DataFrame

from streamclust.backfill import offered
from streamclust.backfill.replay import prepared
from streamclust.notebook.arguments import settings_from
from streamclust.notebook.result import Result
from streamclust.spark.replay import SparkReplay


class SparkClustering(Result):
    """A result whose sequences stay on the executors."""

    def __init__(self, replay: SparkReplay) -> None:
        super().__init__(replay, "pandas")
        self.assignments = replay.assignments  # a row for each sequence, labelled when it is used
        self._spark_replay = replay

    def unpersist(self) -> None:
        """Free the executors' disks. A later use of `assignments` reads the input again."""
        self._spark_replay.unpersist()


def cluster(frame: DataFrame, **settings: Any) -> SparkClustering:
    """As `streamclust.cluster`, with the same answers, where `assignments` is a Spark frame."""
    if not isinstance(frame, DataFrame):
        raise ValueError(f"expected a Spark frame, not {type(frame).__name__}")
    with settings_from(settings, offered.NAMES - offered.NOT_ON_SPARK) as given:
        replay = SparkReplay(frame, *prepared(given, []))
        try:
            replay.run()
        except BaseException:
            replay.unpersist()
            raise
    return SparkClustering(replay)
