"""Any mix of updates, retractions, links, erasures and restores leaves the sequences, supports and
sums of the corrected feed from scratch."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from streamclust.backfill.linking import linked_whole
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.engine.storage import increments
from streamclust.engine.storage.snapshot import restore_partition
from streamclust.ingest.records import Ledger
from streamclust.sequencing import open as open_module
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.erasures import Erasures
from streamclust.settings import Settings
from tests.corrections.twin import FIELDS, corrected, events_of, record, sequences
from tests.engine.test_increments import Shelf
from tests.engine.test_running_stats import recount

pytestmark = pytest.mark.filterwarnings("ignore:.* apply to Engine")  # but to the reader

PEOPLE, SECONDS = 16, 900
SHIFT, DELAY = 10, 20  # the most by which a version moves its event, and by which it comes late
LATENESS = 2 * SHIFT + DELAY + 5  # so that every correction finds its sequence open
PLAIN = {"gap": 15, "lateness": LATENESS, "end_item": ["end"], "time_unit": "s"}
PLAIN |= {"drop": ["^hidden$"], "outcome": ["spent=sum amount"]}
PLAIN |= {"k": 3, "first_fit_at": 30, "recluster_every": 90, "refresh_every": 20}
LINKS = {
    "none": {},
    "merges": {"merged_from": "was"},
    "logins": {"person": "person", "follow_logins": "1d", "link_if": ["item=identify"]},
}


class Story(NamedTuple):
    """All the records about one event, or one series, of a person."""

    person: int
    born: int
    records: list


class World:
    """Person n has the key pn, which may take in a temporary one; or else one device or two."""

    def __init__(self, rng, links):
        self.rng, self.links, self.numbers = rng, links, itertools.count(1)
        self.erasures = {rng.randrange(200, SECONDS): rng.randrange(PEOPLE) for _ in range(4)}
        self.stories, self.identified = [], {}
        for now in range(100, SECONDS):
            self.identified.pop(self.erasures.get(now), None)
            person = rng.randrange(PEOPLE)
            # An erasure covers all that is under way, and what follows it starts afresh.
            if not any(who == person and 0 <= now - at < 80 for at, who in self.erasures.items()):
                self.stories.append(Story(person, now, self.story(person, now)))

    def story(self, person, now):
        rng, key = self.rng, f"p{person}"
        if self.links == "merges" and rng.random() < 0.15:
            former = f"t{person}-{now}"
            merge = record(key, "merge", now, next(self.numbers), was=former)
            return [merge, *self.versions([former, key], person, now)]
        if self.links != "logins":
            return self.versions([key], person, now)
        device = f"d{person}-{rng.randrange(1 + person % 2)}"
        if rng.random() < 0.2 or person not in self.identified:
            self.identified.setdefault(person, now)
            return [record(device, "identify", now, next(self.numbers), person=key)]
        if rng.random() < 0.7:
            return self.versions([device], person, now)
        from_server = [each | {"person": key} for each in self.versions([key], person, now)]
        has_one_device = person % 2 == 0 and now - self.identified[person] > 2 * LATENESS
        return from_server if has_one_device else from_server[:1]

    def versions(self, keys, person, now):
        rng, id, records = self.rng, next(self.numbers), []
        series = f"s{id}" if rng.random() < 0.3 else None
        for number in range(rng.choice([1, 1, 2, 3, 5])):
            op = rng.choice(["update", "update", "delete", "insert"]) if number else "insert"
            id = next(self.numbers) if series and rng.random() < 0.8 else id
            item = rng.choice([*["abc", "def", "ghi"][person % 3] * 3, "z", "end", "hidden"])
            time = now + rng.randint(-SHIFT, SHIFT)
            more = {"amount": rng.randrange(1, 9), "series": series}
            records.append(record(rng.choice(keys), item, time, id, number, op, **more))
        return records + rng.sample(records, rng.random() < 0.2)  # one is sent again

    def arrivals(self):
        timed = [
            (story.born + self.rng.uniform(0, DELAY), each)
            for story in self.stories
            for each in story.records
        ]
        return sorted(timed + [(at, who) for at, who in self.erasures.items()], key=lambda e: e[0])

    def erasure(self, person, now):
        its = [each for story in self.stories if story.person == person for each in story.records]
        has_one_device = self.links == "logins" and person % 2 == 0  # which the person leads to
        keys = [] if has_one_device else {each["key"] for each in its}
        return Erasures.of(Texts.of(keys), Texts.of([f"p{person}"]), (now + 50) * SECOND)

    def unerased(self):
        gone = {who: at for at, who in sorted(self.erasures.items())}
        return [story for story in self.stories if story.born > gone.get(story.person, 0)]

    def from_scratch(self):
        """As if every id had been right from the start, and no record had needed correcting."""
        records = []
        for story in self.unerased():
            merged = {each["was"]: each["key"] for each in story.records if "was" in each}
            records += corrected(
                [r | {"key": merged.get(r["key"], r["key"])} for r in story.records]
            )
        return sorted(records, key=lambda each: each["ts"])


def lived(world, settings):
    """An engine that has been through it all, in batches of any size; and the finals' events."""
    rng, engine, ledger = world.rng, Engine(settings, thorough=False), Ledger()
    shelf, batch, said = Shelf(engine.partition), [], []
    for now, arrival in [*world.arrivals(), (SECONDS, None)]:
        is_record = isinstance(arrival, dict)
        batch += [arrival] * is_record
        if is_record and rng.random() > 0.05:
            continue
        if batch:
            events, batch = events_of(batch, settings, ledger.read, ledger), []
            said += engine.feed(events, patience=rng.choice([0, 50]))
        if isinstance(arrival, int):
            engine.erase(world.erasure(arrival, now))
        said += engine.learn() if rng.random() < 0.5 else []
        snapshot = shelf.checkpoint()
        if rng.random() < 0.2:
            said += restore_partition(
                partition := Partition(settings), snapshot, engine.model, "it"
            )
            engine.add(0, partition)
            shelf = Shelf(partition)
    finals = [each.traces for each in said + engine.finish() if each.final]
    in_finals = sum(int(batch.facts["length"].sum()) for batch in finals)
    assert in_finals + engine.counts.skipped.total() + ledger.skipped.total() == ledger.read
    assert engine.counts.late_corrections == 0
    return engine, finals


