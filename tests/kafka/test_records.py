"""Attributes and values, through `replay` and through the daemon."""

import csv
import gzip

import numpy as np
import orjson
import pytest

from scripts.chaos import comparable
from scripts.harness import eventually
from streamclust.engine.storage.model_format import load_model
from tests.support import read_lines, write_lines

SEPSIS = ["--attribute", "Age", "--attribute", "Diagnose", "--algorithm", "seed-detective"]
SEPSIS += ["--key", "case:concept:name", "--item", "concept:name", "--time", "time:timestamp"]
LABS = ["--key", "hadm_id", "--item", "itemid", "--time", "charttime", "--value", "valuenum"]
RED_CELLS = {"51221", "51222", "51279"}  # haematocrit, haemoglobin, red cell count


@pytest.mark.parametrize("gap", [[], ["--gap", "1h"]])
def test_a_sequence_takes_its_first_attributes_and_latest_values(cli, tmp_path, gap):
    rng, events = np.random.default_rng(0), []
    for n in range(200):
        level, ward = rng.normal(), "AB"[n % 2]
        stay = [
            ("x", rng.normal(), ""),
            ("x", level, ward),
            ("y", level + 5, "C"),
            ("z", rng.normal(), "C"),
            ("x", None, "C"),
        ]
        events += [
            {"key": n, "item": i, "ts": 10_000 * n + at, "v": v, "ward": w, "floor": w}
            for at, (i, v, w) in enumerate(stay)
        ]
    file, out = write_lines(tmp_path / "e.jsonl", events), tmp_path / "o.jsonl"
    flags = [
        "--attribute",
        "ward",
        "--attribute",
        "floor",
        "--algorithm",
        "seed-detective",
        "--value",
        "v",
        "--cohorts",
    ]
    outcome = cli("replay", file, *flags, *gap, "--out", out)
    assert "Cohort: x, y move together in 200 of the 200" in outcome.out
    assert outcome.out.count("Cohort") == 1
    assert len({(int(final["key"]) % 2, final["cluster"]) for final in read_lines(out)}) == 2
    assert len({final["cluster"] for final in read_lines(out)}) == 2


def test_seed_detective_on_the_sepsis_log(service_of, cli, data, tmp_path):
    log, model, out = data / "clinical/sepsis_pm4py.csv.gz", tmp_path / "m", tmp_path / "o.jsonl"
    replay = ["replay", log, *SEPSIS, "--gap", "500d"]
    assert cli(*replay, "--save-model", model).code == 0
    cli(*replay, "--model", model, "--freeze", "--out", out)
    schema = load_model(model.read_bytes(), "m").fit.clusterer.records.schema
    assert schema.names == ["Age", "Diagnose", "length", "duration", "first item", "last item"]

    service = service_of(2)
    fields = [word for word in SEPSIS if word not in ("--algorithm", "seed-detective")]
    last = [
        {
            "case:concept:name": f"last-{n}",
            "concept:name": "CRP",
            "time:timestamp": "2030-01-01",
            "Age": "",
            "Diagnose": "",
        }
        for n in range(1500)
    ]
    assert (
        cli("send", log, write_lines(tmp_path / "last.jsonl", last), *fields, *service.kafka).code
        == 0
    )
    daemon = service.start(*SEPSIS, "--gap", "500d", "--model", model, "--freeze")
    assert comparable(service.finals(1050), True) == comparable(read_lines(out), True)
    assert daemon.stop() == 0
    learning = service.start(*SEPSIS, "--gap", "500d")
    eventually(lambda: learning.metric("recluster_duration_seconds_count"))
    assert learning.metric("window_sequences") == 1050


def test_cohorts_of_laboratory_values(service_of, cli, data, tmp_path):
    labs, model = data / "clinical/mimic-iv-demo/labevents.csv.gz", tmp_path / "m"
    outcome = cli("replay", labs, *LABS, "--cohorts", "--save-model", model)
    assert "79,307 events in 252 sequences" in outcome.out
    assert any(set(c.items) >= RED_CELLS for c in load_model(model.read_bytes(), "m").cohorts)

    service = service_of(2)
    cli("send", labs, *LABS, *service.kafka)
    service.start(*LABS, "--cohorts", "--gap", "60d", "--first-fit-after", "3s")
    [*_, description] = eventually(lambda: service.broker.read(f"{service.name}.clusters"))
    assert any(set(cohort["items"]) >= RED_CELLS for cohort in description["cohorts"])
    assert b"hadm" not in orjson.dumps(description)

    with gzip.open(labs, "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["hadm_id"]]
    rng, by_item = np.random.default_rng(0), {}
    for row in rows:
        by_item.setdefault(row["itemid"], []).append(row["valuenum"])
    shuffled = {item: iter(rng.permutation(values).tolist()) for item, values in by_item.items()}
    noise = [row | {"valuenum": next(shuffled[row["itemid"]])} for row in rows]
    assert (
        cli("replay", write_lines(tmp_path / "n.jsonl", noise), *LABS, "--cohorts").out.count(
            "Cohort"
        )
        <= 1
    )
