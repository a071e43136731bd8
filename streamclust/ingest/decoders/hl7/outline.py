"""How a batch's segments make messages, orders and records."""

from typing import NamedTuple

import numpy as np

from streamclust.ingest.decoders.hl7.scanning import MSH
from streamclust.kernels import Bools, Int64s, lean_kernel

MESSAGE, ORDER, OBSERVATION, NO_KIND = range(4)
_PID, _ORC, _OBR, _OBX = map(int.from_bytes, (b"PID", b"ORC", b"OBR", b"OBX"))


class Outline(NamedTuple):
    """For each segment, the numbers of its message and order, and the record that it anchors."""

    messages: Int64s
    orders: Int64s
    kinds: Int64s

    @staticmethod
    def of(names: Int64s, is_result: Bools, is_adt: Bools) -> "Outline":
        """From the segments' names, and the type of each message."""
        outline = Outline(*np.empty((3, len(names)), np.int64))
        _trace(names, is_result, is_adt, outline)
        return outline


@lean_kernel
def _trace(names: Int64s, is_result: Bools, is_adt: Bools, outline: Outline) -> None:
    message, order, header, after_control = -1, 0, 0, False
    for row in range(len(names)):
        name, kind = names[row], NO_KIND
        if name == MSH:
            message, order, header, after_control = message + 1, order + 1, row, False
            kind = MESSAGE
        elif name == _OBX:
            kind = OBSERVATION
        elif name == _PID:
            order += 1
        elif name == _ORC or (name == _OBR and not after_control):  # an OBR may lack its ORC
            order, after_control = order + 1, name == _ORC
            kind = NO_KIND if is_result[message] else ORDER
        elif name == _OBR:
            after_control = False
        if MESSAGE < kind < NO_KIND and not is_adt[message]:
            outline.kinds[header] = NO_KIND
        outline.messages[row], outline.orders[row], outline.kinds[row] = message, order, kind


@lean_kernel
def find_sources(rows: Int64s, scopes: Int64s, anchors: Int64s, which: Int64s) -> None:
    """For each anchor, the latest of these segments up to it, or else the first after it, if that
    is in its scope; and otherwise their count. There is at least one."""
    latest, last = 0, len(rows) - 1
    for record in range(len(anchors)):
        anchor = anchors[record]
        while latest < last and rows[latest + 1] <= anchor:
            latest += 1
        near = latest if scopes[rows[latest]] == scopes[anchor] else min(latest + 1, last)
        which[record] = near if anchor >= 0 and scopes[rows[near]] == scopes[anchor] else len(rows)
