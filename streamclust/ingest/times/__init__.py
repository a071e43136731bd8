"""From text to microseconds since 1970."""

from streamclust.ingest.times.parsing import BAD, EARLIEST, LATEST

__all__ = ["BAD", "EARLIEST", "LATEST"]
