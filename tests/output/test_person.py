import hashlib
import hmac

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pytest

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.partition import Partition
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from streamclust.output import fields
from streamclust.output.lines import json_messages
from streamclust.settings import Settings


@pytest.fixture
def stays(tmp_path):
    """Ann has thirty stays of her own kind. Only a stay's second row names its patient."""
    rows = [(f"a{n}", "ann", ["admit", "chemotherapy", "leave"]) for n in range(30)]
    rows += [(f"b{n}", f'p"{n}' * bool(n), ["triage", "x-ray", "splint"]) for n in range(60)]
    lines = [
        orjson.dumps({"key": key, "item": item, "ts": 1e9 + at, "patient": person * (at == 1)})
        for key, person, items in rows
        for at, item in enumerate(items)
    ]
    (path := tmp_path / "stays.jsonl").write_bytes(b"\n".join(lines))
    return path


def test_thresholds_count_persons(cli, stays, tmp_path):
    report, out = tmp_path / "report.html", tmp_path / "out.jsonl"
    cli("replay", stays, "-k", 2, "--report", report)
    assert "chemotherapy" in report.read_text()
    cli("replay", stays, "-k", 2, "--report", report, "--out", out, "--person", "patient")
    assert "chemotherapy" not in report.read_text()
    assert "splint" in report.read_text()
    persons = {row["key"]: row["person"] for row in map(orjson.loads, out.read_text().splitlines())}
    assert [persons[key] for key in ("a3", "b0", "b7")] == ["ann", None, 'p"7']


def test_persons_are_hashed_like_keys(cli, stays, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMCLUST_KEY_SECRET", "s" * 32)
    cli("replay", stays, "-k", 2, "--out", out := tmp_path / "out.csv", "--person", "patient")
    persons = pyarrow.csv.read_csv(out)["person"].to_pylist()
    assert persons.count(hmac.digest(b"s" * 32, b"ann", hashlib.sha256)[:16].hex()) == 30
    assert persons.count("") == 1


def test_events_stored_before_there_were_persons_have_none():
    engine = Engine(settings := Settings(gap=100))
    engine.feed(Events.of([("a", "x", 0), ("b", "x", 0)]))
    restore_partition(new := Partition(settings), snapshot_of(engine.partition)(), None, "")
    new.feed(Events.of([("a", "y", 1)], 2)._replace(details={"person": Texts.of(["ann"])}))
    new.finish()
    [closed] = new.waiting
    assert closed.details["person"].to_list() == ["", "ann"]
    assert closed.owners.tolist() == Texts.of(["b", "ann"]).hashes().tolist()
    [kept] = new.window.batches()
    assert "person" not in kept.details
    assert kept.key_hashes.tolist() == Texts.of("ba").hashes().tolist()


def test_any_arrow_column_can_be_a_field(monkeypatch):
    values = {
        "text": ['a"\n', None, "é"],
        "list": [["a"], [], None],
        "parts": [{"x": 1.5, 'y"': True}, None, {"x": None, 'y"': False}],
    }
    arrays = {name: pa.array(each) for name, each in values.items()}
    arrays["few"], values["few"] = arrays["text"].dictionary_encode(), values["text"]
    monkeypatch.setattr(fields, "_FIELDS", {n: lambda _, a=a: a for n, a in arrays.items()})
    engine = Engine(Settings(k=1))
    engine.feed(Events.of([(key, "x", 0) for key in "abc"]))
    [finals] = engine.finish()
    finals.traces.facts["late"] = np.array([False, True, False])
    rows = list(map(orjson.loads, json_messages(finals)))
    assert {name: [row[name] for row in rows] for name in values} == values
    assert list(rows[1])[-6:] == ["name", *values, "late"]
