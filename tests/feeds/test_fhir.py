import json

import orjson
import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.files import feeds
from tests.ingest.helpers import iso, pairs, read_files, read_messages, sequences
from tests.support import write_lines

DAY = "2026-03-02"


def concept(code):
    return {"coding": [{"code": code}]}


def resource(kind, patient="Patient/p1", **fields):
    return {"resourceType": kind, "subject": {"reference": patient}, **fields}


def bundle(*resources, **by_url):
    entries = [{"resource": each} for each in resources]
    entries += [{"fullUrl": f"urn:uuid:{url}", "resource": each} for url, each in by_url.items()]
    return {"resourceType": "Bundle", "entry": entries}


def order(**fields):
    return resource("MedicationRequest", authoredOn=DAY, **fields)


@pytest.fixture
def read(tmp_path):
    """The items and days, which must be the same from messages and from a file."""

    def both(*resources, **settings):
        events, ledger, _ = read_messages(resources, preset="fhir", **settings)
        filler = resource("Procedure", "Patient/other", code=concept("x"), performedDateTime=DAY)
        path = write_lines(tmp_path / "resources.ndjson", [*resources, filler])
        filed, source = read_files(path, preset="fhir", **settings)
        assert (pairs(filed)[:-1], iso(filed.times)[:-1]) == (pairs(events), iso(events.times))
        assert source.ledger.skipped == ledger.skipped
        days = [time[:10] for time in iso(events.times)]
        return list(zip(events.items.to_list(), days, strict=True)), ledger.skipped

    return both


SCAN = resource("Procedure", "urn:uuid:a", code=concept("scan"), performedDateTime=DAY)
RECORD = bundle(
    SCAN,
    order(patient="urn:uuid:a", medicationReference={"reference": "urn:uuid:m"}),
    SCAN | {"subject": {"reference": "urn:uuid:g"}},
    a={"resourceType": "Patient", "id": "p1"},
    g={"resourceType": "Group", "id": "herd"},
    m={"resourceType": "Medication", "code": concept("111")},
)
IN_RECORD = {"p1": ["MedicationRequest:111", "Procedure:scan"]}


def sorted_sequences(events):
    return {key: sorted(items) for key, items in sequences(events).items()}


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_file_that_is_one_bundle(tmp_path, indent):
    (path := tmp_path / "bundle.json").write_text(json.dumps(RECORD, indent=indent), "utf-8-sig")
    events, source = read_files(path, preset="fhir")
    assert sorted_sequences(events) == IN_RECORD
    assert source.ledger.skipped == {"filtered": 3, "missing_key": 1}
    with pytest.raises(StreamclustError, match="give --preset fhir"):
        read_files(path)


def test_a_bundle_with_an_entry_a_line(tmp_path):
    entries = ",\n".join(map(json.dumps, RECORD["entry"]))
    (path := tmp_path / "b.json").write_text(
        f'{{"resourceType": "Bundle", "entry": [\n{entries}\n]}}'
    )
    assert sorted_sequences(read_files(path, preset="fhir")[0]) == IN_RECORD


def test_bundles_one_a_line_nested_empty_and_large(read):
    large = RECORD | {"note": "x" * 2_000_000}
    found, skipped = read(
        bundle(), large, SCAN, bundle(bundle(SCAN)), bundle() | {"entry": [1, {}]}
    )
    assert [item for item, _ in found] == ["Procedure:scan", "MedicationRequest:111"] + [
        "Procedure:scan"
    ] * 2
    assert skipped["blank"] == 2


def test_a_bundle_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_BUNDLE_BYTES", 100)
    (path := tmp_path / "bundle.json").write_text(json.dumps(RECORD, indent=2))
    with pytest.raises(StreamclustError, match="a Bundle is larger than"):
        read_files(path, preset="fhir")


def test_only_real_orders_count(read):
    drug = {"medicationCodeableConcept": concept("111")}
    others = {"doNotPerform": True}, {"status": "draft"}, {"intent": "proposal"}, {"intent": "plan"}
    real = order(status="active", intent="order", doNotPerform=False, **drug)
    found, skipped = read(real, *(order(**drug, **each) for each in others))
    assert (found, skipped) == ([("MedicationRequest:111", DAY)], {"filtered": 4})


def test_drugs_in_r4_and_r5(read):
    contained = [{"id": "n"}, {"resourceType": "Medication", "id": "m", "code": concept("222")}]
    given = "MedicationAdministration"
    found, skipped = read(
        resource(given, medicationCodeableConcept=concept("111"), effectivePeriod={"start": DAY}),
        resource(given, medication={"concept": concept("111")}, occurenceDateTime=DAY),
        order(contained=contained, medicationReference={"reference": "#m", "display": "pill"}),
        order(contained=contained, medication={"reference": {"reference": "#m"}}),
        order(medication={"reference": {"reference": "Medication/9"}}),
        order(contained=contained, medicationReference={"reference": "#n"}),
    )
    codes = [item.partition(":")[2] for item, _ in found]
    assert (codes, skipped) == (["111", "111", "222", "222", "Medication/9"], {"missing_item": 1})


def test_an_encounter_ends_once_it_is_finished(read):
    stay = {"start": DAY, "end": "2026-03-05"}
    r4 = resource("Encounter", id="1", status="finished", period=stay, **{"class": {"code": "IMP"}})
    r5 = resource("Encounter", id="2", status="completed", actualPeriod=stay)
    expected = [("Encounter:IMP", DAY), ("Encounter:IMP:end", "2026-03-05")]
    assert read(r4)[0] == read(r5 | {"class": [concept("IMP")]})[0] == expected
    assert read(r5)[0] == [("Encounter", DAY), ("Encounter:end", "2026-03-05")]
    assert read(r4 | {"status": "in-progress"})[0] == expected[:1]
    assert read(r4, item="resourceType")[0] == [("Encounter", DAY)]
    events, _, _ = read_messages([r4 | {"status": "arrived"}, r4, r4], preset="fhir")
    assert sequences(events) == {"p1": [item for item, _ in expected]}


@pytest.mark.parametrize(
    "vague",
    [
        {"onsetDateTime": "2019"},
        {"onsetPeriod": {"start": "2019-04"}},
        {"onsetAge": {"value": 7}},
        {"performedAge": {"value": 7}},
        {"performedRange": {"low": {"value": 7}}},
        {"performedPeriod": {"start": "2019"}},
        {"effectiveDateTime": "2019-04"},
        {"occurrenceString": "in childhood"},
        {"occurrenceAge": {"value": 7}},
    ],
    ids=lambda vague: orjson.dumps(vague).decode(),
)
def test_a_vague_time_gives_way_and_is_never_now(read, vague):
    condition = resource("Condition", code=concept("asthma"), **vague)
    found = read(condition | {"recordedDate": DAY}, condition)
    assert found == ([("Condition:asthma", DAY)], {"bad_time": 1})
