import gzip
import random
from collections import Counter

import hl7
import numpy as np
import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.decoders.hl7.decoder import Hl7Decoder
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.decoded import DecodedFile
from tests.ingest.helpers import iso, pairs, read_files, read_messages, sequences
from tests.ingest.test_fuzz import ROUNDS, check, damaged


def message(kind, *segments, number=1, sent="20260302090000", patient="7"):
    header = f"MSH|^~\\&|LAB|WARD|||{sent}||{kind}|{number}|P|2.5"
    return "\r".join([header, f"PID|1||{patient}^^^H^MR~99^^^NHS||Secret^Sam", *segments]).encode()


def obx(code, value="", kind="NM", flag="", status="F", at=""):
    return f"OBX|1|{kind}|{code}||{value}|||{flag}|||{status}|||{at}"


ADMIT = message("ADT^A01", "EVN|A01|20260302080500||||202603020800", "PV1|1|I|ICU^2", obx("kg", 70))
ORDERS = message(
    "OML^O21",
    *("ORC|NW|1|||||||20260302081000", "OBR|1|1||CBC^Blood count"),
    *("ORC|CA|2", "OBR|2|2||^Chest film"),
    *("ORC|NW|3", "RXO|ASA^Aspirin"),
    "ORC|DC|4",
    number=2,
)
RESULTS = message(
    "ORU^R01",
    *("ORC|RE|1", "OBR|1|1||CBC|||20260302083000"),
    *(obx("HB", 9.5, flag="L"), "NTE|1||Secret", obx("WBC", "^4", "SN", "N", at="2026030209")),
    *("OBR|2|5||CHEM|||20260302084500", obx("K", 7, flag="HH~A"), obx("NA", status="X")),
    number=3,
)
EVENTS = [
    ("ADT:A01", "08:00"),
    ("OBX:kg", "08:00"),
    ("Order:CBC", "08:10"),
    ("Order:Chest film:CA", "09:00"),
    ("Order:ASA", "09:00"),
    ("Order:DC", "09:00"),
    ("OBX:HB:L", "08:30"),
    ("OBX:WBC", "09:00"),
    ("OBX:K:HH", "08:45"),
]
FEED = [ADMIT, ORDERS, RESULTS]


def timed(events):
    return [(i, t[11:16]) for i, t in zip(events.items.to_list(), iso(events.times), strict=True)]


def test_admissions_orders_and_results():
    events, ledger, _ = read_messages([*FEED, message("ACK^A01", "MSA|AA|1")], preset="hl7")
    assert timed(events) == EVENTS
    assert set(events.keys.to_list()) == {"7"}
    assert events.values[~np.isnan(events.values)].tolist() == [70, 9.5, 4, 7]
    assert ledger.latest_skips() == [(2, "filtered"), (3, "filtered")]


@pytest.mark.parametrize(
    "text",
    [
        b"\r".join(FEED),
        b"\xef\xbb\xbf" + b"\r\n\r\n".join(FEED).replace(b"\rO", b"\r\nO"),
        b"\n".join(FEED).replace(b"\r", b"\n"),
        b"".join(b"\x0b" + each + b"\r\x1c\r" for each in FEED),
        b"FHS|^~\\&|LAB\rBHS|^~\\&|LAB\r" + b"\r".join(FEED) + b"\rBTS|3\rFTS|1\r",
        b"\r".join([ADMIT, ORDERS.translate(bytes.maketrans(b"|^", b"#*")), RESULTS]),
    ],
    ids=["returns", "windows", "unix", "mllp", "batch", "other separators"],
)
def test_layouts_in_a_file_and_in_one_message(tmp_path, text):
    (path := tmp_path / "feed").write_bytes(text)
    assert timed(read_files(path, preset="hl7")[0]) == EVENTS
    assert timed(read_messages([text], preset="hl7")[0]) == EVENTS


def test_a_file_is_not_searched_for_fields_that_its_first_messages_have(data, monkeypatch):
    monkeypatch.setattr(DecodedFile, "survey", lambda _: pytest.fail("a slow pass for nothing"))
    assert read_files(data / "clinical/simulated_hospital.hl7.gz", preset="hl7")[0].size == 3814


def test_messages_across_the_chunks_of_a_file(tmp_path, monkeypatch):
    (path := tmp_path / "feed").write_bytes(b"\r".join(FEED))
    for size in range(10, 40):
        monkeypatch.setattr(Content.chunks, "__defaults__", (size,))
        assert timed(read_files(path, preset="hl7")[0]) == EVENTS


def test_a_resent_message_counts_once():
    again = message("ORU^R01", obx("K"), obx("K"))
    tomorrow = message("ORU^R01", obx("K"), sent="20260303090000")  # with the same number
    assert sequences(read_messages([again, again, tomorrow], preset="hl7")[0]) == {
        "7": ["OBX:K"] * 3
    }


def test_each_patient_of_a_message_has_their_own_results():
    body = message("ORU^R01", "OBR|1|||A|||2026030201", obx("K"), "PID|2||8", obx("NA"))
    events, _, _ = read_messages([body], preset="hl7")
    assert pairs(events) == [("7", "OBX:K"), ("8", "OBX:NA")]
    assert [time for _, time in timed(events)] == ["01:00", "09:00"]


def test_times_take_the_offset_of_their_message():
    times = ["20260302100000.25", "202603021000-0500", "20260302", "2026"]
    body = message("ORU^R01", *(obx("K", at=at) for at in times), sent="20260302110000+0100")
    events, ledger, _ = read_messages([body, ADMIT], preset="hl7", timezone="Asia/Tokyo")
    assert [time[8:22] for time in iso(events.times)[:4]] == [
        *("02T09:00:00.25", "02T15:00:00.00", "01T23:00:00.00", "01T23:00:00.00")
    ]
    assert ledger.skipped == {"bad_time": 1}


