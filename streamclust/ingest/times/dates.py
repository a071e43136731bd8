"""Dates as exports and spreadsheets spell them, written again in ISO 8601."""

import re
from collections.abc import Iterable
from datetime import datetime

from streamclust.ingest.times.zones import offset_of

AMBIGUOUS = "AMBIGUOUS"  # no other answer has capitals

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_SPELLING = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.\ ]\ ?
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\ ]\ ?
    (?P<c>\d{1,4})
    (?:(?:[t\ :_]|,\ |\ (?:at|@|-)\ )
       (?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?
       (?:\ ?(?P<half>[ap])\.?m\b\.?)?
       \ ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?
       (?:\ ?\[?(?P<zone>[a-z][\w/+-]*)\]?)?(?:\ \([a-z\ ]+\)|\ m=[+-][\d.]+)?
    )?""",
    re.VERBOSE | re.ASCII,
)
_COMPACT = re.compile(
    r"((?:19|20|21)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?(z|[+-][\d:]+)?)?",
    re.ASCII,
)
# Spellings that become one of the above when their parts are moved: Java's and C's, and SAS's.
_YEAR_LAST = re.compile(r"^(\w{3} \w{3} \d\d?) (\d\d?:.*) (\d{4})$")
_RUN_TOGETHER = re.compile(r"^(\d\d?)([a-z]{3})(\d\d)")
_LONGEST = 80


def respell(text: str, order: str | None, home: str = "UTC") -> str:
    """The ISO spelling, AMBIGUOUS if it takes an order to tell, or else the text itself.

    `home` is the user's zone, which says what an abbreviation such as CST or IST means.
    """
    text = _tidy(text)
    found = _SPELLING.fullmatch(text)
    if not found:
        return text if text.isdigit() else respell_compact(text)
    parts = found["a"], found["b"], found["c"]
    order = _evident_order(*parts[:2]) or order
    if order is None:
        return AMBIGUOUS
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX has it
    date = f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}"
    if not found["hour"]:
        return date
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "p")
    zone = found["offset"] or ("z" if found["utc"] else "")
    clock = f"{date}t{hour:02}:{found['minute']}:{found['second'] or '00'}"
    if found["zone"] and not zone:
        return clock + (offset_of(found["zone"], clock, home) or " in an unknown zone")
    return clock + zone


def respell_as(text: str, time_format: str) -> str:
    """By the user's `strptime` format. Nothing if it does not fit."""
    try:
        return datetime.strptime(text, time_format).isoformat()
    except ValueError:
        return ""


def respell_compact(text: str) -> str:
    """For 20260302, 202603020900 and 20260302T090000Z."""
    found = _COMPACT.fullmatch(text)
    if not found:
        return text
    year, month, day, hour, minute, second, zone = found.groups()
    return f"{year}-{month}-{day}t{hour or '00'}:{minute or '00'}:{second or '00'}{zone or ''}"


def settle_order(column: Iterable[str]) -> str:
    """Day first or month first, if the dates allow just one. A short year could be anywhere."""
    examples: dict[str, str] = {}
    for text in column:
        found = _SPELLING.fullmatch(_tidy(text))
        if found and not _evident_order(found["a"], found["b"]):
            first, second = int(found["a"]), int(found["b"])
            order = "dmy" if second <= 12 < first else "mdy" if first <= 12 < second else "any"
            examples.setdefault(order if len(found["c"]) == 4 else "any", text)
    if "dmy" in examples and "mdy" in examples:
        raise ValueError(
            f"the date {examples['dmy']!r} has its day first and {examples['mdy']!r} its month: "
            "correct one, or set --date-order"
        )
    for order in examples.keys() - {"any"}:
        return order
    raise ValueError(
        f"the date {examples['any']!r} can be read in more than one way: "
        "set --date-order to dmy, mdy or ymd"
    )


def _tidy(text: str) -> str:
    text = " ".join(text.lower().split()) if len(text) <= _LONGEST else ""
    return _RUN_TOGETHER.sub(r"\1 \2 \3", _YEAR_LAST.sub(r"\1 \3 \2", text))


def _evident_order(first: str, second: str) -> str | None:
    if first.isalpha():
        return "mdy"
    if len(first) > 2:
        return "ymd"
    return "dmy" if second.isalpha() else None
