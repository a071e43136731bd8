"""What any release has stored must open, whole, in this one.

Each numbered folder was written by `scripts/fixtures.py` when its format was the newest, and is
never changed once released. A new format adds a folder, and the migrations that these tests need.
"""

import gzip
import io

import numpy as np
import orjson
import pytest

from scripts.fixtures import FOLDER, answers_of, cards_of, carried_on, kept_out
from streamclust.algorithms.registry import ALGORITHMS
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.storage.snapshot import load_summary
from streamclust.errors import StreamclustError

FOLDERS = sorted(path for path in FOLDER.iterdir() if path.name.isdigit())


def stored(folder, name):
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def expected(folder):
    expected = orjson.loads(stored(folder, "expected.json"))
    if folder.name == "1":  # which kept no settings, and events rather than records
        expected["settings"] = {"gap": 100, "k": 3, "attributes": ["side"], "top": 60}
        expected["events"] = [
            {"key": key, "item": item, "ts": round(time, 6), "side": key[0]}
            for key, item, time in expected["events"]
        ]
    return expected


def assert_same_answers(now, then):
    """When a sequence closes is the clock's affair, and with it the order and the reason.

    An answer may have gained fields, and a sequence a provisional.
    """
    now, then = (
        {
            (row["sequence"], row["final"], row.get("revision")): row | {"reason": None}
            for row in rows
        }
        for rows in (now, then)
    )
    for answer, fields in then.items():
        assert fields.items() <= now[answer].items()
    assert not any(final for _, final, _ in now.keys() - then.keys())


@pytest.mark.parametrize("name", ALGORITHMS)
def test_stored_models_give_the_answers_and_descriptions_that_they_gave(folder, expected, name):
    model, then = load_model(stored(folder, f"{name}.model"), name), expected["models"][name]
    answers = answers_of(model, expected["settings"], expected["events"])
    assert_same_answers(answers, then["answers"])
    for old, new in zip(then["clusters"], cards_of(model), strict=True):
        assert old.items() <= new.items()


@pytest.mark.parametrize("name", ["waiting", "scoring"])
def test_stored_snapshots_carry_on_as_they_did(folder, expected, name):
    model = load_model(stored(folder, "bottleneck.model"), "model")
    snapshot = stored(folder, f"{name}.snapshot")
    now = carried_on(snapshot, model, expected["settings"], expected["events"])
    assert_same_answers(now.pop("finals"), expected[name].pop("finals"))
    assert now == expected[name]
    summary = load_summary(stored(folder, "summary"), "summary")
    assert (summary.digest, list(summary.progress)) == (model.digest, expected["progress"])


@pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.name)
def test_a_stored_list_of_erasures_keeps_out_whom_it_did(folder, expected):
    theirs, erased = expected["erased"], stored(folder, "erased").decode()
    assert kept_out(erased, expected["settings"], theirs + expected["events"]) == theirs != []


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
