"""Corrections that came after their final, as they are published."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamclust.columns.events import NEVER
from streamclust.columns.versions import COUNTS, KIND
from streamclust.output.lines import iso_times
from streamclust.sequencing.corrections.case import LateCorrections


def correction_messages(
    late: LateCorrections, sources: Iterable[tuple[str, int, int]]
) -> list[dict[str, Any]]:
    """Each has the topic, the partition and the offset of its record, where the rest of it is."""
    events = late.events
    assert events.versions
    replaces = (events.versions[KIND] & COUNTS > 0).tolist()
    times = iso_times(np.where(events.times == NEVER, 0, events.times)).to_list()
    columns = events.keys.to_list(), events.items.to_list(), times, late.sequences.tolist()
    return [
        {
            "sequence": f"{sequence:016x}" if sequence else None,
            "key": key or None,
            "action": "replace" if replaced else "remove",
            "item": item or None,
            "time": time if replaced else None,
        }
        | dict(zip(("topic", "partition", "offset"), source, strict=True))
        for key, item, time, sequence, replaced, source in zip(
            *columns, replaces, sources, strict=True
        )
    ]
