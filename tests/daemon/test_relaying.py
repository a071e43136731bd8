"""Links across partitions: the stages in memory, running at any pace and crashing at any time."""

import copy
import random
from collections import Counter

import cramjam
import orjson
import pytest

from streamclust.daemon.clustering import Clustering
from streamclust.daemon.forwarding import Forwarding
from streamclust.kafka.layout import Layout, ScatteredError
from streamclust.kafka.topics import Shape
from tests.daemon.test_stages import model, record, sent  # noqa: F401
from tests.feeds.test_hl7 import message
from tests.links.shop import ORDER, START, as_finals, closing, jostled, shop, shown

PARTITIONS = 4
SHOP = {"preset": "segment", "outcome": f"bought=has {ORDER}", "gap": "30m", "lateness": None}


class Reader:
    """A stage, the records of its partition, and what its checkpoints have committed."""

    def __init__(self, kind, context, number, records):
        self._new, self.records = lambda: kind(context, number), records
        self._pieces, self._note, self._committed = [], {}, 0
        self._start()

    def read(self, count):
        if records := self.records[self.offset : self.offset + count]:
            self.stage.take(records)
            self.offset += len(records)

    def commit(self):
        checkpoint = self.stage.capture()()
        self._pieces[checkpoint.piece :] = [bytes(cramjam.zstd.decompress(checkpoint.state))]
        self._note, self._committed = copy.deepcopy(self.stage.note), self.offset
        return checkpoint

    def crash(self):
        self.stage.stop()
        self._start()

    def _start(self):
        self.stage, self.offset = self._new(), self._committed
        if self._pieces:
            self.stage.restore(b"".join(self._pieces), "the test")
        self.stage.note = copy.deepcopy(self._note)
        self.stage.start()


def run(context, bodies, rng):
    """The finals of an unkeyed topic. Some readers are far quicker than others."""
    context.layout = Layout(PARTITIONS, PARTITIONS, True)
    context.shapes = dict.fromkeys(context.shapes, Shape(PARTITIONS, 1))
    inputs, regrouped, finals = *([[] for _ in range(PARTITIONS)] for _ in "ab"), []
    for body in bodies:
        (its := rng.choice(inputs)).append(record(body, len(its)))
    readers = [Reader(Forwarding, context, *each) for each in enumerate(inputs)]
    readers += [Reader(Clustering, context, *each) for each in enumerate(regrouped)]

    def commit(reader):
        checkpoint = reader.commit()
        finals.extend(orjson.loads(each.value) for each in sent(checkpoint, "s.assignments"))
        for number, records in enumerate(regrouped):
            records += sent(checkpoint, "s.regrouped", number)

    paces = [rng.choice([1, 3, 10]) for _ in readers]
    while any(each.offset < len(each.records) for each in readers[:PARTITIONS]):
        [reader] = rng.choices(readers, paces)
        reader.read(rng.randint(1, 150))
        if rng.random() < 0.05:
            reader.crash()
        elif rng.random() < 0.5:
            commit(reader)
    for reader in readers + readers[PARTITIONS:] * 2:
        reader.crash()  # a new stage reports to every partition at once
        reader.read(len(reader.records))
        commit(reader)
    return [each for each in finals if not each["key"].startswith("last-")]


@pytest.mark.parametrize("seed", range(2))
def test_every_visit_of_the_shop_is_whole(instance, model, seed):  # noqa: F811
    (calls, truth), context = shop(200, seed), instance(True, **SHOP)
    context.install(model)
    calls = jostled(calls, 20, seed) + closing(START + 24_000)
    assert shown(run(context, map(orjson.dumps, calls), random.Random(seed))) == as_finals(truth)


def test_merged_patients_meet_in_the_survivors_partition(instance, model):  # noqa: F811
    context, events = instance(True, preset="hl7", gap="3h", lateness=None), []
    context.install(model)
    for n in range(80):
        events += [(7 * n + at, "A08", f"old-{n}") for at in (0, 100, 200, 320)]
        events += [
            (7 * n + 150, "A01", f"new-{n}"),
            (7 * n + 300, "A40", f"new-{n}", f"MRG|old-{n}"),
        ]
    events += [(2000 + n, "A08", f"last-{n % 60}") for n in range(800)]

    def adt(number, minute, kind, patient, *segments):
        sent = f"202603{1 + minute // 1440:02}{minute // 60 % 24:02}{minute % 60:02}00"
        return message(f"ADT^{kind}", *segments, number=number, sent=sent, patient=patient)

    finals = run(
        context, [adt(n, *each) for n, each in enumerate(sorted(events))], random.Random(0)
    )
    assert Counter((f["key"], f["length"]) for f in finals) == {
        (f"new-{n}", 6): 1 for n in range(80)
    }


def test_a_keyed_topic_is_read_directly_until_a_link_could_join_two_keys(instance):
    call = {"type": "page", "name": "home", "userId": "ann", "timestamp": START}
    stage = Reader(Clustering, instance(**SHOP), 0, []).stage
    stage.take([record(orjson.dumps(call | {"anonymousId": "device"}))])
    with pytest.raises(ScatteredError):
        stage.take([record(orjson.dumps(call), 1)])
    stage.context.layout = stage.context.layout._replace(deviceless=True)
    stage.take([record(orjson.dumps(call), 1)])
    with pytest.raises(ScatteredError):
        stage.take([record(orjson.dumps(call | {"anonymousId": "device"}), 2)])
    Reader(Clustering, instance(**SHOP, regroup="no"), 0, []).stage.take(
        [record(orjson.dumps(call))]
    )
