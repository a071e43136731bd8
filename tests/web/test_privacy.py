"""Searches of reports and replies for anything that too few persons share."""

import gzip
import re
from collections import defaultdict

import numpy as np
import orjson
import pytest

from streamclust.columns.events import Events
from streamclust.columns.texts import Texts
from streamclust.engine.engine import Engine
from streamclust.engine.storage.model_format import dump_model
from streamclust.output.clusters import clusters_json
from streamclust.settings import Settings
from tests.web.test_figures import fetch
from tests.web.test_live import Service, served

pytestmark = pytest.mark.filterwarnings("ignore:.* not apply")


def data_of(report):
    return re.search(r'id="data">(.*?)</script>', report.read_text())[1]


def test_a_report_by_encounter_has_no_procedure_of_a_few_patients(cli, data, tmp_path):
    path, patients = data / "clinical/synthea-fhir/Procedure.ndjson.gz", defaultdict(set)
    for each in map(orjson.loads, gzip.decompress(path.read_bytes()).splitlines()):
        for word in each["code"]["coding"][0]["code"], each["code"]["coding"][0]["display"]:
            patients[word].add(each["subject"]["reference"])
    report, clusters = tmp_path / "report.html", tmp_path / "clusters.json"

    def fewest_patients(*words):
        outcome = cli(
            *("replay", path, "--preset", "fhir", "--key", "encounter.reference", "--min-keys", 5),
            *("--by", "code.coding.0.display", "--report", report, "--clusters-out", clusters),
            *words,
        )
        text = data_of(report) + clusters.read_text() + outcome.out
        found = (word for word in patients if word in text)  # perhaps within a longer one
        return min(max(len(who) for w, who in patients.items() if word in w) for word in found)

    assert fewest_patients("--person", "none") == 1
    assert fewest_patients() >= 5


@pytest.mark.parametrize("live", [[], ["--as-live", "--gap", "1h", "--first-fit-at", 10]])
def test_no_time_in_a_report_is_one_persons(cli, tmp_path, live):
    ends = np.random.default_rng(0).integers(1_700_000_000, 1_700_900_000, 40).tolist()
    rows = "".join(f"{n},a{n % 2},{end - 7}\n{n},b{n % 2},{end}\n" for n, end in enumerate(ends))
    (events := tmp_path / "events.csv").write_text(f"key,item,ts\n{rows}")
    cli("replay", events, "-k", 2, "--report", report := tmp_path / "report.html", *live)
    text = data_of(report)
    assert orjson.loads(text)["history"]["changes"]
    assert [end for end in ends if str(end) in text] == []


def visits():
    """Eight visits are secret, and they are two persons'."""
    rows = [(n, item) for n in range(60) for item in (("secret", "rare") if n < 8 else "ab")]
    events = Events.of((str(n), item, at) for at, (n, item) in enumerate(rows))
    return events, Texts.of(str(n % 2 if n < 8 else n) for n, _ in rows)


@pytest.mark.parametrize("today", [{"min_keys": 11}, {"person": "patient"}])
def test_a_frozen_service_obeys_todays_threshold(today, tmp_path):
    (events, persons), earlier = visits(), Engine(Settings(k=2))
    earlier.feed(events)
    earlier.finish()
    assert b"secret" in clusters_json(earlier.model)
    (path := tmp_path / "earlier.model").write_bytes(dump_model(earlier.model))
    service = Service(Settings(model=path, freeze=True, port=0, **today))
    service.status.note_model(service.engine.model)
    assert b"secret" not in clusters_json(service.engine.model)
    service.engine.feed(events._replace(details={"person": persons} if "person" in today else None))
    service.engine.finish()
    with served(service) as (address, _):
        api, metrics = fetch(f"{address}/api/clusters"), fetch(f"{address}/metrics")
    assert "secret" not in api + metrics
    assert "a → b" in api
