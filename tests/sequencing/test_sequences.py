"""How events become sequences."""

import numpy as np
import pytest
from pyarrow import csv, json, parquet

from streamclust.columns.batch import END_ITEM, SequenceBatch
from streamclust.columns.events import SECOND, Events
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.model import sampling
from streamclust.sequencing import cutting
from streamclust.sequencing.clock import live_clock, ordered_clock
from streamclust.sequencing.sequencer import Sequencer
from streamclust.settings import Settings
from tests.engine.twin import batches, cut, random_feed, rows, sequences_of


class Feed:
    """An engine with a model from the start, fed by hand."""

    def __init__(self, **settings):
        trainer = Engine(Settings(gap=100))
        trainer.feed(Events.of([("x", "a", 0), ("y", "b", 0)]))
        trainer.finish()
        self.engine = Engine(Settings(**{"gap": 100, "lateness": 0} | settings), trainer.model)
        self.position = 0

    def __call__(self, *events):
        """The keys, lengths and reasons of the finals that these events bring."""
        out = rows(self.engine.feed(Events.of(events, self.position)))
        self.position += len(events)
        return [(r["key"], r["length"], r["reason"]) for r in out if r["final"]]

    def advance(self, time):
        finals = self(*[(f"clock{n}", "a", time) for n in range(12)])
        return [final for final in finals if not final[0].startswith("clock")]


@pytest.mark.parametrize("seed", range(12))
def test_disorder_within_the_lateness_gives_the_sequences_of_sorted_input(seed):
    rng = np.random.default_rng(seed)
    events = random_feed(rng, 1500, disorder=25)
    ends, duration = ["z", "c"][: seed % 3], [None, 90][seed % 2]
    engine = Engine(
        Settings(gap=40, lateness=25, end_item=ends, max_duration=duration, ties="rows")
    )
    out = [each for batch in batches(rng, events) for each in engine.feed(batch)] + engine.finish()
    assert sequences_of(out, events) == cut(events, 40, ends, duration)
    assert engine.partition.open.late == 0
    assert engine.partition.open.events == 0


@pytest.mark.parametrize("seed", range(4))
def test_patience_delays_finals_and_changes_none(seed):
    rng = np.random.default_rng(seed)
    feed, model = list(batches(rng, random_feed(rng, 1500, disorder=60), 8)), Feed().engine.model

    def finals(patience):
        partition = Partition(Settings(gap=40, lateness=25, end_item="z", max_open=24))
        partition.install(model)
        out = [partition.feed(batch, False, patience) for batch in feed] + [partition.wait()]
        found = rows([each for some in out for each in some])
        return sum(map(bool, out)), sorted(found, key=lambda row: row["sequence"])

    (often, prompt), (seldom, patient) = finals(0), finals(100)
    assert patient == prompt
    assert seldom < often


@pytest.mark.parametrize("seed", range(4))
def test_ordered_input_gives_the_same_finals_whatever_the_batches(seed):
    rng = np.random.default_rng(seed)
    events = random_feed(rng, 1500, keys=8)
    results = []
    for largest in 2, 50, 5000:
        engine = Engine(
            Settings(gap=20, end_item="z", max_length=5, k=3, ties="rows"), ordered=True
        )
        out = [each for batch in batches(rng, events, largest) for each in engine.feed(batch)]
        out += engine.finish()
        assert sequences_of(out, events) == cut(events, 20, "z", max_length=5)
        results.append(rows(out))
    assert results[0] == results[1] == results[2]
    assert len({row["sequence"] for row in results[0]}) == len(results[0])


@pytest.mark.parametrize("seed", range(6))
def test_every_event_is_in_one_final_with_an_id_of_its_own_however_wild_the_feed(seed):
    rng = np.random.default_rng(seed)
    events = random_feed(rng, 1000, disorder=400)
    events += events[200:500]  # redelivered
    events.insert(300, ("wrong", "a", 10**9))
    engine = Engine(Settings(gap=30, lateness=5, end_item="z", max_length=6, max_open=15))
    out = [each for batch in batches(rng, events) for each in engine.feed(batch)] + engine.finish()
    positions = np.concatenate([each.traces.positions for each in out])
    assert sorted(positions) == list(range(len(events)))
    ids = [row["sequence"] for row in rows(out)]
    assert len(set(ids)) == len(ids)


def test_a_pause_of_exactly_the_gap_does_not_close():
    feed = Feed()
    feed(("ann", "a", 0))
    assert feed.advance(0) == feed.advance(100) == []
    assert feed.advance(101) == [("ann", 1, "gap")]


