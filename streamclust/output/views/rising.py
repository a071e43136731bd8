"""Patterns that are commoner in the sequences that started latest.

A sequence that started lately has had less time, so it would seem to lack whatever comes late.
All are therefore followed for the same time, and those that have not had that long are left out.
"""

from typing import Any

import numpy as np

from streamclust.columns.events import SECOND
from streamclust.columns.ragged import row_numbers
from streamclust.kernels import Bools, Hashes, Int64s
from streamclust.model.descriptions.sample import Sample

_LATEST = 0.25  # of the sequences that are compared
_MOST_TOO_YOUNG = 0.125  # the follow-up is shortened rather than leave out more than this share
_FOLLOWED_WHOLE = 0.95  # nor is it longer than this share of the sequences last
_LEAST_RISE = 0.02
_GRAINS = 1, 10, 60, 600, 3600, 86_400  # seconds
_FEWEST_GRAINS = 50
_SURE_RISE = 4  # standard errors: thousands of patterns are tried, and some rise by chance


class Comparison:
    """The latest quarter of a sample and the rest, each sequence cut at the same age.

    `terms` has what it takes to repeat it, in whole seconds, or in rows if there are no times.
    """

    def __init__(self, sample: Sample, windowed: bool) -> None:
        batch = sample.batch
        starts, ends = batch.facts["start"], batch.facts["end"]
        unit = 1 if batch.times is None else SECOND

        min_keys, follow_up, grain = sample.everyone.min_keys, None, 1
        first, until, compared = int(starts.min()), int(ends.max()) + 1, np.ones(batch.size, bool)
        if batch.times is not None:
            # The bounds are shown, so they are round times that enough persons have reached.
            first = _reached(ends if windowed else starts, batch.owners, min_keys)
            until = -_reached(-ends, batch.owners, min_keys)
            span = (until - first) / SECOND / _FEWEST_GRAINS
            grain = SECOND * max(each for each in _GRAINS if each <= max(span, 1))
            longest = np.quantile(ends - starts, _FOLLOWED_WHOLE)
            youngest = until - np.quantile(starts, 1 - _MOST_TOO_YOUNG)
            follow_up = int(max(min(longest, youngest), 0)) // unit * unit
            first, until = -(-first // grain) * grain, (until - follow_up + unit) // grain * grain
            ages = batch.times - starts[row_numbers(batch.sequences.starts)]
            batch = batch.keeping(ages <= follow_up)
            if windowed:  # of those that started first it lacks the short, and of the last the long
                compared = ends - starts <= follow_up
        compared &= (starts >= first) & (starts < until)
        split = until
        if compared.any():
            split = (int(np.quantile(starts[compared], 1 - _LATEST)) // grain + 1) * grain
        self._sample = sample if batch is sample.batch else Sample(batch, sample.fit, min_keys)
        self._earlier, self._latest = compared & (starts < split), compared & (starts >= split)
        self.terms = {
            "from": first // unit,
            "split": split // unit,
            "until": until // unit,
            "follow_up": follow_up and follow_up // unit,
        }

    def rising(self, members: Bools, most: int) -> list[dict[str, Any]]:
        sample = self._sample
        earlier, latest = (
            sample.everyone.where(members & p) for p in (self._earlier, self._latest)
        )
        if not (earlier.meets_min_keys and latest.meets_min_keys):
            return []

        def sure_rise(then: Any, now: Any) -> Any:
            pooled = (then * earlier.size + now * latest.size) / (earlier.size + latest.size)
            variance = np.maximum(pooled * (1 - pooled), 0) * (1 / earlier.size + 1 / latest.size)
            return (now - then) * (now - then >= _SURE_RISE * np.sqrt(variance))

        then, now = earlier.count_features(sample.matches), latest.count_features(sample.matches)
        found = sample.best_patterns(
            now,
            sure_rise(then.shares, now.shares),
            lambda holds: sure_rise(earlier.share(holds), latest.public_share(holds)),
            _LEAST_RISE,
            most,
        )
        return [
            {
                "pattern": text,
                "support": round(latest.share(holds), 3),
                "before": round(before, 3) if (before := earlier.public_share(holds)) else None,
            }
            for text, _, holds in found
        ]


def _reached(times: Int64s, owners: Hashes, persons: int) -> int:
    """The earliest time by which so many persons have one."""
    order = np.argsort(times, kind="stable")
    firsts = np.sort(np.unique(owners[order], return_index=True)[1])
    return int(times[order[firsts[:persons][-1]]])
