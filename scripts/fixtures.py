"""Write what this release stores, and what that must answer, to tests/formats/FORMAT.

Run `python -m scripts.fixtures` once a new format is final. A released format's folder is never
written again: later releases must open it as it is. The tests use the functions here to read it.
"""

import gzip
import shutil
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import orjson

import streamclust
from scripts.harness import ROOT
from streamclust import Engine, Events, Settings
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import FORMAT
from streamclust.engine.storage.increments import Chain
from streamclust.engine.storage.model_format import dump_model
from streamclust.engine.storage.snapshot import dump_piece, dump_summary, restore_partition
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.clusters import clusters_json
from streamclust.output.lines import json_messages
from streamclust.sequencing.erasure_list import list_text
from streamclust.sequencing.erasures import Erasures
from streamclust.settings.conditions import Use

Json = dict[str, Any]

FOLDER = ROOT / "tests" / "formats"
# Whatever leaves a trace in a model or a snapshot is on.
SETTINGS: Json = {
    "gap": 100,
    "k": 3,
    "top": 60,
    "first_fit_at": 1,
    "attributes": ["side"],
    "person": "user",
    "key": "device or user",
    "follow_logins": "1d",
    "link_if": ["type=identify,alias"],
    "merged_from": "former",
    "event_id": ["id"],
    "event_version": ["version"],
    "retract_if": ["type=delete"],
    "end_item": ["return label"],
    "drop": ["^chat$"],
    "groups": {"filter": "refine", "compare": "refine"},
    "labels": {"faq": "Questions"},
    "timing": True,
    "why": True,
    "outcome": ["chatted=has chat", "spent=sum price", "to pay=from cart to payment"],
    "by": ["side"],
}
_LATER = 10**6  # the offset of the first record that comes after the snapshots
_ERASED_UNTIL = 1300 * SECOND
_CHECKPOINTS = 1050, 1100, 1150, 1200  # seconds into the feed: a base, and increments


def answers_of(model: Model, settings: Json, records: list[Json]) -> list[Json]:
    engine = Engine(_settings(settings), model)
    return _lines(engine.feed(_events(engine, records)) + engine.finish())


def carried_on(snapshot: bytes, model: Model, settings: Json, records: list[Json]) -> Json:
    """What comes of restoring a partition, and feeding it these."""
    engine = Engine(_settings(settings), model, partitions=0)
    partition = Partition(engine.settings)
    answers = restore_partition(partition, snapshot, model, "the fixture")
    answers += engine.add(0, partition) + engine.feed(_events(engine, records, _LATER))
    answers += engine.finish()
    partition.catch_up()
    assert partition.scoring
    stats = partition.scoring.stats
    counts = {"supports": stats.supports.tolist(), "sizes": stats.sizes.tolist()}
    return {"finals": _lines(answers)} | counts


def kept_out(erased: str, settings: Json, records: list[Json]) -> list[Json]:
    """The records that a list of erasures keeps from an engine."""
    engine = Engine(_settings(settings | {"erased": erased}))
    events = _events(engine, records)
    gone = {*events.positions.tolist()} - {*engine.admit(events).positions.tolist()}
    return [records[position] for position in sorted(gone)]


def cards_of(model: Model) -> list[Json]:
    return list(orjson.loads(clusters_json(model))["clusters"])


def fixtures() -> Iterator[tuple[str, bytes]]:
    """The name and content of each file."""
    records = _records(until=1400)
    early = [record for record in records if record["sent"] <= _CHECKPOINTS[-1]]
    late = records[len(early) :]
    expected: Json = {"settings": SETTINGS, "events": late, "models": {}}
    models = {name: _edited_model(name, early) for name in ALGORITHMS}
    for name, model in models.items():
        yield f"{name}.model", dump_model(model)
        answers = answers_of(model, SETTINGS, late)
        expected["models"][name] = {"answers": answers, "clusters": cards_of(model)}
    model = models["bottleneck"]
    for name, known in ("waiting", None), ("scoring", model):
        engine = Engine(_settings(SETTINGS), known)
        snapshot = _checkpointed(engine, early)
        yield f"{name}.snapshot", snapshot
        expected[name] = carried_on(snapshot, model, SETTINGS, late)
    engine.partition.catch_up()
    yield "summary", dump_summary(engine.partition.summary())
    yield "erased", (erased := list_text(engine.erasures, None)).encode()
    expected["progress"] = list(engine.partition.progress)
    expected["erased"] = kept_out(erased, SETTINGS, records)
    unbroken = _lines(engine.feed(_events(engine, late, _LATER)) + engine.finish())
    assert _finals(unbroken) == _finals(expected["scoring"]["finals"]), "a snapshot lost something"
    yield "expected.json", orjson.dumps(expected)