def learnt(engine):
    partition = engine.partition
    assert partition.catch_up()
    stats, window = partition.scoring.stats, partition.window.batches()
    members = sorted(e for b in window for e in zip(b.facts["id"], b.to_lists(), strict=True))
    return members, stats.supports.tolist(), stats.sums.tolist(), stats.sizes.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_leaves_what_the_corrected_feed_would(seed, monkeypatch):
    monkeypatch.setattr(increments, "FAN_IN", 3)
    monkeypatch.setattr(open_module, "_FEWEST_TO_COMPACT", 8)
    world = World(random.Random(seed), links := list(LINKS)[seed % 3])
    plain = Settings(**PLAIN, **LINKS[links])
    settings = Settings(**PLAIN, **LINKS[links], **FIELDS, event_series="series")
    engine, finals = lived(world, settings)

    scratch = Engine(plain, engine.model)
    expected = scratch.feed(events_of(world.from_scratch(), plain), False) + scratch.finish()
    expected = sequences(each.traces for each in expected)
    assert learnt(engine) == learnt(scratch)
    supports, sums, _ = recount(engine.partition)
    assert learnt(engine)[1:3] == (supports, sums.tolist())
    # Finals that were published before an erasure stay published.
    extra = Counter(map(str, sequences(finals)))
    extra.subtract(map(str, expected))
    assert min(extra.values()) == 0
    erased = tuple(
        f"('{kind}{who}{end}" for who in world.erasures.values() for kind, end in ("p'", "d-")
    )
    assert all(each.startswith(erased) for each in +extra)
    assert min(engine.counts.skipped[why] for why in ("superseded", "duplicate", "erased")) > 0

    records = [each for story in world.unerased() for each in story.records]
    np.random.default_rng(seed).shuffle(records)
    whole = linked_whole([events_of(records, settings)], settings)
    assert sequences([cut([whole], settings).batch]) == expected
