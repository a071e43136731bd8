"""The input's rows again, each with its sequence and cluster."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.ingest.arrow import numbers_from
from streamclust.ingest.source import Source
from streamclust.model.assignments import Assignments
from streamclust.output.assignments import sequence_ids
from streamclust.output.tables import TableWriter, with_columns

_MARK = np.dtype([("used", "?"), ("sequence", ">u8"), ("cluster", "i4")])


@contextlib.contextmanager
def annotating(source: Source, writer: TableWriter) -> Iterator[Callable[[Assignments], None]]:
    """Takes note of finals, and writes the rows on leaving. A skipped one has neither field."""

    @functools.cache
    def marks() -> NDArray[Any]:  # no final comes before the source has been read and counted
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, _MARK, "w+", shape=source.ledger.read)

    def note(finals: Assignments) -> None:
        traces = finals.traces
        each = np.ones(traces.size, _MARK)
        each["sequence"], each["cluster"] = traces.facts["id"], finals.answers.clusters
        marks()[traces.positions] = np.repeat(each, traces.facts["length"])

    yield note
    done = 0
    for batch in source.rows():
        writer.write(_annotated(batch, np.array(marks()[done : done + batch.num_rows])))
        done += batch.num_rows


def _annotated(batch: pa.RecordBatch, marks: NDArray[Any]) -> pa.Table:
    used, clusters = marks["used"], marks["cluster"]
    added = {
        "sequence": sequence_ids(marks["sequence"], present=used),
        "cluster": numbers_from(clusters, present=used & (clusters >= 0)),
    }
    return with_columns(batch, added)