def test_one_wrong_clock_closes_nobody():
    feed = Feed()
    feed(("ann", "a", 0))
    feed.advance(0)
    assert feed(*[("wrong", "a", 10**8 + n) for n in range(50)]) == []
    assert feed(("ann", "b", 50)) == []
    assert feed.advance(1000) == [("ann", 2, "gap")]


def test_a_lone_key_closes_by_idleness_which_never_jumps_to_now():
    feed = Feed()
    feed(("ann", "a", 0), ("ann", "b", 10))
    assert feed.engine.wait(99) == []
    assert [(r["length"], r["reason"]) for r in rows(feed.engine.wait(2))] == [(2, "idle")]


def test_a_lone_key_closes_on_its_end_item():
    feed = Feed(end_item="pay")
    assert feed(("ann", "a", 0), ("ann", "pay", 1), ("ann", "a", 2)) == [("ann", 2, "end_item")]


def test_late_events_open_one_new_sequence_and_are_counted():
    feed = Feed()
    feed(("ann", "a", 0))
    feed.advance(0)
    assert feed.advance(120) == [("ann", 1, "gap")]
    assert feed(("ann", "b", 50)) == feed.advance(160) == feed(("ann", "b", 55)) == []
    assert feed.engine.partition.open.late == 2
    assert feed.advance(1000) == [("ann", 2, "gap")]


def test_past_the_limit_the_longest_idle_is_published():
    feed = Feed(max_open=2)
    feed(("ann", "a", 0), ("bob", "a", 1), ("ann", "a", 2))
    assert feed(("cy", "a", 3)) == [("bob", 1, "capacity")]


def test_a_provisional_comes_when_the_answer_changes_and_shares_the_finals_id():
    trainer = Engine(Settings(gap=100, k=2))
    trainer.feed(Events.of((f"{item}{n}", item, 0) for item in "ab" for n in range(5)))
    trainer.finish()
    engine = Engine(Settings(gap=100), trainer.model)
    told = [
        rows(engine.feed(Events.of([("ann", item, n)], n))) for n, item in enumerate("aabbbbbb")
    ]
    first, unusual, second = (row for batch in told for row in batch)
    [final] = rows(engine.finish())
    assert told[0] == [first]
    assert (first["outlier"], unusual["outlier"]) == (False, True)
    assert first["cluster"] == unusual["cluster"] != second["cluster"] == final["cluster"]
    assert first["sequence"] == second["sequence"] == final["sequence"]
    assert (first["final"], first["reason"], final["final"]) == (False, None, True)


def test_keys_and_names_are_forgotten():
    engine = Engine(Settings(gap=10, window=100, k=2))
    for step in range(60):
        events = ((f"k{n}", f"/page/{n}", n) for n in range(3000 * step, 3000 * step + 3000))
        engine.feed(Events.of(events, 3000 * step))
        engine.learn()
    assert engine.partition.open.keys.size < 10_000
    assert engine.partition.open.names.size < 70_000
    window = SequenceBatch.join(engine.partition.window.batches())
    assert window.canonical().to_lists()[-1] == [f"/page/{180_000 - 30}"]


def test_regrouped_events_wait_for_the_slowest_source_unless_it_is_idle():
    settings = Settings(gap=100, lateness=5)
    clock = live_clock(settings, sources=2)
    partition = Partition(settings, clock=clock)
    partition.feed(Events.of([("ann", "a", 0), ("ann", "c", 180)]))
    clock.report(0, 900 * SECOND, 0)
    partition.wait()
    partition.feed(Events.of([("ann", "b", 90)], 2))
    clock.report(1, 90 * SECOND, 0)
    partition.wait()
    assert partition.closed == 0
    clock.report(1, 90 * SECOND, 6 * SECOND)
    clock.report(1, 90 * SECOND, 7 * SECOND)
    partition.wait()
    assert partition.waiting[0].facts["length"].tolist() == [3]


@pytest.mark.parametrize("gap", [None, 1000])
def test_ties_duplicates_repeats_and_bounces(gap):
    events = [("ann", "c", 1), ("ann", "b", 1), ("ann", "a", 0), ("ann", "b", 1), ("ann", "c", 2)]
    batch = Events.of([*events, ("bob", "a", 0), ("bob", "a", 1)])._replace(
        ties=Texts.of(["20", "2", "9", "2", "", "", ""]), ids=np.array([1, 2, 3, 2, 0, 0, 0], "u8")
    )
    settings = Settings(gap=gap, collapse_repeats=True, min_length=2)
    if gap:
        partition = Partition(settings)
        partition.feed(batch)
        partition.finish()
        [traces], skipped = partition.waiting, partition.skipped
    else:
        traces, skipped = cutting.cut([batch], settings)
    assert traces.to_lists() == [["a", "b", "c"]]
    assert traces.facts["length"].tolist() == [4]
    assert skipped == {"duplicate": 1, "too_short": 2}


