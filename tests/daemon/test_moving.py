"""Open sequences leave one partition as events, and go on in another as they were."""

from types import SimpleNamespace

import numpy as np

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.daemon.moving import opened
from streamclust.daemon.unpublished import ANY_TIME, Unpublished
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from streamclust.kafka.bookmarks import Bookmark
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.handover import open_events
from streamclust.settings import Settings

SETTINGS = Settings(gap=1000, attributes=["ward"], value="v", event_id=["id"], tie_break=["t"])


def events(count=300):
    rng = np.random.default_rng(0)
    rows = [(f"k{rng.integers(20)}", f"i{rng.integers(9)}", n // 3) for n in range(count)]
    return Events.of(rows)._replace(
        ties=Texts.of(map(str, rng.integers(5, size=count))),
        ids=rng.integers(1, 1 << 60, count).astype(np.uint64),
        values=rng.random(count),
        attributes={"ward": Texts.of(rng.choice(["", "A", "B"], count).tolist())},
    )


def plain(batch):
    columns = batch.columns().items()
    return {name: c.to_list() if isinstance(c, Texts) else c.tolist() for name, c in columns}


def test_open_events_come_out_of_a_snapshot_as_they_went_in():
    partition = Partition(SETTINGS)
    assert open_events(partition.open).size == 0
    partition.feed(events())
    stored = opened(snapshot_of(partition)(), SETTINGS, "the test")
    assert plain(open_events(stored.open)) == plain(events())


def test_a_successor_takes_only_the_unpublished_events_of_a_message():
    left = Unpublished(np.array([3, 5]), np.array([2_000_000, ANY_TIME]), Bookmark(7))
    records = [SimpleNamespace(offset=offset) for offset in range(2, 9)]
    assert (left.first.offset, [r.offset for r in left.records(records)]) == (3, [3, 5, 7, 8])
    pairs = Events.of([("k", item, 1 + n % 2) for n, item in enumerate("abcdef")])
    pairs = pairs._replace(positions=np.repeat([3, 5, 7], 2))
    assert left.events(pairs).items.to_list() == list("bcdef")


def test_a_regrouped_partition_takes_an_earlier_snapshot_without_its_open_sequences():
    before = Partition(SETTINGS)
    before.feed(Events.of([("ann", "a", 0)]))
    before.finish()
    before.feed(events())
    after = Partition(SETTINGS, clock=live_clock(SETTINGS, 2))
    restore_partition(after, snapshot_of(before)(), None, "the test")
    after.forget_open(live_clock(SETTINGS, 2))
    assert after.progress == before.progress._replace(events=1, open=0)
    after.feed(open_events(before.open))
    assert (after.progress, after.open.late) == (before.progress, 0)
    assert after.window.batches()[0].to_lists() == [["a"]]
