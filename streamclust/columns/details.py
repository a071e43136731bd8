"""Details: optional columns that travel with events and sequences, and that no algorithm sees.

A detail is named KIND or KIND.NAME. The mapping gives events a column for it, and its kind says how
`sequencing/details.py` makes one value for a sequence. Everything between carries any detail.
"""

from typing import Any

import numpy as np

from streamclust.columns import generic
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts

Details = dict[str, Any]  # by name: `Texts`, or an array of any type but int32

PERSON = "person"
KEY_HASH = "key_hash"  # of a sequence whose owner may be a person
ROLE, MERGED_FROM = "role", "merged_from"  # of events alone: see `roles.py`
BY = "by"
RATE, AMOUNT, TIME = OUTCOME_KINDS = "rate", "amount", "time"
KEEP, DROP = "keep", "drop"  # tests of whole sequences
FROM, TO = 1, 2  # bits of an event's TIME column


def of_kinds(details: Details | None, *kinds: str) -> Details:
    """Those of these kinds, by their names without the kind."""
    parts = ((*name.partition("."), column) for name, column in (details or {}).items())
    return {name: column for kind, _, name, column in parts if kind in kinds}


def joined(parts: list[Details | None], sizes: list[int]) -> Details | None:
    """Rows from before a detail was asked for have none: an empty text, NaN, or else 0."""
    examples = {name: column for part in parts for name, column in (part or {}).items()}

    def filled(name: str, part: Details | None, size: int) -> Any:
        if part and name in part:
            return part[name]
        if isinstance(example := examples[name], Texts):
            return Texts.blank(size)
        return np.full(size, np.nan if example.dtype.kind == "f" else 0, example.dtype)

    pairs = list(zip(parts, sizes, strict=True))
    return {
        name: generic.join([filled(name, *pair) for pair in pairs]) for name in examples
    } or None


def save_columns(columns: dict[str, Any]) -> Stored:
    """Under numbers, as their names may have full stops."""
    saved = (each.save() if isinstance(each, Texts) else each for each in columns.values())
    return {"names": list(columns), "columns": {str(n): each for n, each in enumerate(saved)}}


def restore_columns(stored: Stored) -> dict[str, Any]:
    saved = {name: stored["columns"][str(n)] for n, name in enumerate(stored["names"])}
    return {n: Texts.restore(each) if isinstance(each, dict) else each for n, each in saved.items()}