def _records(until: int) -> list[Json]:
    """Clicks, among which are links, merges, orders with no device, and corrections."""
    records = []
    for number, (key, item, time) in enumerate(Feed(SCENARIOS["shop"], 2, seed=0).until(until)):
        user = f"user-{key[-2:]}"
        click = {"device": key, "item": item, "ts": round(time), "sent": time, "id": number}
        records.append(click := click | {"side": key[0], "version": 1})
        later = click | {"sent": time + (150 if number % 5 == 0 else 20), "version": 2}
        if item == "cart":
            records.append(click | {"id": -number, "type": "identify", "user": user})
        elif item == "payment":
            click |= {"device": None, "user": user, "price": number / 10}
        elif item == "login":
            click["user"] = f"old-{user}"
            alias = {"id": -number, "type": "alias", "user": user, "former": click["user"]}
            records.append(later | alias)
        elif number % 11 == 0:
            records.append(later | {"item": "account"})
        elif number % 17 == 0:
            records.append(later | {"type": "delete"})
    return sorted(records, key=lambda record: record["sent"])


def _edited_model(algorithm: str, records: list[Json]) -> Model:
    engine = Engine(_settings(SETTINGS | {"algorithm": algorithm}))
    engine.feed(_events(engine, records))
    engine.learn()
    assert engine.model
    first, *_, last = sorted(engine.model.ids.tolist())
    model = streamclust.merge(streamclust.rename(engine.model, first, "Mine"), first, last)
    return streamclust.pin(streamclust.split(model, first, "length>5"), "Buyers", "has payment")


def _checkpointed(engine: Engine, records: list[Json]) -> bytes:
    chain, pieces, done = Chain(engine.partition), [], 0
    for time in _CHECKPOINTS:
        batch = [record for record in records[done:] if record["sent"] <= time]
        engine.feed(_events(engine, batch, done))
        done += len(batch)
        if not pieces:  # an erasure brings a new base
            buyer = next(each["user"] for each in reversed(batch) if each.get("price"))
            [erased] = engine.erase(Erasures.of(None, Texts.of([buyer]), _ERASED_UNTIL))
            assert erased.open_events + erased.closed_sequences
        number, stored = chain.save()
        assert number == len(pieces), "a base came in the place of an increment"
        pieces.append(b"".join(dump_piece(number, stored)))
        chain.weigh(number, 0 if number else 1)  # so that increments never outweigh the base
    return b"".join(pieces)


def _settings(given: Json) -> Settings:
    settings = Settings(**given)
    settings.put_to(Use("run", given, None))  # an engine would warn of those that read records
    return settings


def _events(engine: Engine, records: list[Json], first_offset: int = 0) -> Events:
    messages: list[Any] = [
        SimpleNamespace(value=orjson.dumps(record), offset=offset, timestamp=0, headers=())
        for offset, record in enumerate(records, first_offset)
    ]
    return MessageReader(engine.settings).events(messages, Ledger())


def _finals(answers: list[Json]) -> dict[str, Json]:
    return {answer["sequence"]: answer for answer in answers if answer["final"]}


def _lines(assignments: list[Assignments]) -> list[Json]:
    return [orjson.loads(line) for each in assignments for line in json_messages(each)]


if __name__ == "__main__":
    files = dict(fixtures())
    shutil.rmtree(folder := FOLDER / str(FORMAT), ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
