"""Which of a file's columns are the key, the item and the time, when the user has not said."""

import functools
import re

import numpy as np

from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.table import Table
from streamclust.ingest.records import listed
from streamclust.ingest.times.dates import respell, respell_as
from streamclust.ingest.times.parsing import BAD, BY_SIZE, NUMBER, parse_times
from streamclust.kernels import Bools
from streamclust.settings.input import InputSettings

# The first group that a file has any name from decides, and only if the file has just one.
_USUAL_NAMES = {
    "key": [
        ["case:concept:name"],
        ["case id", "case", "trace id"],
        ["session id", "user id", "visitor id", "customer id", "patient id", "person id"],
    ],
    "item": [["concept:name"], ["activity", "activity name"], ["event", "event name", "action"]],
    "time": [
        ["time:timestamp"],
        ["timestamp", "complete timestamp", "event time", "event timestamp", "datetime"],
    ],
}
USUAL_NAMES = [name for groups in _USUAL_NAMES.values() for group in groups for name in group]
_TIMELIKE = re.compile(r"^time$|stamp|epoch|(\b|_)(at|ts|date)$", re.IGNORECASE)
_RECENT = 10**8 * SECOND  # since 1973
_CLOCK = r"(?i)^\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?$"
_MOST_FIELDS, _MOST_ROWS = 200, 200  # that are looked at for times


def choose(role: str, table: Table, fields: list[str], settings: InputSettings) -> str | None:
    found = usual_columns(role, fields)
    if len(found) == 1:
        return found[0]
    return _only_time(table, settings.time_format) if role == "time" else None


def usual_columns(role: str, fields: list[str]) -> list[str]:
    for group in _USUAL_NAMES[role]:
        names = set(map(_bare, group))
        if found := [field for field in fields if _bare(field) in names]:
            return found
    return []


def _bare(name: str) -> str:
    return re.sub(r"[ _-]", "", name.casefold())


def _only_time(table: Table, time_format: str | None) -> str | None:
    """Taking row order while a column holds times would be wrong without a sign of it."""
    fields = list(dict.fromkeys(filter(None, table.fields)))[:_MOST_FIELDS]
    block = next(table.read(fields), None) if fields else None
    if block is None:
        return None
    sample = {field: _first_values(texts_from(block.columns[field])) for field in fields}
    if time_format:
        spell = functools.partial(respell_as, time_format=time_format)
        sample = {field: columns.each_distinct(texts, spell) for field, texts in sample.items()}
    times = [field for field, texts in sample.items() if _mostly(texts, _dated(field, texts))]
    clocks = [f for f, texts in sample.items() if _mostly(texts, columns.matching(texts, _CLOCK))]
    if len(times) > 1 or clocks:
        joined = f"--time '{{{times[0]}}} {{{clocks[0]}}}', " if times and clocks else "--time, "
        raise StreamclustError(
            f"{table.path} has times in {listed(times + clocks)}: "
            f"set {joined}or --time none for row order"
        )
    return times[0] if times else None


def _first_values(texts: Texts) -> Texts:
    return texts.take(np.flatnonzero(columns.present(texts))[:_MOST_ROWS])


def _mostly(texts: Texts, holds: Bools) -> bool:
    return bool(2 * np.count_nonzero(holds) > np.count_nonzero(columns.present(texts)))


def _dated(field: str, texts: Texts) -> Bools:
    """A number is a time only if its column's name says so: dwell_time holds none."""
    dated = np.zeros(texts.size, np.bool_)
    for order in "dmy", "mdy":
        spelled = columns.each_distinct(texts, functools.partial(respell, order=order))
        times, kinds = parse_times(spelled, BY_SIZE)
        recent = (times > _RECENT) & ("time" in field.lower())
        dated |= (times != BAD) & ((kinds != NUMBER) | recent | bool(_TIMELIKE.search(field)))
    return dated
