"""From records to events: the one step that files and messages share."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.engine.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import strings_from
from streamclust.ingest.records import FLAW, USABLE, Ledger, Records
from streamclust.ingest.times import BAD, parse_times
from streamclust.kernels import Bools
from streamclust.sequences.texts import Texts
from streamclust.settings import Settings

MAX_TEXT_BYTES = 4096  # of a key or an item


class Mapping:
    def __init__(self, settings: Settings) -> None:
        self._drop = "|".join(f"(?:{_regex(pattern)})" for pattern in settings.drop)

    def events(self, records: Records, ledger: Ledger) -> Events:
        keys, items, raw_times, positions, flaws = records
        key_sizes, item_sizes = np.diff(keys.starts), np.diff(items.starts)
        checks = {
            "oversized": np.maximum(key_sizes, item_sizes) > MAX_TEXT_BYTES,
            "missing_key": key_sizes == 0,
            "missing_item": item_sizes == 0,
        }
        if self._drop:
            checks["dropped"] = _matches(items, self._drop)
        times = positions
        if raw_times is not None:
            times = parse_times(raw_times)
            checks |= {"missing_time": np.diff(raw_times.starts) == 0, "bad_time": times == BAD}
        for reason, failed in checks.items():
            if failed.any():
                flaws = np.where(failed & (flaws == USABLE), FLAW[reason], flaws)
        ledger.enter(flaws, positions)
        events = Events(keys, items, times, positions)
        return events.take(np.flatnonzero(flaws == USABLE)) if flaws.any() else events


def _matches(texts: Texts, regex: str) -> Bools:
    found = pc.match_substring_regex(strings_from(texts), regex).cast(pa.uint8())
    return np.frombuffer(found.buffers()[1], np.bool_, texts.size)


def _regex(pattern: str) -> str:
    """RE2, which takes linear time. No regular expression starts with *, so that is a glob."""
    regex = pattern
    if pattern.startswith("*"):
        regex = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + "$"
    try:
        _matches(Texts.of(["item"]), regex)
    except pa.ArrowInvalid as error:
        raise StreamclustError(f"--drop {pattern!r}: {error}") from None
    return regex