def test_fields_escapes_and_breaks_within_text():
    note = obx(r"A\T\B\F\\.br\^x&y", "one\nline more", "TX", "A")
    fields = "PID.3[2].1", "PID-3.4", "PID.3", "OBX.3.1", "OBX.3.2.2", "OBX.8", "OBX.4", "ZZZ.1"
    decoded = Hl7Decoder().decode([message("ORU^R01", note.replace("||one", '|""|one'))], fields)
    found = [decoded.column(field).to_list()[0] for field in fields]
    assert found == ["99", "H", "7^^^H^MR", r"A&B|\.br\ ".strip(), "y", "A", "", ""]


def plain_piece(segment, field, *inner):
    text = [*segment.split("|"), *[""] * field][field]
    for separator, number in zip("~^&", inner, strict=False):
        text = [*text.split(separator), *[""] * number][number - 1]
    return "" if text == '""' else text


@pytest.mark.parametrize("seed", range(20))
def test_pieces_equal_a_plain_split(seed):
    rng = random.Random(seed)
    words = [*"|||~^^&", "a", "é", '""', "b" * rng.choice([1, 31, 32, 70])]
    segments = ["OBX"] * rng.choice([0, 2000])  # more than their bytes would usually hold
    segments += ["OBX|" + "".join(rng.choices(words, k=rng.randrange(40))) for _ in range(30)]
    inner = (rng.choices([1, 1, 2, 3], k=rng.randint(1, 3)) for _ in range(20))
    paths = [(rng.randint(1, 9), *each) for each in inner]
    names = {f"OBX.{p[0]}[{p[1]}]" + "".join(f".{n}" for n in p[2:]): p for p in paths}
    decoded = Hl7Decoder().decode([message("ORU^R01", *segments)], tuple(names))
    for name, path in names.items():
        assert decoded.column(name).to_list() == [plain_piece(each, *path) for each in segments]


def test_only_wanted_fields_need_be_in_the_encoding():
    body = (
        message("ORU^R01", obx("K"), obx("HXb")).replace(b"X", b"\xe4").replace(b"OB\xe4", b"OBX")
    )
    body = body.replace(b"Sam", b"S\xf8ren")
    events, ledger, _ = read_messages([body], preset="hl7")
    assert (pairs(events), ledger.skipped) == ([("7", "OBX:K")], {"malformed": 1})
    assert pairs(read_messages([body], preset="hl7", encoding="latin-1")[0])[1] == ("7", "OBX:Häb")


@pytest.mark.parametrize(
    "flags", [[], ["--preset", "hl7", "--key", "PID.18"], ["--preset", "fhir"]]
)
@pytest.mark.parametrize("start", [b"", b"junk\r", b"MSH|"])
def test_no_error_quotes_a_segment(cli, tmp_path, flags, start):
    (path := tmp_path / "feed.hl7").write_bytes(start + b"\r".join(FEED))
    outcome = cli("replay", path, *flags)
    assert outcome.code == 1
    assert flags or "give --preset hl7" in outcome.err
    assert not [word for word in ("Secret", "WARD", "ICU", "CBC") if word in outcome.err]


def test_what_is_no_message_is_counted(tmp_path):
    (path := tmp_path / "feed").write_bytes(
        b"\r".join([b"junk", ADMIT, b"MSH|bad", obx("K").encode(), ORDERS])
    )
    events, source = read_files(path, preset="hl7")
    assert (timed(events), source.ledger.skipped) == (EVENTS[:6], {"malformed": 2})


def test_the_simulated_hospital_equals_another_parsers_count(data):
    path = data / "clinical" / "simulated_hospital.hl7.gz"
    texts = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    expected = Counter()
    for parsed in map(hl7.parse, texts):
        key, rows = parsed["PID.F3.R1.C1"], [row for row in parsed if str(row[0]) == "OBX"]
        if parsed["MSH.F9.R1.C1"] == "ADT":
            expected[key, f"ADT:{parsed['MSH.F9.R1.C2']}"] += 1
        for number, row in enumerate(rows, 1):
            parts = "OBX", parsed[f"OBX{number}.F3.R1.C1"], str(row[8])
            expected[key, ":".join(filter(None, parts))] += 1
    assert (len(texts), expected.total()) == (1013, 3413 + 401)
    assert Counter(pairs(read_files(path, preset="hl7")[0])) == expected
    events, _, _ = read_messages([text.encode() for text in texts], preset="hl7")
    assert Counter(pairs(events)) == expected
    assert sum(map(len, sequences(events).values())) == expected.total()


def test_damaged_messages_and_files(tmp_path):
    for seed in range(10 * ROUNDS):
        rng = random.Random(seed)
        bodies = [damaged(each, rng) for each in FEED * 3]
        bodies = [each.replace(b"e", bytes([rng.choice(b"e|^~&\\")])) for each in bodies]
        events, ledger, reader = read_messages(bodies, preset="hl7")
        check(events, ledger)
        assert set(reader.latest_offsets) == set(range(len(bodies)))
        if seed % 10 == 0:
            reader.notes(ledger)
            (path := tmp_path / "feed").write_bytes(b"\r".join(bodies))
            try:
                events, source = read_files(path, preset="hl7")
                check(events, source.ledger)
            except StreamclustError as error:
                assert "Secret" not in str(error)  # noqa: PT017
