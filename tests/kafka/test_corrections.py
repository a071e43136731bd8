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
