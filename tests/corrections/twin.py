"""Feeds with corrections, and a dull account of what they come to."""

from collections import defaultdict
from types import SimpleNamespace

import orjson

from streamclust.columns.events import SECOND
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger

FIELDS = {
    "event_id": ["id"],
    "event_version": ["version"],
    "amend_if": ["op=update"],
    "retract_if": ["op=delete"],
}
_READERS = {}


def record(key, item, ts, id, version=0, op="insert", **more):
    return {"key": key, "item": item, "ts": ts, "id": id, "version": version, "op": op} | more


def events_of(records, settings, first=0, ledger=None):
    """As a topic would give them."""
    messages = [
        SimpleNamespace(value=orjson.dumps(each), offset=first + n, timestamp=0, headers=())
        for n, each in enumerate(records)
    ]
    if _READERS.get("settings") is not settings:  # one takes longer to make than to use
        _READERS.update(settings=settings, reader=MessageReader(settings))
    return _READERS["reader"].events(messages, ledger or Ledger())


def corrected(records):
    """The records that stand: each id's last version, less what a series' correction undoes."""
    ranks = {"insert": 0, "update": 1, "delete": 2}
    latest, inserted = {}, {(r["key"], r["id"]) for r in records if r["op"] == "insert"}
    for each in sorted(records, key=lambda r: (r["version"], ranks[r["op"]])):
        latest.pop((each["key"], each["id"]), None)
        latest[each["key"], each["id"]] = each
    stacks = defaultdict(list)
    for name, each in latest.items():
        stack = stacks[each["key"], each.get("series") or each["id"]]
        if stack and name not in inserted:
            same_time = [other for other in stack if other["ts"] == each["ts"]]
            stack.remove((same_time or stack)[-1])
        if each["op"] != "delete":
            stack.append(each)
    return [each for stack in stacks.values() for each in stack]


def sequences(batches):
    """Each as its key, start and items, and any outcomes."""
    found = []
    for batch in batches:
        outcomes = [c.tolist() for n, c in sorted((batch.details or {}).items()) if "amount" in n]
        starts = (batch.facts["start"] // SECOND).tolist()
        found += zip(batch.keys.to_list(), starts, batch.to_lists(), *outcomes, strict=True)
    return sorted(found)
