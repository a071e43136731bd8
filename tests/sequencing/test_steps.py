"""Events of one time are a set, and `--timing` tells when they came."""

import itertools

import numpy as np
import orjson
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from streamclust import Engine, Events, Settings
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.delays import BOUNDS
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.patterns.grams import Grams
from streamclust.patterns.timing import Timed
from streamclust.sequencing.clock import live_clock
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.sequencer import Sequencer
from tests.ingest.helpers import STAMP, Message
from tests.support import read_lines


def steps_by_key(batch):
    pairs = zip(batch.names.take(batch.sequences.items).to_list(), batch.values, strict=True)
    sizes = iter(np.diff(batch.step_starts))
    rows = [
        [list(itertools.islice(pairs, next(sizes))) for _ in range(n)] for n in batch.step_counts
    ]
    return dict(zip(batch.keys.to_list(), rows, strict=True))


@pytest.mark.parametrize("size", [1, 5, 100])
def test_messages_of_one_stamp_keep_their_order_and_those_of_one_time_do_not(size):
    paths = {"stamped": "cabaZbaZ", "also": "ba", "timed": "cab"}
    records = [
        {"key": key, "item": path[place]} | ({"ts": STAMP} if key == "timed" else {})
        for place in range(8)
        for key, path in paths.items()
        if place < len(path)
    ]
    messages = [Message(orjson.dumps(record), offset) for offset, record in enumerate(records)]
    settings = Settings(gap="30m", end_item=["Z"])
    reader, live = MessageReader(settings), []
    batches = [reader.events(messages[at:][:size], Ledger()) for at in range(0, len(records), size)]
    sequencer = Sequencer(settings, live_clock(settings))
    for batch in batches:
        live += sequencer.feed(batch)
        stored, sequencer = sequencer.save(), Sequencer(settings, live_clock(settings))
        sequencer.restore(stored)

    for found in cut(batches, settings).batch, SequenceBatch.merge(live + sequencer.finish()):
        items = iter(found.names.take(found.sequences.items).to_list())
        spelt = ["".join(itertools.islice(items, n)) for n in found.sequences.lengths]
        steps = sorted(zip(spelt, found.step_counts.tolist(), strict=True))
        assert steps == [("abc", 1), ("ba", 2), ("baZ", 3), ("cabaZ", 5)]
        assert set(found.facts["end"] // 1000) == {STAMP}


@pytest.mark.parametrize("collapse", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_steps_equal_plain_grouping_whatever_the_order_of_rows(seed, collapse):
    rng = np.random.default_rng(seed)
    rows = [(f"k{rng.integers(30)}", "abé"[rng.integers(3)], rng.integers(6)) for _ in range(400)]
    values, ties = rng.integers(9, size=400) * 1.0, rng.integers(1 + seed % 2, size=400)
    events = Events.of(rows)._replace(
        values=values, ties=Texts.of(map(str, ties)) if seed % 2 else None
    )
    grouped, expected = {}, {}
    for (key, item, time), value, tie in zip(rows, values, ties, strict=True):
        step = grouped.setdefault((key, time, tie), {})
        step[item] = max(value, step.get(item, 0))
    for (key, *_), step in sorted(grouped.items()):
        steps = expected.setdefault(key, [])
        if collapse and steps and dict(steps[-1]).keys() == step.keys():
            steps.pop()
        steps.append(sorted(step.items()))

    settings = Settings(gap=100, lateness=50, collapse_repeats=collapse)
    shuffled = events.take(rng.permutation(400))._replace(positions=events.positions)
    stream = Sequencer(settings, live_clock(settings))
    for batch in (
        cut([events], settings).batch,
        SequenceBatch.join(stream.feed(shuffled) + stream.finish()),
    ):
        assert steps_by_key(batch) == expected
        assert batch.facts["length"].sum() == 400


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_shuffling_the_rows_of_sepsis_changes_no_final(algorithm, cli, data, tmp_path):
    events = pl.read_csv(data / "clinical" / "sepsis_pm4py.csv.gz", infer_schema=False)
    finals = []
    for name, rows in (
        ("given", events),
        ("shuffled", events.sample(fraction=1, shuffle=True, seed=0)),
    ):
        rows.write_csv(tmp_path / f"{name}.csv")
        out = tmp_path / f"{name}.jsonl"
        assert (
            cli("replay", tmp_path / f"{name}.csv", "--algorithm", algorithm, "--out", out).code
            == 0
        )
        finals.append({line["key"]: line for line in read_lines(out)})
    assert finals[0] == finals[1]
    assert len({line["cluster"] for line in finals[0].values()}) > 1


def test_coarse_times_are_pointed_out(cli, tmp_path, caplog):
    rows = (f"{key},{item},2026-03-02\n" for key in range(20) for item in ["abc", "cba"][key % 2])
    (events := tmp_path / "days.csv").write_text("key,item,ts\n" + "".join(rows))
    cli("replay", events, "--ties", "rows", "-k", 2, "--out", tmp_path / "out.jsonl")
    assert len({line["cluster"] for line in read_lines(tmp_path / "out.jsonl")}) == 2
    assert not caplog.text
    cli("replay", events)
    for said in caplog.text, cli("patterns", events).err, cli("inspect", events).out:
        assert "100% of the sequences" in said
        assert "--ties rows" in said


def stays(rng, count):
    """All take one path. The odd ones wait over four hours for antibiotics, the even under one."""
    for key in range(count):
        wait = rng.uniform(4, 9) if key % 2 else rng.uniform(0.1, 1)
        hours = {"arrive": 0, "triage": rng.uniform(0.01, 0.1), "antibiotics": wait}
        hours |= {"ward": rng.uniform(10, 20), "home": rng.uniform(30, 200)}
        yield from ((str(key), item, 3600 * hour) for item, hour in hours.items())


@pytest.mark.parametrize("algorithm", ["bottleneck", "scwsps", "kspam", "popc"])
def test_timing_splits_equal_paths_by_their_delays(algorithm):
    rng = np.random.default_rng(0)
    settings = Settings(gap="30d", k=2, timing=True, algorithm=algorithm)
    engine = Engine(settings)
    engine.feed(Events.of(stays(rng, 400)))
    [finals] = engine.finish()
    late = [int(key) % 2 for key in finals.traces.keys.to_list()]
    assert adjusted_rand_score(late, finals.answers.clusters) == 1

    again = Engine(Settings(gap="30d"), load_model(dump_model(engine.model), "here"))
    [early] = again.feed(Events.of(e for e in stays(rng, 100) if e[1] not in ("ward", "home")))
    late = [int(key) % 2 for key in early.traces.keys.to_list()]
    assert adjusted_rand_score(late, early.answers.clusters) > 0.9


def test_patterns_of_time_equal_their_twin():
    rng = np.random.default_rng(0)
    rows = [
        (f"k{rng.integers(60)}", "abcd"[rng.integers(4)], 4 ** rng.uniform(0, 9))
        for _ in range(400)
    ]
    batch = cut([Events.of(rows)], Settings(timing=True)).batch.canonical()
    timed = Timed.mine(Grams.mine(batch), batch)
    counts, names = timed.count(batch).dense(timed.size), batch.names.to_list()
    assert timed.size > timed.order.size + 20
    for index in range(timed.order.size, timed.size):
        [item], _, _, (bound, after) = timed.pattern(index)
        for key, count in zip(batch.keys.to_list(), counts[:, index], strict=True):
            own = [(round(time * SECOND), name) for whose, name, time in rows if whose == key]
            delays = [time - min(own)[0] for time, name in own if name == names[item]]
            limit = list(BOUNDS.values())[bound] * SECOND
            assert count == (bool(delays) and (min(delays) > limit) == after)
