"""Where reading stopped, with enough of the last record to tell that the topic is the same."""

import zlib
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from streamclust.kafka.reading import read


class Bookmark(NamedTuple):
    """The next offset to read, and the offset, timestamp and checksum of the last record."""

    offset: int
    last: list[int] | None = None

    @staticmethod
    def after(record: Any) -> "Bookmark":
        return Bookmark(record.offset + 1, _fingerprint(record))

    @staticmethod
    def of(note: dict[str, Any]) -> "Bookmark":
        return Bookmark(note["offset"], note.get("last"))

    async def fits(
        self, reader: Any, source: TopicPartition, bounds: tuple[int, int], compacted: bool
    ) -> bool:
        """A topic made anew starts again at offset 0, and may well have grown past this one."""
        oldest, end = bounds
        if self.offset > end:
            return False
        if self.last is None or self.last[0] < oldest:
            return True
        found = [r async for rs in read(reader, source, self.last[0], self.last[0] + 1) for r in rs]
        return _fingerprint(found[0]) == self.last if found else compacted


def _fingerprint(record: Any) -> list[int]:
    return [record.offset, record.timestamp, zlib.crc32(record.value or b"")]
