"""The input's rows again, each with its sequence and cluster."""

import tempfile
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamclust.engine.traces import Assignments
from streamclust.output.tables import TableWriter

_MARK = np.dtype([("used", "?"), ("sequence", ">u8"), ("cluster", "i4")])


class Annotations:
    def __init__(self, records: int) -> None:
        with tempfile.TemporaryFile() as file:
            self._marks = np.memmap(file, _MARK, "w+", shape=records)

    def note(self, finals: Assignments) -> None:
        traces = finals.traces
        marks = np.ones(traces.size, _MARK)
        marks["sequence"], marks["cluster"] = traces.facts["id"], finals.answers.clusters
        self._marks[traces.positions] = np.repeat(marks, traces.facts["length"])

    def write(self, rows: Iterable[pa.RecordBatch], writer: TableWriter) -> None:
        """A skipped record keeps its row, with neither sequence nor cluster."""
        done = 0
        for batch in rows:
            marks = np.array(self._marks[done : done + batch.num_rows])
            done += batch.num_rows
            ids = np.frombuffer(marks["sequence"].tobytes().hex().encode(), "S16")
            added = {
                "sequence": pa.array(ids, mask=~marks["used"]).cast(pa.string()),
                "cluster": pa.array(marks["cluster"], mask=~marks["used"] | (marks["cluster"] < 0)),
            }
            names = [f"input_{name}" if name in added else name for name in batch.schema.names]
            writer.write(pa.table([*batch.columns, *added.values()], [*names, *added]))
