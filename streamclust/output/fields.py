"""The optional fields that follow an assignment's `name`, in every format.

A new one is a function in `_FIELDS`. It gives an Arrow array with a row for each assignment, or
None where the field does not apply. A dictionary array is the quickest for a few distinct texts.
Only `late` comes after them.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamclust.columns.details import OUTCOME_KINDS, PERSON, RATE, of_kinds
from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import Texts
from streamclust.ingest.arrow import numbers_from, strings_from
from streamclust.model.assignments import Assignments

_DECIMALS = 9  # so that 0.1 + 0.2 is written 0.3


def optional_fields(assignments: Assignments) -> dict[str, pa.Array]:
    columns = {name: field(assignments) for name, field in _FIELDS.items()}
    return {name: column for name, column in columns.items() if column is not None}


def _person(assignments: Assignments) -> pa.Array | None:
    if (persons := (assignments.traces.details or {}).get(PERSON)) is None:
        return None
    return strings_from(persons, present=np.diff(persons.starts) > 0).cast(pa.string())


def _outcomes(assignments: Assignments) -> pa.Array | None:
    """A rate is 1 or 0, so that its mean is the rate. An open sequence has no outcome yet."""
    details = assignments.traces.details
    if not (assignments.final and (outcomes := of_kinds(details, *OUTCOME_KINDS))):
        return None
    rates = of_kinds(details, RATE)
    columns = [
        numbers_from(
            (values > 0).astype(np.int64) if name in rates else values.round(_DECIMALS),
            present=~np.isnan(values),
        )
        for name, values in outcomes.items()
    ]
    return pa.StructArray.from_arrays(columns, list(outcomes))


def _why(assignments: Assignments) -> pa.Array | None:
    if assignments.why is None:
        return None
    lists, which = assignments.why
    words = strings_from(Texts.of(word for each in lists for word in each)).cast(pa.string())
    starts = starts_of(np.array(list(map(len, lists)), np.int64)).astype(np.int32)
    distinct = pa.ListArray.from_arrays(numbers_from(starts), words)
    return pa.DictionaryArray.from_arrays(numbers_from(which), distinct, safe=False)


_FIELDS: dict[str, Callable[[Assignments], pa.Array | None]] = {
    "person": _person,
    "outcomes": _outcomes,
    "why": _why,
}
