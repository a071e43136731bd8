"""Corrections on a real broker: the provisional follows, and a late one has a topic of its own."""

import orjson
import pytest

from scripts.harness import eventually

FLAGS = "--event-id=id", "--event-version=v", "--amend-if=v>1", "--retract-if=item=void"


@pytest.mark.parametrize("regroup", ["no", "yes"])
def test_a_late_correction_is_published_once_and_its_final_stays(service_of, shop, regroup):
    service = service_of(1)
    flags = *shop.frozen, *FLAGS, "--max-outage=1d", f"--regroup={regroup}"
    events = [event | {"id": number, "v": 1} for number, event in enumerate(shop.events)]
    first, last = events[0], events[-1]
    fresh = [last | {"key": key, "id": n} for key in ("kept", "emptied") for n in (1, 2)]
    service.produce(events + fresh)
    daemon = service.start(*flags)

    def current():
        records = service.broker.records(f"{service.name}.current")
        return {record.key.decode(): orjson.loads(record.value) for record in records}

    def late():
        return service.broker.read(f"{service.name}.corrections")

    eventually(lambda: service.finals() and {"kept", "emptied"} <= current().keys(), 240)
    eventually(lambda: current()[first["key"]]["final"])
    changes = [each | {"item": "void", "ts": None} for each in fresh[1:]]
    service.produce([*changes, first | {"item": "other", "v": 2}])
    eventually(late)
    assert daemon.metric("corrections_late_total") == 1
    assert [current()[key]["length"] for key in ("kept", "emptied")] == [1, 0]

    daemon.process.kill()
    service.produce([first | {"item": "other", "v": 2}, first | {"item": "void", "v": 3}])
    service.start(*flags)
    eventually(lambda: len(late()) > 1, 240)
    [final] = (row for row in service.finals() if row["key"] == first["key"])
    source = {"sequence": final["sequence"], "key": first["key"], "topic": service.topic}
    source |= {"partition": 0, "offset": len(events) + len(fresh) + len(changes)}
    assert late() == [
        source | {"action": "replace", "item": "other", "time": final["start"]},
        source | {"action": "remove", "item": None, "time": None, "offset": source["offset"] + 2},
    ]
    assert current()[first["key"]] == final


@pytest.mark.parametrize("keyed_by", ["row", "stay"])
def test_a_delete_with_only_its_id_finds_its_partition(service_of, shop, keyed_by):
    service, rows = service_of(3), []
    for n in range(1, 121):
        rows.append({"id": n, "stay": f"s{n % 30}", "step": "home", "at": 1_700_000_000 + n})
    later = [rows[0] | {"id": -n, "stay": f"t{n}", "at": 1_700_009_000} for n in range(1, 200)]

    def produce(op, side, rows):
        keys = [str(row.get(keyed_by, row["id"])) for row in rows]
        service.produce(
            [{"key": k, "op": op, side: row} for k, row in zip(keys, rows, strict=True)]
        )

    produce("c", "after", rows)
    fields = "--key=after.stay", "--item=after.step", "--time=after.at"
    service.start(*shop.frozen, "--preset=debezium", *fields)
    service.checkpointed(len(rows))
    produce("d", "before", [{"id": n} for n in range(1, 31)])
    service.checkpointed(len(rows) + 30)
    produce("c", "after", later)
    assert [final["length"] for final in service.finals(30)] == [3] * 30
