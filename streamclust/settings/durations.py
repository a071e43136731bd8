"""Durations as text, for flags and for people."""

_FLAG_UNITS = ("d", 86_400), ("h", 3600), ("m", 60)
_READABLE_UNITS = ("days", 86_400), ("h", 3600), ("min", 60)


def as_flag(seconds: float) -> str:
    """Exactly, as a setting takes it: 100m."""
    whole = (f"{seconds // size:g}{unit}" for unit, size in _FLAG_UNITS if not seconds % size)
    return next(whole, f"{seconds:g}s") if seconds else "0s"


def readable_unit(seconds: float) -> tuple[str, int]:
    """The unit to show so many seconds in, and its size."""
    return next(((u, size) for u, size in _READABLE_UNITS if seconds >= 1.5 * size), ("s", 1))
