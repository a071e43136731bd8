"""From the attributes and values of events to those of their sequences."""

from collections import defaultdict
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamclust.columns.ragged import row_numbers
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s
from streamclust.sequencing.extras import Extras


def notes_of(sequences: Sequences, extras: Extras, names: Texts) -> Texts:
    """The first non-empty value of each attribute, and the latest value of each item."""
    rows = row_numbers(sequences.starts)
    notes: list[dict[str, dict[str, Any]]] = [defaultdict(dict) for _ in range(sequences.size)]
    if len(texts := extras.attributes):
        events = _once_each(
            rows, texts, np.flatnonzero(names.starts[texts + 1] > names.starts[texts])
        )
        for row, text in zip(
            rows[events].tolist(), names.take(texts[events]).to_bytes(), strict=True
        ):
            notes[row]["attributes"] = orjson.loads(text) | notes[row]["attributes"]
    if len(extras.values):
        events = _once_each(rows, sequences.items, np.flatnonzero(np.isfinite(extras.values))[::-1])
        items = names.take(sequences.items[events]).to_list()
        values = extras.values[events].tolist()
        for row, item, value in zip(rows[events].tolist(), items, values, strict=True):
            notes[row]["values"][item] = value
    return Texts.of(orjson.dumps(note).decode() if note else "" for note in notes)


def _once_each(rows: Int64s, numbers: NDArray[Any], events: Int64s) -> Int64s:
    """Of these events, the first with each number in each row, in their order."""
    _, firsts = np.unique((rows[events] << 32) | numbers[events], return_index=True)
    return events[np.sort(firsts)]
