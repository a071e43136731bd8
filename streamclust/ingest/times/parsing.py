"""Times from text: ISO 8601 with any offset, or epoch numbers in seconds to nanoseconds.

A kernel, because Arrow's parser gives up on a whole column at its first bad or zoneless value.
"""

import numpy as np

from streamclust.columns.events import NEVER, SECOND
from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel

BAD = NEVER
ZONED, LOCAL, NUMBER = range(3)
BY_SIZE = 99
EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1  # years 1 to 9999
_DAYS_IN_MONTH = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_POWERS = 10 ** np.arange(19)
_ZERO, _DASH, _SLASH, _PLUS, _COLON, _POINT, _COMMA, _SPACE = b"0-/+:., "
_LOWER_CASE = 32
_T, _Z, _E, _U, _C = b"tzeuc"


def parse_times(texts: Texts, shift: int) -> tuple[Int64s, Bytes]:
    """Microseconds since 1970 or BAD, and each one's kind. A LOCAL time is read as UTC.

    A number is multiplied by ten to the power of `shift`, unless that is BY_SIZE.
    """
    times = np.empty(len(texts.starts) - 1, np.int64)
    kinds = np.empty(len(times), np.uint8)
    _parse_each(texts, shift, times, kinds)
    return times, kinds


@lean_kernel
def _parse_each(texts: Texts, shift: int, times: Int64s, kinds: Bytes) -> None:
    for row in range(len(times)):
        text = texts.data[texts.starts[row] : texts.starts[row + 1]]
        if len(text) >= 10 and (text[4] == _DASH or text[4] == _SLASH):
            time, zoned = _calendar(text)
            kinds[row] = ZONED if zoned else LOCAL
        else:
            time, kinds[row] = _epoch(text, shift), NUMBER
        times[row] = time if EARLIEST <= time <= LATEST else BAD


@lean_kernel
def _at(text: Bytes, at: int) -> int:
    return int(np.int64(text[at])) if at < len(text) else 0


@lean_kernel
def _number(text: Bytes, at: int, digits: int) -> int:
    """The number in exactly so many digits, or -1."""
    value = 0
    for place in range(at, at + digits):
        digit = _at(text, place) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        value = 10 * value + digit
    return value


@lean_kernel
def _epoch(text: Bytes, shift: int) -> int:
    """By size, up to 11 digits are seconds, then milli-, micro- and nanoseconds."""
    negative = _at(text, 0) == _DASH
    at = 1 if negative else 0
    value = digits = scale = 0
    seen = fraction = False
    while at < len(text) and text[at] | _LOWER_CASE != _E:
        digit = _at(text, at) - _ZERO
        if 0 <= digit <= 9:
            seen = True
            if digits < 18:
                value = 10 * value + digit
                digits += value > 0
                scale -= fraction
            else:
                scale += not fraction
        elif text[at] == _POINT and not fraction:
            fraction = True
        else:
            return BAD
        at += 1
    if at < len(text):
        at += 1 + (_at(text, at + 1) == _PLUS)
        exponent = _number(text, at, len(text) - at) if 0 < len(text) - at <= 2 else -1
        if exponent < 0:
            return BAD
        scale += exponent
    size = digits + scale
    if shift == BY_SIZE:
        shift = 6 if size <= 11 else 3 if size <= 14 else 0 if size <= 17 else -3
    if not seen or size > 19 or size + shift > 18:
        return BAD
    scale += shift
    power = int(_POWERS[min(abs(scale), 18)])
    value = value * power if scale >= 0 else value // power
    return -value if negative else value


@lean_kernel
def _calendar(text: Bytes) -> tuple[int, bool]:
    """The time, and whether it names its zone."""
    year, month, day = _number(text, 0, 4), _number(text, 5, 2), _number(text, 8, 2)
    if year < 1 or not 1 <= month <= 12 or text[7] != text[4]:
        return BAD, False
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_IN_MONTH[month] + (leap and month == 2):
        return BAD, False
    # Counting years from March puts the leap day last.
    year, month = year - (month <= 2), (month + 9) % 12
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    midnight = (days - 719_469) * 86_400 * SECOND
    if len(text) == 10:
        return midnight, False

    hour, minute, second, at = _number(text, 11, 2), _number(text, 14, 2), 0, 16
    if (text[10] | _LOWER_CASE != _T and text[10] != _SPACE) or _at(text, 13) != _COLON:
        return BAD, False
    if _at(text, at) == _COLON:
        second, at = _number(text, 17, 2), 19
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return BAD, False
    time = midnight + (3600 * hour + 60 * minute + second) * SECOND
    if at == 19 and (_at(text, at) == _POINT or _at(text, at) == _COMMA):
        unit, at = SECOND, at + 1
        while _number(text, at, 1) >= 0:
            unit //= 10
            time += unit * _number(text, at, 1)
            at += 1
    zone = text[at + (_at(text, at) == _SPACE) :]
    offset = _offset(zone)
    return BAD if offset == BAD else time - offset, len(zone) > 0


@lean_kernel
def _offset(zone: Bytes) -> int:
    first = _at(zone, 0) | _LOWER_CASE
    if len(zone) == 0 or (len(zone) == 1 and first == _Z):
        return 0
    if len(zone) == 3 and first == _U and zone[1] | _LOWER_CASE == _T:
        return 0 if zone[2] | _LOWER_CASE == _C else BAD
    hours, minutes = _number(zone, 1, 2), 0 if len(zone) == 3 else -1
    if len(zone) == 5 or (len(zone) == 6 and zone[3] == _COLON):
        minutes = _number(zone, len(zone) - 2, 2)
    if (zone[0] != _PLUS and zone[0] != _DASH) or not (0 <= hours < 24 and 0 <= minutes < 60):
        return BAD
    return (3600 * hours + 60 * minutes) * (SECOND if zone[0] == _PLUS else -SECOND)
