"""What executors do, each a function from a partition's Arrow batches to others.

A row between them holds a pickled batch of thousands of events, so that Spark moves bytes and
handles no single event.
"""

import functools
import itertools
import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cramjam
import pyarrow as pa
from pyspark import TaskContext, cloudpickle

from streamclust.backfill.linking import Linker
from streamclust.backfill.pieces import dealt, in_runs, rejoined
from streamclust.backfill.steps import admitted, as_table, cut_piece, labelled, newest_of
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import NEVER, Events
from streamclust.engine.storage.model_format import load_model
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.model.assignments import Assignments
from streamclust.output.census import Census
from streamclust.output.page.report import Reporter
from streamclust.settings import Settings
from streamclust.spark.source import SparkSource
from streamclust.spark.totals import Totals

Batches = Iterable[pa.RecordBatch]

DEALT = "bucket int, position long, data binary"
CUT = "sequences binary, totals binary"  # a row has one or the other
TOTALS = "totals binary"

ASIDE, LINKS = -1, -2  # in place of a bucket: rows that links set aside, and what they have learnt

_BUCKETS = 256  # no more tasks than this can cut at once
_RUN_EVENTS = 1 << 19
_ITEMS_IN_A_ROW = 1 << 19


class _Notice(NamedTuple):
    """From each reading task to each bucket, which must know how the whole input ends."""

    newest: int
    totals: Totals | None  # the reading task's, which go by way of the first bucket


@dataclass(frozen=True)
class Tasks:
    """The steps of one backfill."""

    source: SparkSource
    settings: Settings
    pseudonyms: Pseudonyms  # its secret is read on the driver
    linker: Linker  # of the whole input, once that has been dealt
    model: bytes | None = None  # the one that labels, once it is known

    def shipped(self, step: "Callable[[Tasks, Batches], Batches]") -> Callable[[Batches], Any]:
        """One of the steps, as things stand now. Spark Connect would pickle it anew for each
        action, and take a source that has since been settled for another plan."""
        return functools.partial(_run, step, cloudpickle.dumps(self))  # type: ignore[no-untyped-call]

    def deal(self, batches: Batches) -> Batches:
        """Records become events, in buckets by key."""
        context = TaskContext.get()
        assert context
        partition, totals, newest = context.partitionId(), Totals(), NEVER
        events = self.source.events_of(partition, batches)
        events = admitted(events, self.settings, self.pseudonyms, totals.census.skipped)
        linker = Linker(self.settings)
        try:
            for run in in_runs(events, _RUN_EVENTS):
                newest, (settled, aside) = newest_of(run, newest), linker.divided(run)
                yield from _in_buckets([settled])
                yield from (_addressed({ASIDE: rows}, 0) for rows in aside)
        except StreamclustError as error:
            totals.problem = str(error)
        totals.account = self.source.account(partition)
        notices = dict.fromkeys(range(_BUCKETS), _Notice(newest, None))
        yield _addressed(notices | {0: _Notice(newest, totals)}, 0)
        if linker.is_needed:
            yield _addressed({LINKS: linker}, 0)

    def deal_by_person(self, batches: Batches) -> Batches:
        """Rows that links have set aside go in buckets by person."""
        rows = map(self.linker.by_person, _unpickled(batches, "data"))
        return _in_buckets(in_runs(rows, _RUN_EVENTS))

    def place(self, batches: Batches) -> Batches:
        """Their events then go in buckets by device."""
        try:
            yield from _in_buckets(map(self.linker.placed, rejoined(_by_bucket(batches))))
        except StreamclustError as error:
            yield _addressed({0: _Notice(NEVER, Totals(problem=str(error)))}, 0)

    def cut(self, batches: Batches) -> Batches:
        """Buckets become sequences. A model that is already known counts them at once."""
        settings, totals, newest = self.settings, Totals(), NEVER

        def events(values: Iterable[Events | _Notice]) -> Iterator[Events]:
            nonlocal newest
            for each in values:
                if isinstance(each, Events):
                    yield each
                    continue
                newest = max(newest, each.newest)
                if each.totals:
                    totals.merge(each.totals, settings)

        try:
            for piece in rejoined(map(events, _by_bucket(batches))):
                batch, survey = cut_piece(self.linker.finished(piece), settings, True, newest)
                totals.merge(Totals(survey=survey), settings)
                if self.model:
                    totals.merge(self._counted([batch]), settings)
                for _, block in batch._replace(positions=None).blocks(_ITEMS_IN_A_ROW):
                    yield _row(sequences=block, totals=None)
        except StreamclustError as error:
            totals.problem = str(error)
        yield _row(sequences=None, totals=totals)

    def count(self, batches: Batches) -> Batches:
        yield _row(totals=self._counted(_unpickled(batches, "sequences")))

    def label(self, batches: Batches) -> Batches:
        for finals in self.finals(_unpickled(batches, "sequences")):
            yield from as_table(finals, True, self.settings).to_batches()

    def add_up(self, batches: Batches) -> Batches:
        yield _row(totals=Totals.of(_unpickled(batches, "totals"), self.settings))

    def finals(self, sequences: Iterable[SequenceBatch]) -> Iterator[Assignments]:
        assert self.model
        model = load_model(self.model, "the model")
        for batch in sequences:
            yield from labelled(batch, model, self.settings)

    def _counted(self, sequences: Iterable[SequenceBatch]) -> Totals:
        reporter = Reporter(self.source, self.settings)
        totals = Totals(census=Census(self.settings), history=reporter.history)
        for finals in self.finals(sequences):
            totals.census.count(finals)
            reporter.count(finals, None)
            totals.schema = totals.schema or as_table(finals, True, self.settings).schema
        return totals


def _run(step: Callable[[Tasks, Batches], Batches], tasks: bytes, batches: Batches) -> Batches:
    return step(pickle.loads(tasks), batches)


def _pickled(values: Iterable[Any]) -> pa.Array:
    """Compressed, as Spark copies a cell many times on its way."""

    def cell(value: Any) -> bytes:
        return bytes(cramjam.zstd.compress(pickle.dumps(value, protocol=5), level=1))

    return pa.array([None if each is None else cell(each) for each in values], pa.binary())


def value_in(cell: Any) -> Any:
    return pickle.loads(cramjam.zstd.decompress(cell))


def _unpickled(batches: Batches, column: str) -> Iterator[Any]:
    cells = (cell for batch in batches for cell in batch[column] if cell.is_valid)
    return (value_in(cell.as_py()) for cell in cells)


def _by_bucket(batches: Batches) -> Iterator[Iterator[Any]]:
    """The values of each bucket in turn, from rows that are in the order of their buckets."""
    rows = (
        row
        for batch in batches
        for row in zip(batch["bucket"].to_pylist(), batch["data"], strict=True)
    )
    for _, bucket in itertools.groupby(rows, operator.itemgetter(0)):
        yield (value_in(cell.as_py()) for _, cell in bucket)


def _row(**columns: Any) -> pa.RecordBatch:
    return pa.record_batch({name: _pickled([value]) for name, value in columns.items()})


def _in_buckets(runs: Iterable[Events]) -> Batches:
    for run in runs:
        if run.size:
            yield _addressed(dealt(run, _BUCKETS, seed=0), int(run.positions[0]))


def _addressed(by_bucket: dict[int, Any], position: int) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "bucket": pa.array(by_bucket.keys(), pa.int32()),
            "position": pa.array([position] * len(by_bucket), pa.int64()),
            "data": _pickled(by_bucket.values()),
        }
    )
