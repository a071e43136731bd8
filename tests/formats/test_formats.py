"""What any release has stored must open, whole, in this one.

Each numbered folder was written by running this file when its format was the
newest, and is never changed. A new format adds a folder, and the migrations that these tests need.
"""

import gzip
import io
from pathlib import Path

import numpy as np
import orjson
import pytest

from streamclust import Engine, Events, Settings
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.columns.texts import Texts
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.partition import Partition
from streamclust.engine.storage.archive import FORMAT
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.storage.snapshot import (
    dump_summary,
    load_summary,
    restore_partition,
    snapshot_of,
)
from streamclust.errors import StreamclustError
from streamclust.output.clusters import clusters_json
from streamclust.output.lines import json_messages

HERE = Path(__file__).parent
FOLDERS = sorted(path for path in HERE.iterdir() if path.name.isdigit())
SETTINGS = {"gap": 100, "k": 3, "attributes": ["side"], "top": 60}


def events_of(rows, first):
    sides = {"side": Texts.of(key[0] for key, _, _ in rows)}
    return Events.of(map(tuple, rows), first)._replace(attributes=sides)


def lines(assignments):
    return [orjson.loads(line) for each in assignments for line in json_messages(each)]


def assert_same_answers(now, then):
    """When a sequence closes is the clock's affair, and with it the order and the reason."""
    now, then = (
        {(row["sequence"], row["final"]): row | {"reason": None, "name": None} for row in rows}
        for rows in (now, then)
    )
    assert then.items() <= now.items()
    assert not any(final for _, final in now.keys() - then.keys())


def answers_of(model, rows):
    engine = Engine(Settings(**SETTINGS), model)
    return lines(engine.feed(events_of(rows, 0)) + engine.finish())


def carried_on(snapshot, model, rows):
    partition = Partition(Settings(**SETTINGS))
    released = restore_partition(partition, snapshot, model, "the fixture")
    finals = lines(released + partition.feed(events_of(rows, 10**6)) + partition.finish())
    partition.catch_up()
    stats = partition.scoring.stats
    return {"finals": finals, "supports": stats.supports.tolist(), "sizes": stats.sizes.tolist()}


def stored(folder, name):
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_stored_models_give_the_answers_and_descriptions_that_they_gave(folder):
    expected = orjson.loads(stored(folder, "expected.json"))
    for name, then in expected["models"].items():
        model = load_model(stored(folder, f"{name}.model"), name)
        assert_same_answers(answers_of(model, expected["events"]), then["answers"])
        now = orjson.loads(clusters_json(model))
        for old, new in zip(then["clusters"], now["clusters"], strict=True):
            assert old.items() <= new.items(), name


@pytest.mark.parametrize("name", ["waiting", "scoring"])
def test_stored_snapshots_carry_on_as_they_did(folder, name):
    expected = orjson.loads(stored(folder, "expected.json"))
    model = load_model(stored(folder, "bottleneck.model"), "model")
    now = carried_on(stored(folder, f"{name}.snapshot"), model, expected["events"])
    assert_same_answers(now.pop("finals"), expected[name].pop("finals"))
    assert now == expected[name]
    summary = load_summary(stored(folder, "summary"), "summary")
    assert (summary.digest, list(summary.progress)) == (model.digest, expected["progress"])


def altered_copies(data):
    """With each array in turn left out, cut short, or given another type."""
    arrays = dict(np.load(io.BytesIO(data)))
    for name, array in arrays.items():
        others = {other: arrays[other] for other in arrays if other != name}
        changes = [{}, {name: array.astype(np.float16)}]
        for change in changes + ([{name: array[:-1]}] if array.ndim else []):
            np.savez(buffer := io.BytesIO(), **others, **change)
            yield name, buffer.getvalue()


@pytest.mark.parametrize("name", ["bottleneck", "scwsps", "kspam", "popc", "psclu", "modex"])
def test_a_model_with_a_missing_or_inconsistent_array_is_refused(name):
    old = stored(FOLDERS[0], f"{name}.model")
    for data in old, dump_model(load_model(old, "m")):
        for array, altered in altered_copies(data):
            with pytest.raises(StreamclustError, match="m is not a streamclust model, or is dam"):
                assert load_model(altered, "m") is None, array


def write(folder):
    feed = Feed(SCENARIOS["shop"], rate=2, seed=0)
    early, late, files = feed.until(1200), feed.until(1400), {}
    expected = {"events": late, "models": {}}
    for name in reversed(ALGORITHMS):
        engine = Engine(Settings(**SETTINGS, algorithm=name, first_fit_at=1))
        engine.feed(events_of(early, 0))
        files["waiting.snapshot"] = snapshot_of(engine.partition)()
        engine.learn()
        files[f"{name}.model"] = dump_model(engine.model)
        clusters = orjson.loads(clusters_json(engine.model))["clusters"]
        expected["models"][name] = {"answers": answers_of(engine.model, late), "clusters": clusters}
    engine.partition.catch_up()
    files["scoring.snapshot"] = snapshot_of(engine.partition)()
    files["summary"], expected["progress"] = (
        dump_summary(engine.partition.summary()),
        list(engine.partition.progress),
    )
    for name in "waiting", "scoring":
        expected[name] = carried_on(files[f"{name}.snapshot"], engine.model, late)
    folder.mkdir()
    for name, data in (files | {"expected.json": orjson.dumps(expected)}).items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    write(HERE / str(FORMAT))
