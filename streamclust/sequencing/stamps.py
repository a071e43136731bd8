"""Messages with no time of their own keep their order, though Kafka stamps many alike."""

from streamclust.columns.events import Events
from streamclust.kernels import Bytes, Int32s, Int64s, lean_kernel

_MILLISECOND = 1000


def in_arrival_order(events: Events, owners: Int32s, latest: Int64s) -> Int64s:
    """Their times, with a key's events of one stamp a microsecond apart, so that they are no set.

    `latest` has the time of each owner's last event, and is kept up to date.
    """
    assert events.stamped is not None
    times = events.times.copy()
    _spread(owners, events.stamped, latest, times)
    return times


@lean_kernel
def _spread(owners: Int32s, stamped: Bytes, latest: Int64s, times: Int64s) -> None:
    for row in range(len(owners)):
        before, stamp = latest[owners[row]], times[row]
        if stamped[row] and stamp <= before < stamp + _MILLISECOND:
            times[row] = min(before + 1, stamp + _MILLISECOND - 1)
        latest[owners[row]] = max(before, times[row])
