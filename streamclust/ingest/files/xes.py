"""XES event logs. Fields are named as in pm4py's exports: those of a trace start with case:"""

from collections.abc import Iterable, Iterator
from typing import Any
from xml.parsers import expat

import pyarrow as pa

from streamclust.ingest.files.content import MAX_LINE_BYTES, Content
from streamclust.ingest.files.table import Block, blocks_of
from streamclust.ingest.records import USABLE

_DEEPEST = 100


class Xes:
    """A table of a log's events, each with the attributes of its trace."""

    sampled = True

    def __init__(self, content: Content, recoded: bool) -> None:
        self.path, self._content = content.path, content
        self._encoding = "utf-8" if recoded else None  # or else what the file declares
        log = _Log(self._encoding)
        log.feed(content.head, last=False)
        self.fields = _fields_of([log.trace, *log.in_trace, *log.done])

    def read(self, fields: list[str]) -> Iterator[Block]:
        return blocks_of(((event, USABLE) for event in self._events()), fields)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(_fields_of(self._events())))

    def place(self, row: int) -> str:
        return f"event {row + 1}"

    def _events(self) -> Iterator[dict[str, str]]:
        log = _Log(self._encoding)
        for chunk in self._content.chunks():
            log.feed(chunk, last=False)
            yield from log.done
            log.done.clear()
        log.feed(b"", last=True)
        yield from log.done


def _fields_of(events: Iterable[dict[str, str]]) -> list[str]:
    return list(dict.fromkeys(field for event in events for field in event))


class _Log:
    """Collects events as their traces end. Attributes nested in others are passed over."""

    def __init__(self, encoding: str | None) -> None:
        self.trace: dict[str, str] = {}
        self.in_trace: list[dict[str, str]] = []
        self.done: list[dict[str, str]] = []
        self._open: list[str] = []
        self._fed = 0
        self._parser = parser = expat.ParserCreate(encoding)
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.StartDoctypeDeclHandler = self._doctype

    def feed(self, chunk: bytes, last: bool) -> None:
        try:
            self._parser.Parse(chunk, last)
        except (expat.ExpatError, LookupError) as error:
            raise ValueError(f"it is not valid XML in its --encoding: {error}") from None
        self._fed += len(chunk)
        if self._fed - self._parser.CurrentByteIndex > MAX_LINE_BYTES:
            raise ValueError(f"an element is longer than {MAX_LINE_BYTES >> 20} MB")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, above = tag.rpartition(":")[2], self._open
        if above == ["log", "trace", "event"]:
            if "key" in attributes:
                self.in_trace[-1][attributes["key"]] = attributes.get("value", "")
        elif above == ["log", "trace"]:
            if tag == "event":
                self.in_trace.append({})
            elif "key" in attributes:
                self.trace[f"case:{attributes['key']}"] = attributes.get("value", "")
        elif above == ["log"] and tag == "event":
            self.done.append({})  # of no trace, so it is counted as having no key
        elif not above and tag != "log":
            raise ValueError(f"it is XML that starts with <{tag}>, and XES starts with <log>")
        elif len(above) > _DEEPEST:
            raise ValueError(f"its elements are nested more than {_DEEPEST} deep")
        above.append(tag)

    def _end(self, _: str) -> None:
        if self._open == ["log", "trace"]:
            self.done += [self.trace | event for event in self.in_trace]
            self.trace, self.in_trace = {}, []
        self._open.pop()

    def _doctype(self, *_: Any) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could name files or expand without end")
