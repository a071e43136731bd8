"""Noticing that the feed has become strange to the model, as when its items are renamed.

This is Page's cumulative sum: each outlier adds to a level, and each sequence takes off what is
allowed, so ordinary traffic keeps the level near zero and the last zero dates the change.
"""

from dataclasses import asdict, dataclass

import numpy as np

from streamclust.columns.stored import Stored
from streamclust.kernels import Bools

EXCESS = 800  # outliers beyond the allowance that raise it, shared among partitions
FEWEST = 50  # the same, for one partition at least
_TOLERANCE = 0.1  # the share of outliers allowed beyond what the model expects
_UNIT = 1000  # the level is a whole number, so it does not depend on how sequences were batched


@dataclass
class Alarm:
    """Of one partition under one fit. Once raised, it stays so."""

    level: int = 0
    since: int = 0  # sequences closed since the level was last zero
    raised: bool = False

    def watch(self, outliers: Bools, expected_share: float, excess: int) -> int:
        """Returns how many of these sequences came before the alarm, or all if there is none."""
        before = 0
        if not self.raised:
            allowance = round(_UNIT * (expected_share + _TOLERANCE))
            walk = np.cumsum(np.append(self.level, _UNIT * outliers - allowance))
            levels = walk - np.minimum(np.minimum.accumulate(walk), 0)
            over = np.flatnonzero(levels >= _UNIT * excess)
            self.raised, before = bool(len(over)), int(over[0]) if len(over) else len(outliers)
            self.level = int(levels[before])
            if len(zeros := np.flatnonzero(levels[: before + 1] == 0)):
                self.since = -int(zeros[-1])
        self.since += len(outliers)
        return before

    def save(self) -> Stored:
        return asdict(self)
