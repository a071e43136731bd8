"""A column of times, with all that one value alone does not tell: unit, date order and zone."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.times.dates import AMBIGUOUS, respell, respell_as, respell_compact
from streamclust.ingest.times.parsing import (
    BAD,
    BY_SIZE,
    EARLIEST,
    LATEST,
    LOCAL,
    NUMBER,
    ZONED,
    parse_times,
)
from streamclust.kernels import Bytes, Int64s
from streamclust.settings.input import InputSettings

UNSETTLED = BAD + 1  # a date that needs an order

_DAY = 86_400 * SECOND
_SHIFTS = {"s": 6, "ms": 3, "us": 0, "ns": -3, "spreadsheet": 10}
_SERIAL_OF_1970, _SERIAL_OF_2100 = 25_569, 73_051  # spreadsheets count days from 1899-12-30
# Read as epochs, dates like 20260302 or 202603020900 fall before 1977, and with seconds after 2500.
_SURE_FROM, _SURE_UNTIL = 220_000_000 * SECOND, 19_000_000_000 * SECOND
# As seconds, these are on the first day of 1970 or after 2500. Another unit is likelier.
_OTHER_READINGS = (
    (10_957, _SERIAL_OF_1970, "days", "days since 1970"),  # from 2000 on
    (_SERIAL_OF_1970, _SERIAL_OF_2100, "spreadsheet", "a spreadsheet's days"),
    (_SURE_UNTIL // SECOND, LATEST // SECOND, "ms", "milliseconds"),
)
_FIRST_DAY, _LAST_DAY = EARLIEST // 86_400, LATEST // 86_400
_ZONE_STEP = 60 * SECOND  # clocks change on whole minutes
_LOG_TIME = "dd/bbb/yyyy:hh:mm:ss +zzzz"
_MONTHS = np.frombuffer(b"Jan/Feb/Mar/Apr/May/Jun/Jul/Aug/Sep/Oct/Nov/Dec/", np.uint32)


class TimeReader:
    """Reads one source's times, and remembers the unit and date order that it settled on."""

    def __init__(self, settings: InputSettings, settle: Callable[[], str] | None = None) -> None:
        """`settle` finds the date order from the whole column, which only a file has."""
        self._settle = settle
        self._order: str | None = settings.date_order
        self._unit: str | None = settings.time_unit
        self._shift = _SHIFTS.get(settings.time_unit or "", BY_SIZE)
        self._format, self._zone_name = settings.time_format or "", settings.timezone
        self._zone = None if settings.timezone == "UTC" else ZoneInfo(settings.timezone)
        self._read, self._doubts = 0, Counter[str]()  # of messages, which are judged afterwards

    def __call__(self, texts: Texts) -> Int64s:
        """Microseconds since 1970, BAD or UNSETTLED."""
        times, kinds = parse_times(texts, self._shift)
        if self._format:
            self._formatted(texts, times, kinds)
        elif self._shift != BY_SIZE or np.count_nonzero(
            (times < _SURE_FROM) | (times > _SURE_UNTIL)
        ):
            self._spellings(texts, times, kinds)
            self._numbers(texts, times, kinds)
        if self._zone:
            local = (kinds == LOCAL) & (times >= EARLIEST)
            times[local] = _from_wall_clock(times[local], self._zone)
        self._read += int(np.count_nonzero(times > UNSETTLED))
        return times

    def doubt(self) -> str | None:
        """If nearly all the times so far are numbers for which another unit is likelier."""
        return _usual(self._doubts, self._read)

    def _formatted(self, texts: Texts, times: Int64s, kinds: Bytes) -> None:
        """ISO 8601 with a zone can mean one thing only, and is what `send` writes, so it stays."""
        spelled = columns.each_distinct(texts, lambda text: respell_as(text, self._format))
        rows = np.flatnonzero(columns.present(spelled) | (kinds != ZONED))
        times[rows], kinds[rows] = parse_times(spelled.take(rows), BY_SIZE)

    def _spellings(self, texts: Texts, times: Int64s, kinds: Bytes) -> None:
        rows = np.flatnonzero((times == BAD) & (columns.sizes(texts) == len(_LOG_TIME)))
        if len(rows):
            times[rows], kinds[rows] = parse_times(_from_log(texts.take(rows)), self._shift)
        rows = np.flatnonzero((times == BAD) & columns.present(texts))
        if not len(rows):
            return
        spelled = columns.each_distinct(
            texts.take(rows), lambda text: respell(text, self._order, self._zone_name)
        )
        unsettled = columns.matching(spelled, f"^{AMBIGUOUS}$")
        if unsettled.any() and self._settle:
            self._order = self._settle()
            self._spellings(texts, times, kinds)
            return
        times[rows], kinds[rows] = parse_times(spelled, self._shift)
        times[rows[unsettled]] = UNSETTLED

    def _numbers(self, texts: Texts, times: Int64s, kinds: Bytes) -> None:
        is_number = (kinds == NUMBER) & (times >= EARLIEST)
        if self._unit == "days":  # read as seconds so far
            rows = np.flatnonzero(is_number & (times >= _FIRST_DAY) & (times <= _LAST_DAY))
            times[rows], kinds[rows] = times[rows] * (_DAY // SECOND), LOCAL
            is_number[rows] = False
        if self._unit == "spreadsheet":
            milliseconds = np.round((times[is_number] / 1e10 - _SERIAL_OF_1970) * (_DAY / 1000))
            serial = (times[is_number] >= 0) & (milliseconds <= LATEST // 1000)
            times[is_number] = np.where(serial, milliseconds.astype(np.int64) * 1000, BAD)
            kinds[is_number] = LOCAL
        if self._unit not in (None, "days", "date"):
            return
        rows = np.flatnonzero(is_number & ((times < _SURE_FROM) | (times > _SURE_UNTIL)))
        if not len(rows):
            return
        doubtful = texts.take(rows)
        dates, date_kinds = parse_times(columns.each_distinct(doubtful, respell_compact), BY_SIZE)
        dates[date_kinds == NUMBER] = BAD
        if self._unit is None:
            self._doubts += (doubts := _other_readings(times[rows[dates == BAD]] // SECOND))
        if self._unit is None and self._settle:
            spelled = np.count_nonzero(~is_number & (times >= EARLIEST))
            if len(rows) + spelled > len(times) / 2 and (doubt := _usual(doubts, len(rows))):
                raise ValueError(f"the time {doubtful.between(0, 1).to_list()[0]!r} {doubt}")
            mostly_dates = spelled + np.count_nonzero(dates != BAD) > is_number.sum() / 2
            self._unit = "date" if mostly_dates else "by size"
        if self._unit != "by size":
            chosen = (dates != BAD) | (self._unit == "date")
            times[rows[chosen]], kinds[rows[chosen]] = dates[chosen], date_kinds[chosen]


def _other_readings(seconds: Int64s) -> Counter[str]:
    """How many of these give cause for each doubt."""
    doubts = Counter[str]()
    for low, high, unit, meaning in _OTHER_READINGS:
        doubt = f"may be in seconds or {meaning}: set --time-unit to s or {unit}"
        doubts[doubt] = int(np.count_nonzero((seconds >= low) & (seconds < high)))
    return doubts


def _usual(doubts: Counter[str], among: int) -> str | None:
    return next((doubt for doubt, count in doubts.items() if count > 0.9 * among), None)


def _from_log(texts: Texts) -> Texts:
    """A web server's times in ISO 8601, by moving bytes, as a log has too many to respell."""
    log = texts.data.reshape(-1, len(_LOG_TIME))
    names = log[:, 3:7].copy().view(np.uint32).ravel()
    month = np.zeros(len(log), np.uint8)
    for number, name in enumerate(_MONTHS, 1):
        month[names == name] = number
    month[log[:, 11] != ord(":")] = 0
    iso = np.empty((len(log), len(_LOG_TIME) - 1), np.uint8)
    iso[:, :4], iso[:, 8:10], iso[:, 11:] = log[:, 7:11], log[:, :2], log[:, 12:]
    iso[:, 4], iso[:, 7], iso[:, 10] = log[:, 2], ord("/"), ord("T")
    iso[:, 5], iso[:, 6] = ord("0") + month // 10, ord("0") + month % 10
    return Texts(iso.ravel(), np.arange(len(iso) + 1) * iso.shape[1])


def _from_wall_clock(times: Int64s, zone: ZoneInfo) -> Int64s:
    """An hour that is repeated or skipped takes the offset from before the change."""
    steps, which = np.unique(times // _ZONE_STEP, return_inverse=True)
    clocks: list[datetime] = (steps * _ZONE_STEP).astype("datetime64[us]").tolist()
    offsets = [(zone.utcoffset(clock) or timedelta()) // timedelta.resolution for clock in clocks]
    moved: Int64s = times - np.array(offsets, np.int64)[which]
    return moved.clip(EARLIEST, LATEST)
