from collections import Counter

import pytest

from tests.ingest.helpers import read_files, sequences

MIMIC = "clinical/mimic-iv-demo"


def fields(key, item, time):
    return {"key": key, "item": item, "time": time}


ESHOP = fields("session ID", "page 2 (clothing model)", "{year}-{month}-{day}")
FILES = {  # settings; then keys, records, skipped records and items, as their publishers count
    "clickstream/msnbc990928.seq.gz": ({"skip_lines": 7}, 989_818, 4_698_794, 0, 17),
    "clickstream/fifa.txt.gz": ({}, 20_450, 741_092, 0, 2990),
    "clickstream/nasa_aug95_sessions.txt.gz": ({}, 70_730, 419_621, 0, 4018),
    "clickstream/nasa_19950801.tsv.gz": (fields("host", "url", "time"), 2582, 33_996, 0, 2220),
    "clickstream/eshop_clothing_2008.csv.gz": (ESHOP, 24_026, 165_474, 0, 217),
    "clinical/hospital_billing_10k.csv.gz": ({}, 10_000, 49_951, 0, 16),
    f"{MIMIC}/transfers.csv.gz": (fields("subject_id", "careunit", "intime"), 100, 1190, 275, 31),
    f"{MIMIC}/services.csv.gz": (
        fields("subject_id", "curr_service", "transfertime"),
        100,
        319,
        0,
        13,
    ),
    f"{MIMIC}/poe.csv.gz": (fields("hadm_id", "order_type", "ordertime"), 272, 45_154, 0, 15),
    f"{MIMIC}/labevents.csv.gz": (
        fields("subject_id", "itemid", "charttime"),
        100,
        107_727,
        0,
        498,
    ),
    f"{MIMIC}/procedureevents.csv.gz": (fields("stay_id", "itemid", "starttime"), 138, 1468, 0, 82),
    f"{MIMIC}/admissions.csv.gz": (
        fields("subject_id", "admission_type", "admittime"),
        100,
        275,
        0,
        9,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_settings_alone_read(data, name):
    settings, *expected = FILES[name]
    events, source = read_files(data / name, **settings)
    keys, items = (len(set(column.hashes().tolist())) for column in (events.keys, events.items))
    assert [keys, source.ledger.read, source.ledger.skipped.total(), items] == expected


def test_three_exports_of_one_log_agree_with_no_settings(data):
    names = "sepsis.xes.gz", "sepsis_disco.csv.gz", "sepsis_pm4py.csv.gz"
    xes, disco, pm4py = (sequences(read_files(data / "clinical" / name)[0]) for name in names)
    assert xes == disco == pm4py
    assert (len(xes), sum(map(len, xes.values())), "NA" in xes) == (1050, 15_214, True)
    for name in names:
        assert sequences(read_files(data / "clinical" / name, preset="xes")[0]) == xes


def test_a_whole_fhir_export(data):
    events, source = read_files(*sorted(data.glob("clinical/synthea-fhir/*.gz")), preset="fhir")
    assert Counter(item.split(":")[0] for item in events.items.to_list()) == {
        "Encounter": 2 * 1215,  # each starts and ends
        "Procedure": 2056,
        "Condition": 555,
        "MedicationRequest": 1745,
        "Immunization": 161,
    }
    assert source.ledger.skipped == {"filtered": 13}  # the patients themselves
    assert len(sequences(events)) == 13
