"""Between Arrow's arrays and ours, which have the same layout.

Arrays and scalars are built from buffers: making them from Python objects has Arrow import pandas.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.kernels import Bools


def texts_from(array: pa.Array) -> Texts:
    """A null becomes an empty text."""
    if array.null_count or array.type != pa.large_string():  # even a needless cast takes 30 us
        array = array.cast(pa.large_binary())
    if array.null_count:
        array = array.fill_null(strings_from(Texts.of([""])).cast(array.type)[0])
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    if offsets.is_mutable and data.is_mutable and (starts[0], starts[-1]) == (0, data.size):
        return Texts(np.frombuffer(data, np.uint8), starts)
    # Copied, as numba would compile everything a second time for read-only arrays.
    return Texts(np.frombuffer(data, np.uint8)[starts[0] : starts[-1]].copy(), starts - starts[0])


def strings_from(texts: Texts, present: Bools | None = None) -> pa.Array:
    return array_of(pa.large_string(), texts.size, present, texts.starts, texts.data)


def numbers_from(values: NDArray[Any], present: Bools | None = None) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    return array_of(kind, len(values), present, np.ascontiguousarray(values))


def array_of(kind: pa.DataType, size: int, present: Bools | None, *data: Any) -> pa.Array:
    """Null where it is not `present`."""
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(kind, size, [valid, *map(pa.py_buffer, data)])


def as_strings(array: pa.Array) -> pa.Array:
    """Bytes that are not UTF-8, such as a binary UUID's, are spelt as escapes."""
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:
        texts = [each and each.decode(errors="backslashreplace") for each in array.to_pylist()]
        return pa.array(texts, pa.large_string())


def batch_of(columns: dict[str, Texts]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(strings_from, columns.values())), list(columns))


def bools_from(array: pa.Array) -> Bools:
    bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[array.offset :][: len(array)].view(np.bool_)


def to_arrow(events: Events) -> pa.RecordBatch:
    def array(column: Any) -> pa.Array:
        if isinstance(column, Texts):
            return strings_from(column).view(pa.large_binary())
        return numbers_from(column)

    columns = {name: array(each) for name, each in events.columns().items()}
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def from_arrow(batch: pa.RecordBatch) -> Events:
    def column(array: pa.Array) -> Any:
        is_number = pa.types.is_primitive(array.type)
        return np.from_dlpack(array).copy() if is_number else texts_from(array)

    return Events.from_columns({name: column(batch[name]) for name in batch.schema.names})