def test_whole_sequences_come_from_rows_in_any_order():
    rng = np.random.default_rng(0)
    events = random_feed(rng, 2000, disorder=10_000)
    traces, _ = cutting.cut(batches(rng, events), Settings(ties="rows"))
    found = zip(traces.keys.to_list(), traces.to_lists(), strict=True)
    assert sorted(found) == [(key, items) for key, _, items in cut(events)]


@pytest.mark.parametrize("seed", range(12))
def test_finite_input_is_cut_as_a_stream_in_time_order_is(seed):
    rng = np.random.default_rng(seed)
    events = Events.of(random_feed(rng, 1500, disorder=10_000))
    settings = Settings(
        gap=[40, None][seed % 4 == 3],
        end_item=["z", "c"][: seed % 3],
        max_duration=[None, 90][seed % 2],
        max_length=[5, 1000][seed % 5 > 1],
        ties=["rows", "sets"][seed % 5 > 1],
    )
    stream = Sequencer(settings, ordered_clock(settings))
    in_order = events.take(np.argsort(events.times, kind="stable"))
    streamed = SequenceBatch.join(stream.feed(in_order) + stream.finish())

    def listed(batch):
        return sorted(zip(batch.facts.tolist(), batch.to_lists(), strict=True))

    assert listed(cutting.cut([events], settings).batch) == listed(streamed)


@pytest.mark.parametrize("seed", range(3))
def test_the_whole_step_of_an_end_item_goes_with_it_in_whatever_order_its_rows_come(seed):
    rng = np.random.default_rng(seed)
    steps = [["admit"], ["a", "b", "out", "dead"], ["admit", "c"], ["out", "a"]]
    events = [
        ("ann", item, time) for time, step in enumerate(steps) for item in rng.permutation(step)
    ]
    settings = Settings(gap=100, lateness=0, end_item=["out", "dead"])
    stream = Sequencer(settings, live_clock(settings))
    streamed = SequenceBatch.join(stream.feed(Events.of(events)) + stream.wait(1))
    for batch in streamed, cutting.cut([Events.of(events)], settings).batch:
        assert batch.facts[["length", "reason"]].tolist() == [(5, END_ITEM), (4, END_ITEM)]


STAY = [("ann", "admit", 0), ("ann", "out", 50)]


@pytest.mark.parametrize(
    ("after", "late"),
    [
        ([("ann", "result", 60), ("ann", "result", 160)], True),
        ([("ann", "admit", 60), ("ann", "out", 70)], False),  # a whole stay of its own
        ([("ann", "admit", 151)], False),
    ],
)
def test_what_trails_after_an_end_item_is_marked_late_and_not_learnt_from(after, late):
    engine = Feed(end_item="out").engine
    out = engine.feed(Events.of(STAY)) + engine.wait(1) + engine.feed(Events.of(after, 2))
    finals = [row for row in rows(out + engine.finish()) if row["final"]]
    assert [row.get("late") for row in finals] == [None, late or None]
    assert (list(finals[1])[-1] == "late") == late
    assert engine.partition.window.size == 2 - late
    batch, _ = cutting.cut([Events.of(STAY + after)], engine.settings)
    assert batch.facts["late"].tolist() == [False, late]
    assert sampling.by_hash(batch, 10).size == 2 - late


def test_a_result_dated_within_a_stay_that_has_closed_is_late_even_while_open():
    engine = Feed(end_item="out").engine
    engine.feed(Events.of(STAY))
    engine.wait(1)
    out = rows(engine.feed(Events.of([("ann", "a", 20)], 2)) + engine.finish())
    assert [(row["final"], row["late"]) for row in out] == [(False, True), (True, True)]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
@pytest.mark.parametrize("mode", [[], ["--as-live"]])
def test_a_replay_marks_fragments_in_every_format(cli, tmp_path, name, mode):
    events = [*STAY, ("ann", "result", 60), ("bob", "admit", 0)]
    (file := tmp_path / "in.csv").write_text(
        "key,item,ts\n" + "".join(f"{key},{item},{time}\n" for key, item, time in events)
    )
    out = tmp_path / name
    assert cli("replay", file, "--gap", 100, "--end-item", "out", "--out", out, *mode).code == 0
    read = {".jsonl": json.read_json, ".csv": csv.read_csv, ".parquet": parquet.read_table}
    table = read[out.suffix](out).sort_by([("key", "ascending"), ("start", "ascending")])
    assert table.column_names[-1] == "late"
    assert [bool(late) for late in table["late"].to_pylist()] == [False, True, False]
