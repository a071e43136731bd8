"""The offsets of zones that times name, as in 10:30 Europe/Berlin and 10:30 CET."""

import functools
import zoneinfo
from datetime import datetime

# IST is not here, as India, Ireland and Israel share it. CST is America's, as in RFC 5322.
_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    -3: "brt",
    0: "ut wet",
    1: "cet west bst wat mez",
    2: "cest eet sast cat mesz",
    3: "eest msk eat",
    8: "awst hkt sgt",
    9: "jst kst",
    10: "aest",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_OFFSETS = {name: f"{hours:+03}" for hours, names in _HOURS.items() for name in names.split()}


def offset_of(name: str, clock: str, home: str) -> str | None:
    """Of a zone's name or abbreviation in lower case, at a wall-clock time in ISO 8601."""
    try:
        local = datetime.fromisoformat(clock)
    except ValueError:
        return None
    for fold in 0, 1:
        at_home = (
            local.replace(tzinfo=zoneinfo.ZoneInfo(home), fold=fold) if home != "UTC" else None
        )
        if at_home and (at_home.tzname() or "").lower() == name:
            return at_home.strftime("%z")
    if name in _OFFSETS or name not in _zones():
        return _OFFSETS.get(name)
    return local.replace(tzinfo=zoneinfo.ZoneInfo(_zones()[name])).strftime("%z")


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}
