"""Assignments as Arrow columns, for CSV and Parquet. The fields are those of the JSON lines."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.columns.batch import OPEN, REASONS
from streamclust.columns.texts import Texts
from streamclust.ingest.arrow import strings_from
from streamclust.kernels import Bools
from streamclust.model.assignments import Assignments
from streamclust.output.lines import iso_times


def assignment_table(
    assignments: Assignments, timed: bool, times_as_text: bool, marks_late: bool = False
) -> pa.Table:
    """A new field is one more entry at the end, here and in `json_lines`."""
    traces, answers = assignments.traces, assignments.answers
    facts, size = traces.facts, traces.size

    def times(column: NDArray[Any]) -> pa.Array:
        kind = pa.string() if times_as_text else pa.timestamp("us", "UTC")
        if not timed:
            return pa.nulls(size, kind)
        return _strings(iso_times(column)) if times_as_text else numbers(column).view(kind)

    reasons = numbers(facts["reason"], present=facts["reason"] != OPEN)
    columns = {
        "sequence": sequence_ids(facts["id"]),
        "key": _strings(traces.keys),
        "start": times(facts["start"]),
        "end": times(facts["end"]),
        "length": numbers(facts["length"].astype(np.int64)),
        "cluster": numbers(answers.clusters.astype(np.int64), present=answers.clusters >= 0),
        "score": numbers(np.floor(answers.scores * 1000 + 0.5) / 1000),
        "outlier": _flags(answers.outliers),
        "final": _flags(np.full(size, assignments.final)),
        "reason": _strings(Texts.of(REASONS)).take(reasons),
        "model": numbers(np.full(size, assignments.model, np.int64)),
    }
    if marks_late:
        columns["late"] = _flags(facts["late"])
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def sequence_ids(ids: NDArray[Any], present: Bools | None = None) -> pa.Array:
    """Each as sixteen hexadecimal digits."""
    digits = ids.astype(">u8").tobytes().hex().encode()
    return _array(pa.binary(16), len(ids), digits, present).cast(pa.string())


def numbers(values: NDArray[Any], present: Bools | None = None) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    return _array(kind, len(values), np.ascontiguousarray(values), present)


def _flags(values: Bools) -> pa.Array:
    return _array(pa.bool_(), len(values), np.packbits(values, bitorder="little"), None)


def _strings(texts: Texts) -> pa.Array:
    return strings_from(texts).cast(pa.string())


def _array(kind: pa.DataType, size: int, data: Any, present: Bools | None) -> pa.Array:
    """From buffers, as `pa.array` would import pandas where that is installed."""
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(kind, size, [valid, pa.py_buffer(data)])
