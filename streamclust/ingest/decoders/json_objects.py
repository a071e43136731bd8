"""One JSON object a body."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from streamclust.columns.byte_strings import Lines
from streamclust.columns.ragged import take_spans
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.decoders.json_parsing import MAX_JSON_BYTES, parse_objects
from streamclust.ingest.decoders.json_scan import Found, Paths, scan
from streamclust.ingest.decoders.nested import as_texts
from streamclust.ingest.decoders.protocol import Columns, Decoded, Fields
from streamclust.ingest.records import FLAW, Flaws

# A scan has a cost to start, and a small input should not wait for its kernel to be compiled.
WORTH_SCANNING = 1 << 15  # bytes
_PARSED_AT_ONCE = 100  # values; more would live long enough to set off the garbage collector


class JsonDecoder:
    """Reads a JSON object of at most `limit` bytes from each body."""

    def __init__(self, limit: int = MAX_JSON_BYTES) -> None:
        self._limit = limit

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        if not (fields and _worth_scanning(bodies)):
            return parse_objects(bodies, self._limit)
        found, flaws = scanner_for(fields).read(columns.ended_lines(bodies), self._limit)
        for row in np.flatnonzero(flaws).tolist():
            flaws[row] = FLAW["null"] if bodies[row] is None else flaws[row]
        return Columns(found, flaws)


def _worth_scanning(bodies: Sequence[bytes | None]) -> bool:
    """Lines come to a service, which has the kernel ready."""
    return isinstance(bodies, Lines) or sum(map(len, filter(None, bodies))) >= WORTH_SCANNING


class Scanner:
    """Gives the columns that parsing would, but parses only the bodies that a scan leaves to it."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        # A name with a dot in it is first looked up as it is, and then as a path.
        spellings = {field: dict.fromkeys([(field,), tuple(field.split("."))]) for field in fields}
        self._paths, nodes = Paths.of([path for each in spellings.values() for path in each])
        self._nodes = {field: [nodes[path] for path in each] for field, each in spellings.items()}

    def read(self, bodies: Texts, limit: int = MAX_JSON_BYTES) -> tuple[dict[str, Texts], Flaws]:
        """Each body must end in a line feed, which is no part of it."""
        found = scan(bodies, self._paths)
        settled = found.settled & (columns.sizes(bodies) <= limit)
        settled &= columns.valid_utf8(bodies)
        others = np.flatnonzero(~settled)
        found.stops[:, others], found.unparsed[:, others] = 0, False
        texts, met = dict.fromkeys(self._nodes, Texts.blank(bodies.size)), found.met.tolist()
        for name, spellings in self._nodes.items():
            if nodes := [node for node in spellings if met[node]]:
                texts[name] = _column(bodies, found, nodes)
        flaws = np.zeros(bodies.size, np.int8)
        if len(others):
            parsed = parse_objects([body[:-1] for body in bodies.take(others).to_bytes()], limit)
            flaws[others] = parsed.flaws
            texts = {f: columns.put(each, others, parsed.column(f)) for f, each in texts.items()}
        return texts, flaws


scanner_for = functools.cache(Scanner)


def _column(bodies: Texts, found: Found, nodes: list[int]) -> Texts:
    flat, deep = nodes[0], nodes[-1]
    parts: list[Any] = [found.starts, found.stops, found.unparsed]
    starts, stops, is_json = (
        each[deep] if flat == deep else np.where(found.stops[flat], each[flat], each[deep])
        for each in parts
    )
    texts = Texts(*take_spans(bodies.data, starts, stops))
    if not np.count_nonzero(is_json):
        return texts
    rows = np.flatnonzero(is_json)
    unparsed = texts.take(rows)
    slices = (
        unparsed.between(at, at + _PARSED_AT_ONCE) for at in range(0, len(rows), _PARSED_AT_ONCE)
    )
    return columns.put(texts, rows, Texts.join(list(map(_respelt, slices))))


def _respelt(texts: Texts) -> Texts:
    written = b"[%s]" % b",".join(texts.to_bytes())
    values = orjson.loads(written)
    unchanged = {list, float}.issuperset(map(type, values)) and orjson.dumps(values) == written
    return texts if unchanged else as_texts(values)
