"""Patterns that are commoner in the sequences that started latest.

A sequence that started lately has had less time, so it would seem to lack whatever comes late.
All are therefore followed for the same time, and those that have not had that long are left out.
"""

from typing import Any

import numpy as np

from streamclust.columns.events import SECOND
from streamclust.columns.ragged import row_numbers
from streamclust.kernels import Bools
from streamclust.model.descriptions.sample import Sample

_LATEST = 0.25  # of the sequences that are compared
_MOST_TOO_YOUNG = 0.125  # the follow-up is shortened rather than leave out more than this share
_FOLLOWED_WHOLE = 0.95  # nor is it longer than this share of the sequences last
_LEAST_RISE = 0.02
_SURE_RISE = 4  # standard errors: thousands of patterns are tried, and some rise by chance


class Comparison:
    """The latest quarter of a sample and the rest, each sequence cut at the same age.

    `terms` has what it takes to repeat it, in whole seconds, or in rows if there are no times.
    """

    def __init__(self, sample: Sample, windowed: bool) -> None:
        batch = sample.batch
        starts, ends = batch.facts["start"], batch.facts["end"]
        unit = 1 if batch.times is None else SECOND

        def whole(time: Any) -> int:
            return int(time) // unit * unit

        first, until, follow_up = whole(starts.min()), int(ends.max()), None
        compared = np.ones(batch.size, bool)
        if batch.times is not None:
            longest = np.quantile(ends - starts, _FOLLOWED_WHOLE)
            follow_up = whole(min(longest, until - np.quantile(starts, 1 - _MOST_TOO_YOUNG)))
            until -= follow_up
            ages = batch.times - starts[row_numbers(batch.sequences.starts)]
            batch = batch.keeping(ages <= follow_up)
            if windowed:  # of those that started first it lacks the short, and of the last the long
                first, compared = whole(ends.min()), ends - starts <= follow_up
        until = whole(until) + unit
        compared &= (starts >= first) & (starts < until)
        split = (
            whole(np.quantile(starts[compared], 1 - _LATEST)) + unit if compared.any() else until
        )
        min_keys = sample.everyone.min_keys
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
