"""HL7's times, respelt for the one reader of times."""

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import bytes_below, copy, trailing_zeros

_ZERO, _NINE, _PLUS, _MINUS = b"09+-"
_ISO = np.frombuffer(b"0000-00-00T00:00:00", np.uint8).copy()
_ISO_PAIRS = np.flatnonzero(_ISO == _ZERO)[::2].copy()  # where each two digits go
_OFFSET_BYTES = len("+0100")


def as_iso(times: Texts, sent: Texts, messages: Int64s) -> Texts:
    """20260302, 2026030214 and so on in ISO 8601. All else stays as it is.

    A time without an offset has that of the time when its one of the `messages` was `sent`.
    """
    out = np.empty(len(times.data) + len(_ISO) * times.size, np.uint8)
    starts = np.zeros(len(times.starts), np.int64)
    _respell(times, sent, messages, out, starts)
    return Texts(out[: starts[-1]], starts)


@lean_kernel
def _respell(times: Texts, sent: Texts, messages: Int64s, out: Bytes, starts: Int64s) -> None:
    data, to = times.data, 0
    for row in range(len(starts) - 1):
        at, stop = times.starts[row], times.starts[row + 1]
        others = bytes_below(data, at, _ZERO) | ~bytes_below(data, at, _NINE + 1)
        digits = min(trailing_zeros(others), stop - at)
        is_time = digits in (8, 10, 12, 14)
        if is_time:
            copy(out, to, _ISO, 0, len(_ISO))
            for pair in range(digits // 2):
                copy(out, to + _ISO_PAIRS[pair], data, at + 2 * pair, 2)
            at, to = at + digits, to + len(_ISO)
        if at < stop:
            copy(out, to, data, at, stop - at)
            to += stop - at
        first, end = sent.starts[messages[row]], sent.starts[messages[row] + 1]
        if is_time and not _has_offset(data, at, stop) and _has_offset(sent.data, first, end):
            copy(out, to, sent.data, end - _OFFSET_BYTES, _OFFSET_BYTES)
            to += _OFFSET_BYTES
        starts[row + 1] = to


@lean_kernel
def _has_offset(data: Bytes, first: int, stop: int) -> bool:
    return stop - first >= _OFFSET_BYTES and data[stop - _OFFSET_BYTES] in (_PLUS, _MINUS)
