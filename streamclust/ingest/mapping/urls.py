"""Items that are URLs, cut down to their paths. A kernel, as nearly every URL can be new."""

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

_SLASH, _SPACE, _QUERY, _FRAGMENT, _DASH = b"/ ?#-"
_BANG, _EQUALS, _SEMICOLON, _POINT, _OPEN, _CLOSE = b"!=;.()"
_ZERO, _NINE, _A, _F, _Z, _UPPER_A, _UPPER_Z = b"09afzAZ"
_HTTP, _HTTPS, _ID = (np.frombuffer(text, np.uint8) for text in (b"http://", b"https://", b":id"))
_LOWER_CASE = 32
_SHORTEST_HASH = 24  # hexadecimal digits, as in a MongoDB id


def url_paths(items: Texts, templated: bool) -> Texts:
    """A URL starts with / or http, perhaps after a method such as GET. Other items are kept.

    A route after # belongs to the path, and a session's id does not. Templated, each part of a path
    that is a number, a UUID or a long hash, before any extension, becomes :id.
    """
    out = np.empty(2 * len(items.data), np.uint8)  # at worst, /1 becomes /:id
    starts = np.zeros(len(items.starts), np.int64)
    _write_paths(items, templated, _ID.copy(), out, starts)
    return Texts(out[: starts[-1]], starts)


@lean_kernel
def _write_paths(items: Texts, templated: bool, mark: Bytes, out: Bytes, starts: Int64s) -> None:
    size = 0
    for row in range(len(starts) - 1):
        item = items.data[items.starts[row] : items.starts[row + 1]]
        url = _after_method(item)
        at = url + _host_length(item[url:])
        if at == url and (at == len(item) or item[at] != _SLASH):
            size = _append(out, size, item)
        else:
            size = _append(out, size, item[:url])
            if at == len(item) or item[at] != _SLASH:
                out[size], size = _SLASH, size + 1
            else:
                size, at = _append_parts(out, size, item, at, templated, mark)
            size, at = _append_parts(out, size, item, _route(item, at), templated, mark)
        starts[row + 1] = size


@lean_kernel
def _append_parts(
    out: Bytes, size: int, url: Bytes, first: int, templated: bool, mark: Bytes
) -> tuple[int, int]:
    """Those of a path or a route. Gives the new size, and where in the URL they ended."""
    at = first
    while at < len(url) and (url[at] == _SLASH or (at == first and url[at] == _FRAGMENT)):
        start, out[size] = at + 1, url[at]
        at = _end_of_part(url, start)
        part = url[start : start + _before_parameters(url[start:at])]
        stem = _stem_length(part)
        if not (_is_session(part) and at < len(url) and url[at] == _SLASH):
            size += 1
            if templated and _is_id(part[:stem]):
                size, part = _append(out, size, mark), part[stem:]
            size = _append(out, size, part)
    return size, at


@lean_kernel
def _route(url: Bytes, at: int) -> int:
    """Where a route such as #/inbox, #!inbox or #inbox/7 starts. #top and #token=a/b are none."""
    while at < len(url) and url[at] != _FRAGMENT:
        at += 1
    stop = at + 1
    while stop < len(url) and url[stop] != _EQUALS and url[stop] != _QUERY:
        if url[stop] == _SLASH or (url[stop] == _BANG and stop == at + 1):
            return at
        stop += 1
    return len(url)


@lean_kernel
def _before_parameters(part: Bytes) -> int:
    """Such as ;jsessionid=A1."""
    stop = len(part)
    for at in range(len(part)):
        if part[at] == _SEMICOLON:
            stop = min(stop, at)
        elif part[at] == _EQUALS and stop < at:
            return stop
    return len(part)


@lean_kernel
def _is_session(part: Bytes) -> bool:
    """ASP.NET's, as in /(S(a1))/cart."""
    return len(part) > 5 and part[0] == _OPEN and part[2] == _OPEN and part[len(part) - 1] == _CLOSE


@lean_kernel
def _stem_length(part: Bytes) -> int:
    """An extension starts with a letter, so that 1.2 has none."""
    for at in range(len(part) - 1):
        if part[at] == _POINT:
            return at if _A <= part[at + 1] | _LOWER_CASE <= _Z else len(part)
    return len(part)


@lean_kernel
def _append(out: Bytes, size: int, text: Bytes) -> int:
    copy(out, size, text, 0, len(text))
    return size + len(text)


@lean_kernel
def _after_method(item: Bytes) -> int:
    at = 0
    while at < len(item) and _UPPER_A <= item[at] <= _UPPER_Z:
        at += 1
    return at + 1 if 0 < at < len(item) and item[at] == _SPACE else 0


@lean_kernel
def _host_length(url: Bytes) -> int:
    """With its scheme, or 0 if there is none."""
    for scheme in (_HTTP, _HTTPS):
        same = 0
        while same < min(len(scheme), len(url)) and url[same] == scheme[same]:
            same += 1
        if same == len(scheme):
            return _end_of_part(url, same)
    return 0


@lean_kernel
def _end_of_part(url: Bytes, at: int) -> int:
    while at < len(url) and url[at] != _SLASH and url[at] != _QUERY and url[at] != _FRAGMENT:
        at += 1
    return at


@lean_kernel
def _is_id(part: Bytes) -> bool:
    digits = dashes = 0
    for at in range(len(part)):
        if _ZERO <= part[at] <= _NINE:
            digits += 1
        elif part[at] == _DASH and (at == 8 or at == 13 or at == 18 or at == 23):
            dashes += 1
        elif not _A <= part[at] | _LOWER_CASE <= _F:
            return False
    if dashes:
        return dashes == 4 and len(part) == 36
    return digits == len(part) > 0 or len(part) >= _SHORTEST_HASH
