"""Assignments as Arrow columns, for CSV and Parquet. The fields are those of the JSON lines."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.columns.batch import OPEN, REASONS
from streamclust.columns.texts import Texts
from streamclust.ingest.arrow import array_of, numbers_from, strings_from
from streamclust.kernels import Bools
from streamclust.model.assignments import Assignments
from streamclust.output.fields import optional_fields
from streamclust.output.lines import iso_times, name_rows


def assignment_table(
    assignments: Assignments, timed: bool, times_as_text: bool, marks_late: bool = False
) -> pa.Table:
    """Where `times_as_text`, for a spreadsheet, a field with parts has a column for each."""
    traces, answers = assignments.traces, assignments.answers
    facts, size = traces.facts, traces.size

    def times(column: NDArray[Any]) -> pa.Array:
        kind = pa.string() if times_as_text else pa.timestamp("us", "UTC")
        if not timed:
            return pa.nulls(size, kind)
        return _strings(iso_times(column)) if times_as_text else numbers_from(column).view(kind)

    reasons = numbers_from(facts["reason"], present=facts["reason"] != OPEN)
    names, rows = Texts.of(assignments.names.values()), name_rows(assignments)
    columns = {
        "sequence": sequence_ids(facts["id"]),
        "key": _strings(traces.keys),
        "start": times(facts["start"]),
        "end": times(facts["end"]),
        "length": numbers_from(facts["length"].astype(np.int64)),
        "cluster": numbers_from(answers.clusters.astype(np.int64), present=answers.clusters >= 0),
        "score": numbers_from(np.floor(answers.scores * 1000 + 0.5) / 1000),
        "outlier": _flags(answers.outliers),
        "final": _flags(np.full(size, assignments.final)),
        "reason": _strings(Texts.of(REASONS)).take(reasons),
        "model": numbers_from(np.full(size, assignments.model, np.int64)),
        "name": _strings(names).take(numbers_from(rows, present=rows < names.size)),
    }
    for name, column in optional_fields(assignments).items():
        columns[name] = (
            column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        )
    if marks_late:
        columns["late"] = _flags(facts["late"])
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return table.flatten() if times_as_text else table


def sequence_ids(ids: NDArray[Any], present: Bools | None = None) -> pa.Array:
    """Each as sixteen hexadecimal digits."""
    digits = ids.astype(">u8").tobytes().hex().encode()
    return array_of(pa.binary(16), len(ids), present, digits).cast(pa.string())


def _flags(values: Bools) -> pa.Array:
    return array_of(pa.bool_(), len(values), None, np.packbits(values, bitorder="little"))


def _strings(texts: Texts) -> pa.Array:
    return strings_from(texts).cast(pa.string())
