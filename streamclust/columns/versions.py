"""The columns that say which version of its event a record is, in a feed that has corrections.

A record that is no event travels too, with no item, if it has a key and an id: it may be the
latest version of one.
"""

from typing import Any

from numpy.typing import NDArray

Versions = dict[str, NDArray[Any]]

KIND = "kind"  # a rank and flags, below
CONTENT = "content"  # a hash of what it would add to its sequence, but for its time
SERIES = "series"  # a hash of its series, or else its id. Without this column, each id is a series
ORDER = "order"  # "order.0" and so on: numbers that are higher in a later version

# Of two versions that nothing else orders, the one of higher rank is the later.
LEFT_OUT, ORIGINAL, AMENDMENT, RETRACTION = range(4)
RANK = 3
COUNTS = 4  # it is an event, or a dropped record that an outcome has to see
UNDATED = 8  # its time is only that of the change, so it takes that of the version before
MOVED = 16  # no record of its own: it retracts what an amendment has taken to another key or id
