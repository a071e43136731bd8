"""What every reader yields, and the account of what could not be used."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.kernels import Int64s
from streamclust.sequences.texts import Texts

SKIP_REASONS = (
    "malformed",
    "null",
    "oversized",
    "blank",
    "missing_key",
    "missing_item",
    "dropped",
    "missing_time",
    "bad_time",
)
USABLE = 0
FLAW = {reason: np.int8(code) for code, reason in enumerate(SKIP_REASONS, 1)}


class Records(NamedTuple):
    """The fields named in the settings, as text. A missing value is an empty one."""

    keys: Texts
    items: Texts
    times: Texts | None  # None if the source has no times, and is to be taken in row order
    positions: Int64s
    flaws: NDArray[np.int8]  # USABLE, or what the reader already found wrong


class Ledger:
    """Records read = events + records skipped."""

    def __init__(self) -> None:
        self.read = 0
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, int] = {}  # the position of each reason's first record
        self._latest = np.zeros(0, np.int8), np.zeros(0, np.int64)

    @property
    def events(self) -> int:
        return self.read - self.skipped.total()

    def enter(self, flaws: NDArray[np.int8], positions: Int64s) -> None:
        self.read += len(flaws)
        self._latest = flaws, positions
        if not flaws.any():
            return
        codes, firsts, counts = np.unique(flaws, return_index=True, return_counts=True)
        for code, first, count in zip(codes, firsts, counts, strict=True):
            if code != USABLE:
                self.skipped[SKIP_REASONS[code - 1]] += int(count)
                self.first_skipped.setdefault(SKIP_REASONS[code - 1], int(positions[first]))

    def latest_skips(self) -> list[tuple[int, str]]:
        """The position and reason of each record that was skipped in the latest batch."""
        flaws, positions = self._latest
        return [(int(positions[row]), SKIP_REASONS[flaws[row] - 1]) for row in flaws.nonzero()[0]]

    def trouble(self) -> str | None:
        """A warning, if most records could not be used. Filtering on request is no trouble."""
        faults = Counter({why: count for why, count in self.skipped.items() if why != "dropped"})
        if faults.total() <= self.events:
            return None
        [(reason, count)] = faults.most_common(1)
        return f"MOST RECORDS WERE SKIPPED: {count:,} of {self.read:,} as {reason}"
