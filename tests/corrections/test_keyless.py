"""Deletes that name only their row do what they would with its key."""

import random

import orjson
import pytest

from streamclust.backfill import pieces
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition
from streamclust.output.corrections import correction_messages
from streamclust.settings import Settings
from tests.corrections.twin import events_of, sequences
from tests.engine.test_increments import Shelf

FIELDS = {"preset": "debezium", "key": "after.stay", "item": "after.step", "time": "after.at"}
FIELDS |= {"time_unit": "s", "min_keys": 1}
LOGINS = {"person": "after.user", "follow_logins": "1d", "key": "after.stay or after.user"}


def changes(rng, rows, whole):
    """Inserts, updates and deletes, and the rows that are left."""
    feed, table = [], {}
    for number in range(3 * rows):
        old = table.get(row := rng.randrange(1, rows))
        new = {"id": row, "stay": f"s{row % 9}", "step": rng.choice("abc"), "at": number + 1}
        if old and rng.random() < 0.5:
            change = {
                "op": "d",
                "before": table.pop(row) if whole else {"id": table.pop(row)["id"]},
            }
        else:
            table[row] = new | {"user": f"u{row % 9}"}
            change = {"op": "u" if old else "c", "after": table[row]}
        feed.append(change | {"source": {"lsn": number}})
    return feed, sorted(table.values(), key=lambda row: row["at"])


def expected(table):
    stays = {row["stay"]: [each for each in table if each["stay"] == row["stay"]] for row in table}
    return sorted((key, own[0]["at"], [row["step"] for row in own]) for key, own in stays.items())


@pytest.mark.parametrize("more", [{}, LOGINS])
@pytest.mark.parametrize("seed", range(10))
def test_in_any_order_and_through_restores(seed, more):
    rng, settings = random.Random(seed), Settings(**FIELDS | more, gap="1d")
    feed, table = changes(rng, 40, whole=False)
    feed += rng.sample(feed, 10)
    if seed % 2:
        rng.shuffle(feed)
    shelf, first = Shelf(partition := Partition(settings)), 0
    while first < len(feed):
        batch = feed[first : first + rng.choice([1, 1, 5, 20])]
        partition.feed(events_of(batch, settings, first))
        first, stored = first + len(batch), shelf.checkpoint()
        if rng.random() < 0.2:
            restore_partition(partition := Partition(settings), stored, None, "the test")
            shelf = Shelf(partition)
    assert sequences(partition.sequencer.finish()) == expected(table)


@pytest.mark.parametrize("as_live", [False, True])
def test_a_backfill_in_many_pieces(cli, tmp_path, monkeypatch, as_live):
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 64)
    finals = []
    for whole in False, True:
        feed, table = changes(random.Random(0), 300, whole)
        (path := tmp_path / "changes.jsonl").write_bytes(b"\n".join(map(orjson.dumps, feed)))
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in FIELDS.items()]
        outcome = cli(
            "replay", path, *flags, "--gap=1d", "-k2", "--out=-", *["--as-live"] * as_live
        )
        finals.append(sorted(outcome.out.splitlines()))
    assert finals[0] == finals[1]
    assert sum(orjson.loads(line)["length"] for line in finals[0]) == len(table)


def test_after_the_final_it_is_reported_once():
    settings = Settings(**FIELDS, gap=30, lateness=0)
    rows = [{"id": n, "stay": f"s{n}", "step": "a", "at": 10 * n} for n in range(1, 60)]
    partition = Partition(settings)
    partition.feed(events_of([{"op": "c", "after": row} for row in rows], settings))
    delete, late = {"op": "d", "before": {"id": 2}, "source": {"lsn": 9}}, []
    for offset in 100, 101:
        partition.feed(events_of([delete], settings, offset))
        for each in partition.sequencer.corrections.late:
            late += correction_messages(each, [("events", 0, offset)])
    [closed] = partition.waiting
    sequence = closed.facts["id"][closed.keys.to_list().index("s2")]
    assert [(each["sequence"], each["key"], each["action"], each["offset"]) for each in late] == [
        (f"{sequence:016x}", None, "remove", 100)
    ]
