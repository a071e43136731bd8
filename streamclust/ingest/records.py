"""What every reader yields, and the account of what could not be used."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.texts import Texts
from streamclust.ingest.displays import Displays
from streamclust.kernels import Int64s

SKIP_REASONS = (
    "malformed",
    "avro_or_protobuf",
    "unknown_schema",
    "bad_schema",
    "null",
    "oversized",
    "blank",
    "filtered",
    "missing_key",
    "missing_item",
    "dropped",
    "missing_time",
    "bad_time",
    "ambiguous_date",
    "retraction",
    "bad_version",
    "bad_correction",
)
Flaws = NDArray[np.int8]
USABLE = 0
FLAW = {reason: np.int8(code) for code, reason in enumerate(SKIP_REASONS, 1)}

_HARMLESS = {"filtered", "dropped", "blank", "null", "retraction"}
_ADVICE = {
    "malformed": "see --format and --encoding",
    "avro_or_protobuf": "set --schema-registry or --schema",
    "unknown_schema": "--schema-registry is not the one that the producers use",
    "bad_schema": "the registry's schema cannot be compiled",
    "missing_key": "see --key",
    "missing_item": "see --item",
    "missing_time": "see --time",
    "bad_time": "see --time, --time-format and --time-unit",
    "ambiguous_date": "set --date-order",
    "bad_version": "--event-version takes numbers and times",
    "bad_correction": "it lacks its event's key or --event-id, so the event stays as it was",
}
_FIELDS_SHOWN = 60


class Records(NamedTuple):
    """A batch of records, as one column of text for each field."""

    columns: dict[str, Texts]  # by field; a missing value is an empty text
    positions: Int64s
    flaws: Flaws  # USABLE, or what the reader already found wrong
    stamps: Callable[[], Int64s] | None = None  # the times for records that have none of their own

    def column(self, field: str) -> Texts:
        try:
            return self.columns[field]
        except KeyError:
            return Texts.blank(len(self.flaws))


class Ledger:
    """Records read = events + records skipped."""

    def __init__(self) -> None:
        self.read = 0
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, int] = {}  # the position of each reason's first record
        self.displays = Displays()
        self._latest = np.zeros(0, np.int8), np.zeros(0, np.int64)

    @property
    def events(self) -> int:
        return self.read - self.skipped.total()

    def enter(self, flaws: Flaws, positions: Int64s) -> None:
        self.read += len(flaws)
        self._latest = flaws, positions
        if not np.count_nonzero(flaws):
            return
        codes, firsts, counts = np.unique(flaws, return_index=True, return_counts=True)
        for code, first, count in zip(codes, firsts, counts, strict=True):
            if code != USABLE:
                self.skipped[SKIP_REASONS[code - 1]] += int(count)
                self.first_skipped.setdefault(SKIP_REASONS[code - 1], int(positions[first]))

    def merge(self, other: "Ledger", first_position: int) -> None:
        """Add the account of records that were read elsewhere, and numbered there from 0."""
        self.read += other.read
        self.skipped += other.skipped
        self.displays.merge(other.displays)
        for reason, position in other.first_skipped.items():
            position += first_position
            self.first_skipped[reason] = min(self.first_skipped.get(reason, position), position)

    def latest_skips(self) -> list[tuple[int, str]]:
        """The position and reason of each record that was skipped in the latest batch."""
        flaws, positions = self._latest
        return [(int(positions[row]), SKIP_REASONS[flaws[row] - 1]) for row in flaws.nonzero()[0]]

    def trouble(self, fields: Iterable[str] = ()) -> str | None:
        """A warning if most records were faulty, or if none at all was kept."""
        faults = Counter({why: n for why, n in self.skipped.items() if why not in _HARMLESS})
        if not self.skipped or (self.events and faults.total() <= self.events):
            return None
        [(reason, count)] = (faults if self.events else self.skipped).most_common(1)
        return (
            f"MOST RECORDS WERE SKIPPED: {count:,} of {self.read:,} as {reason}{advice(reason)}. "
            f"Fields seen: {listed(fields)}"
        )


def advice(reason: str) -> str:
    return f": {_ADVICE[reason]}" if reason in _ADVICE else ""


def listed(fields: Iterable[str]) -> str:
    names = [repr(field[:80]) for field in fields]
    more = f" and {len(names) - _FIELDS_SHOWN:,} more" if len(names) > _FIELDS_SHOWN else ""
    return ", ".join(names[:_FIELDS_SHOWN]) + more or "no fields"
