"""How long after the start of its sequence an item came, in bands that grow about fourfold."""

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.events import SECOND
from streamclust.kernels import Int64s

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
# Stored models hold indexes into these.
BOUNDS = {
    "4 s": 4,
    "15 s": 15,
    "1 min": _MINUTE,
    "4 min": 4 * _MINUTE,
    "15 min": 15 * _MINUTE,
    "1 h": _HOUR,
    "4 h": 4 * _HOUR,
    "1 day": _DAY,
    "4 days": 4 * _DAY,
    "14 days": 14 * _DAY,
    "60 days": 60 * _DAY,
    "365 days": 365 * _DAY,
}
_MICROSECONDS = np.array(list(BOUNDS.values())) * SECOND

Delays = NDArray[np.int8]  # the index of the first bound that each is within


def delays_of(times: Int64s, starts: Int64s) -> Delays:
    elapsed = times - np.repeat(times[starts[:-1]], np.diff(starts))
    return np.searchsorted(_MICROSECONDS, elapsed).astype(np.int8)
