"""The driver's part: it arranges the tasks, fits on their sample, and writes `replay`'s outputs."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from pyspark import StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from streamclust.backfill.linking import Linker
from streamclust.backfill.replay import Replay, Sink
from streamclust.backfill.steps import model_for, require_events, require_finals
from streamclust.engine.storage.model_format import dump_model
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kernels.cores import lending, usable_cores
from streamclust.model.model import Model
from streamclust.settings import Settings
from streamclust.spark.source import SparkSource
from streamclust.spark.tasks import ASIDE, CUT, DEALT, LINKS, TOTALS, Tasks, value_in
from streamclust.spark.totals import Totals

_FIT_CACHED_PARTITIONS = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning"


class SparkReplay(Replay):
    """One run over a frame, which is read once. Its sequences wait on the executors' disks."""

    assignments: DataFrame  # once it has run

    def __init__(self, frame: DataFrame, settings: Settings, model: Model | None) -> None:
        if frame.isStreaming:
            raise StreamclustError("the frame is a stream: cluster a live feed with `run`")
        source = SparkSource(frame, settings)
        super().__init__(source, settings, model, shown=True)
        self._frame = frame
        self._tasks = Tasks(source, settings, Pseudonyms(settings), Linker(settings))
        self._sequences: DataFrame | None = None

    def unpersist(self) -> None:
        if self._sequences is not None:
            self._sequences.unpersist()

    def _label(self, outputs: contextlib.ExitStack, *sinks: Sink) -> None:
        settings, tasks = self.settings, self._tasks
        if settings.out:
            _require_new(self._frame.sparkSession, settings.out)
        if self.model and settings.freeze:
            tasks = replace(tasks, model=dump_model(self.model))
        with self._dealt(tasks) as (events, linker):
            self._sequences = sequences = self._cut(events, replace(tasks, linker=linker))
            totals = _added_up(sequences, tasks)
        tasks.source.settle(totals.account)
        require_events(totals.account.ledger.events, totals.census.skipped)
        displays = totals.account.ledger.displays
        with lending(settings.threads or usable_cores()):
            self.model = model_for(totals.survey, self.model, settings, displays)
        if tasks.model is None:
            tasks = replace(tasks, model=dump_model(self.model))
            counts = sequences.select("sequences").mapInArrow(tasks.shipped(Tasks.count), TOTALS)
            totals.merge(_added_up(counts, tasks), settings)

        require_finals(totals.census.sizes.total())
        schema = from_arrow_schema(totals.schema)
        self.assignments = sequences.select("sequences").mapInArrow(
            tasks.shipped(Tasks.label), schema
        )
        if settings.out:
            self.assignments.write.parquet(settings.out)

        assert self._reporter
        assert totals.history
        self._reporter.history.merge(totals.history)
        self.census.merge(totals.census)
        self.census.skipped += totals.survey.skipped
        self._held = [totals.survey.sample]

    @contextlib.contextmanager
    def _dealt(self, tasks: Tasks) -> Iterator[tuple[DataFrame, Linker]]:
        """Events in buckets by key. With links, they wait on disk until all of those are known."""
        records, linker = self._frame.select(*tasks.source.columns()), Linker(self.settings)
        rows = records.mapInArrow(tasks.shipped(Tasks.deal), DEALT)
        if not linker.is_needed:
            yield rows, linker
            return
        rows = rows.persist(StorageLevel.DISK_ONLY)
        try:
            for row in rows.where(rows.bucket == LINKS).collect():
                linker.add(value_in(row.data))
            tasks, events = replace(tasks, linker=linker), rows.where(rows.bucket >= 0)
            aside = rows.where(rows.bucket == ASIDE)
            aside = aside.mapInArrow(tasks.shipped(Tasks.deal_by_person), DEALT)
            if linker.has_placing:
                aside = _gathered(aside).mapInArrow(tasks.shipped(Tasks.place), DEALT)
            yield events.union(aside) if linker.personal else events, linker
        finally:
            rows.unpersist()

    def _cut(self, events: DataFrame, tasks: Tasks) -> DataFrame:
        buckets = _gathered(events)
        # Without this, a frame that is kept gets 200 partitions however small it is.
        with _configured(self._frame.sparkSession, _FIT_CACHED_PARTITIONS, "true"):
            return buckets.mapInArrow(tasks.shipped(Tasks.cut), CUT).persist(StorageLevel.DISK_ONLY)


def _gathered(dealt: DataFrame) -> DataFrame:
    """Each bucket's rows together, in the order of the input."""
    return dealt.repartition("bucket").sortWithinPartitions("bucket", "position")


def _added_up(frame: DataFrame, tasks: Tasks) -> Totals:
    """By one task, so that the driver is sent one sample rather than every partition's."""
    parts = frame.select("totals").dropna().repartition(1)
    [row] = parts.mapInArrow(tasks.shipped(Tasks.add_up), TOTALS).collect()
    totals: Totals = value_in(row.totals)
    if totals.problem:
        raise StreamclustError(totals.problem)
    return totals


def _require_new(session: SparkSession, folder: str) -> None:
    """Spark would refuse too, but only once the work is done."""
    with contextlib.suppress(AnalysisException):
        session.read.format("binaryFile").load(folder).schema  # noqa: B018
        raise StreamclustError(f"cannot write {folder}: it is there already")


@contextlib.contextmanager
def _configured(session: SparkSession, name: str, value: str) -> Iterator[None]:
    before = session.conf.get(name)
    session.conf.set(name, value)
    try:
        yield
    finally:
        session.conf.set(name, str(before))
