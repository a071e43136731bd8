"""What the presets make of their feeds' corrections, from a file and live, in any order."""

import itertools
from collections import Counter
from types import SimpleNamespace

import orjson
import pytest

from streamclust.backfill.linking import linked_whole
from streamclust.columns.events import SECOND
from streamclust.daemon.stored import inherited
from streamclust.daemon.succession import _in_snapshot
from streamclust.daemon.unpublished import Unpublished
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import snapshot_of
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.ingest.sending import as_messages
from streamclust.kafka.bookmarks import Bookmark
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.sequencer import Sequencer
from streamclust.settings import Settings
from streamclust.settings.carried import Carrier
from tests.feeds.test_fhir import concept, resource
from tests.feeds.test_hl7 import message, obx
from tests.ingest.helpers import read_messages


def by_hour(batches):
    return sorted(
        (key, int(time // SECOND // 3600 % 24), item)
        for batch in batches
        for row, key in enumerate(batch.keys.to_list())
        for each in [batch.between(row, row + 1)]
        for time, item in zip(each.times, each.to_lists()[0], strict=True)
    )


@pytest.fixture
def standing(tmp_path):
    """The key, hour and item of each event that is left, however the bodies are read."""

    def agreed(bodies, **given):
        bodies = [each if type(each) is bytes else orjson.dumps(each) for each in bodies]
        (path := tmp_path / "feed").write_bytes(b"\n".join(bodies))
        settings = Settings(**given, gap="2d")
        expected = by_hour(
            [cut([linked_whole(FileSource([path], settings).events(), settings)], settings).batch]
        )
        sent = as_messages(FileSource([path], settings), settings)
        orders = [[body for each in sent for body in each.items.to_bytes()]]
        for order in [*orders, *itertools.islice(itertools.permutations(bodies), 0, None, 5)]:
            events, ledger, _ = read_messages(order, lambda every: every, **given)
            live = Sequencer(settings, live_clock(settings))
            for row in range(events.size):
                assert not live.feed(events.between(row, row + 1))
            assert by_hour(closed := live.finish()) == expected
            assert closed[0].facts["length"].sum() + live.skipped.total() == ledger.events
        return expected

    return agreed


def at(hour):
    return f"2026-03-02T{hour:02d}:00:00Z"


def observation(id, code, hour, status="final", **meta):
    fields = {"code": concept(code), "effectiveDateTime": at(hour), "status": status}
    return resource("Observation", id=id, meta=meta, **fields)


@pytest.mark.parametrize("meta", [None, "versionId", "lastUpdated"])
def test_fhir_resources_are_corrected_and_entered_in_error(standing, meta):
    first, second = (
        {meta: str(n) if meta == "versionId" else at(n)} if meta else {} for n in (9, 10)
    )
    feed = [
        observation("a", "wrong", 8, **first),
        observation("a", "right", 7, "corrected", **second),
        observation("b", "mistaken", 9, **first),
        resource("Observation", id="b", status="entered-in-error", meta=second),
    ]
    assert standing(feed, preset="fhir") == [("p1", 7, "Observation:right")]


@pytest.mark.parametrize(
    ("status", "left"), [("in-progress", [("p1", 8, "Encounter:IMP")]), ("entered-in-error", [])]
)
def test_an_encounters_end_goes_with_its_version(standing, status, left):
    stay = resource("Encounter", id="e", **{"class": {"code": "IMP"}})
    done = {"status": "finished", "period": {"start": at(8), "end": at(12)}}
    undone = {"status": status, "period": {"start": at(8)}, "meta": {"versionId": "2"}}
    feed = [stay | done | {"meta": {"versionId": "1"}}, stay | undone, observation("e", "x", 9)]
    assert standing(feed, preset="fhir") == [*left, ("p1", 9, "Observation:x")]


def adt(event, hour, occurred="", visit="v1"):
    segments = f"EVN|{event}|||||{occurred and f'20260302{occurred:02d}'}", f"PV1{'|' * 19}{visit}"
    return message(f"ADT^{event}", *segments, number=hour, sent=f"20260302{hour:02d}")


@pytest.mark.parametrize(
    ("feed", "left"),
    [
        ([adt("A01", 1), adt("A01", 2, visit="v2"), adt("A11", 3)], [(2, "A01")]),
        ([adt("A04", 1), adt("A11", 2), adt("A11", 2), adt("A01", 3)], [(3, "A01")]),
        ([adt("A02", 1), adt("A02", 2), adt("A12", 3), adt("A02", 4)], [(1, "A02"), (4, "A02")]),
        ([adt("A02", 1), adt("A02", 2), adt("A12", 3, occurred=1)], [(2, "A02")]),
        ([adt("A03", 5, 4), adt("A13", 6, 4), adt("A03", 7, 4), adt("A12", 8)], [(4, "A03")]),
    ],
)
def test_hl7_cancellations(standing, feed, left):
    assert standing(feed, preset="hl7") == [("7", hour, f"ADT:{each}") for hour, each in left]


def results(hour, *segments, order="9"):
    request = f"OBR|1||{order}|CHEM|||2026030201"
    return message("ORU^R01", request, *segments, number=hour, sent=f"20260302{hour:02d}")


@pytest.mark.parametrize("order", ["9", ""])
def test_hl7_results_that_are_corrected_deleted_or_wrong(standing, order):
    feed = [
        results(2, obx("K", 7, flag="H"), obx("NA", 1), obx("CL", 1), obx("UR", 1), order=order),
        results(3, obx("K", 4, status="C"), obx("NA", status="D"), order=order),
        results(4, obx("CL", status="W"), obx("UR", status="C", at="2026030202"), order=order),
    ]
    assert standing(feed, preset="hl7") == [("7", 1, "OBX:K"), ("7", 2, "OBX:UR")]


def test_hl7_a_final_replaces_a_preliminary_and_no_other_result(standing):
    feed = [
        results(2, obx("K", 7, flag="H", status="P")),
        results(3, obx("K", 4), obx("K", 5, at="2026030202")),
        results(4, obx("K", 2, flag="L"), order="10"),
    ]
    left = [("7", 1, "OBX:K"), ("7", 1, "OBX:K:L"), ("7", 2, "OBX:K")]
    assert standing(feed, preset="hl7") == left


DEBEZIUM = {"preset": "debezium", "key": "after.stay", "item": "after.step"}


def change(op, hour, before=None, after=None):
    rows = [
        row and dict(zip(["id", "stay", "step", "at"], row, strict=False))
        for row in (before, after)
    ]
    source = {"ts_ms": 1772409600000 + hour * 3_600_000, "table": "moves"}
    return {"payload": {"op": op, "before": rows[0], "after": rows[1], "source": source}}


def test_debezium_updates_deletes_and_moves(standing):
    first, moved, other = (1, "s1", "a", at(1)), (1, "s2", "b", at(3)), (2, "s1", "c", at(2))
    feed = [change("c", 4, None, first), change("u", 5, first, moved)]
    feed += [change("r", 4, None, other), change("d", 6, other)]
    assert standing(feed, time="after.at or source.ts_ms", **DEBEZIUM) == [("s2", 3, "b")]


def test_debezium_an_update_with_no_time_of_its_own_keeps_the_rows(standing):
    feed = [change("c", 1, None, (1, "s", "typo")), change("u", 5, None, (1, "s", "a"))]
    feed += [change("d", 2, (2, "s", "b")), change("c", 3, None, (2, "s", "again"))]
    assert standing(feed, **DEBEZIUM) == [("s", 1, "a"), ("s", 3, "again")]


@pytest.mark.parametrize("before", [(1,), (1, 0, "", 0), (1, "0000-00", None)])
def test_debezium_a_delete_needs_only_the_primary_key(standing, before):
    feed = [change("c", 1, None, (1, "s", "a")), change("c", 2, None, (2, "s", "b"))]
    feed += [change("d", 3, before), change("c", 4, None, (1, "t", "again"))]
    assert standing(feed, **DEBEZIUM) == [("s", 2, "b"), ("t", 4, "again")]


@pytest.mark.parametrize("place", ["table", "schema", "db", "name"])
def test_debezium_a_delete_leaves_the_same_id_elsewhere(standing, place):
    feed = [change("c", 1, None, (1, "s", "a")), change("d", 3, (1,))]
    feed.append(change("c", 2, None, (1, "t", "b")))
    feed[-1]["payload"]["source"][place] = "other"
    assert standing(feed, **DEBEZIUM) == [("t", 2, "b")]


def test_a_retraction_that_names_no_event_is_counted():
    _, ledger, _ = read_messages([change("d", 1, (None, "s")), change("t", 2), None], **DEBEZIUM)
    assert ledger.skipped == Counter(bad_correction=1, filtered=1, null=1)
    # Elsewhere, different keys may use the same ids.
    _, ledger, _ = read_messages([{"id": 1, "op": "d"}], event_id="id", retract_if="op=d")
    assert ledger.skipped == Counter(bad_correction=1)


@pytest.mark.parametrize("stored_format", [1, 2])
def test_a_service_begun_without_corrections_keeps_running_without(stored_format):
    before = {"event_id": ["after.id", "source.table"], "keep_if": ["op=r,c"]}
    stored = {name: before[name] for name in list(before)[:stored_format]}
    settings = Settings(**DEBEZIUM)
    kept = inherited(settings, Pseudonyms(settings), stored)
    assert not kept.has_corrections
    assert kept.keep_if == ["op=r,c"]
    assert inherited(
        settings, Pseudonyms(settings), settings.carried(Carrier.STATE)
    ).has_corrections


def test_a_successor_reads_the_update_that_stands_again():
    feed = [change("c", 1, None, (1, "s", "typo")), change("u", 5, None, (1, "s", "a"))]
    settings, events = Settings(**DEBEZIUM, gap="2d"), read_messages(feed, **DEBEZIUM)[0]
    (partition := Partition(settings)).feed(events)
    old = SimpleNamespace(settings=settings, topics=SimpleNamespace(state="state"))
    left = Unpublished(*_in_snapshot(snapshot_of(partition)(), old), Bookmark.of({"offset": 2}))
    assert left.events(events).items.to_list() == ["a"]
