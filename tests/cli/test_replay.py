import csv
import gzip
import hmac
import os
import random
import subprocess

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripts.harness import ROOT, STREAMCLUST
from streamclust.demo.simulated import SCENARIOS, Feed
from tests.support import read_lines, write_lines

SEPSIS = ["--key", "case:concept:name", "--item", "concept:name", "--time", "time:timestamp"]
MODES = pytest.mark.parametrize("gap", [[], ["--gap", "10m"]], ids=["whole", "gap"])


@pytest.fixture(scope="module")
def events():
    feed = Feed(SCENARIOS["shop"], rate=10, seed=0, start=1.7e9).until(1.7e9 + 3000)
    return [{"key": key, "item": item, "ts": round(time * 1000)} for key, item, time in feed]


@pytest.fixture
def shop(events, tmp_path):
    return write_lines(tmp_path / "shop.jsonl", events)


@pytest.fixture
def finals(cli):
    def run(*words):
        outcome = cli("replay", *words, "--out", "-")
        assert outcome.code == 0, outcome.err
        return [orjson.loads(line) for line in outcome.out.splitlines()]

    return run


def test_the_sepsis_log_gives_the_same_bytes_every_time(data, tmp_path):
    command = [*STREAMCLUST, "replay", data / "clinical/sepsis_pm4py.csv.gz", *SEPSIS, "-k", "4"]
    one_thread = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STREAMCLUST_THREADS"], "1"
    )
    for number, variables in enumerate([{}, {}, one_thread]):
        out = tmp_path / f"{number}.jsonl"
        subprocess.run([*command, "--out", out], check=True, cwd=ROOT, env=os.environ | variables)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    found = read_lines(out)
    assert (len(found), sum(final["length"] for final in found)) == (1050, 15_214)
    assert "NA" in {final["key"] for final in found}
    assert {final["cluster"] for final in found} == {0, 1, 2, 3}


@MODES
def test_any_format_and_row_order_gives_the_same_finals(finals, events, shop, tmp_path, gap):
    shuffled = random.Random(0).sample(events, len(events))
    pq.write_table(pa.Table.from_pylist(shuffled), tmp_path / "e.parquet")
    with gzip.open(tmp_path / "e.tsv.gz", "wt") as file:
        file.write(
            "ts\titem\tkey\n" + "".join(f"{e['ts']}\t{e['item']}\t{e['key']}\n" for e in shuffled)
        )
    halves = [write_lines(tmp_path / f"{n}.jsonl", shuffled[n::2]) for n in (0, 1)]

    def by_id(*files):
        return {final["sequence"]: final for final in finals(*files, *gap, "-k", 5)}

    expected = by_id(shop)
    assert (
        by_id(tmp_path / "e.parquet") == by_id(tmp_path / "e.tsv.gz") == by_id(*halves) == expected
    )
    assert sum(final["length"] for final in expected.values()) == len(events)


def test_every_output_format_holds_the_same_rows(cli, shop, tmp_path):
    for suffix in "jsonl", "csv", "parquet":
        outcome = cli("replay", shop, "--out", tmp_path / f"o.{suffix}")
    lines = read_lines(tmp_path / "o.jsonl")
    with (tmp_path / "o.csv").open() as file:
        tables = list(csv.DictReader(file)), pq.read_table(tmp_path / "o.parquet").to_pylist()
    for table in tables:
        assert list(table[0]) == list(lines[0])
        assert [(r["sequence"], float(r["score"])) for r in table] == [
            (r["sequence"], r["score"]) for r in lines
        ]
    assert f"in {len(lines):,} sequences" in outcome.out
    assert "checkout" in outcome.out


@MODES
def test_a_saved_model_keeps_its_ids_and_frozen_does_not_learn(finals, events, shop, tmp_path, gap):
    model = tmp_path / "model"
    first = finals(shop, "--save-model", model, "-k", 5)
    other = write_lines(
        tmp_path / "other.jsonl", [e for e in events if not e["key"].startswith("browser")]
    )
    clusters = {final["key"]: final["cluster"] for final in first}
    for flags in ["--freeze"], []:
        again = finals(other, "--model", model, *flags, *gap)
        assert sum(final["cluster"] == clusters[final["key"]] for final in again) > 0.8 * len(again)
        assert ({final["model"] for final in again} == {1}) == bool(flags)


@MODES
def test_input_rows_come_back_with_their_sequence_and_cluster(finals, events, tmp_path, gap):
    rows = [event | {"n": n, "nested": {"a": [n]}} for n, event in enumerate(events[:500])]
    file, out = write_lines(tmp_path / "e.jsonl", rows), tmp_path / "events.jsonl"
    found = {
        final["key"]: final for final in finals(file, *gap, "--events-out", out, "--drop", "^home$")
    }
    for row, written in zip(rows, read_lines(out), strict=True):
        final = {} if row["item"] == "home" else found[row["key"]]
        assert written == row | {"sequence": final.get("sequence"), "cluster": final.get("cluster")}


def test_users_text_stays_text(cli, tmp_path):
    keys = [
        "=1+1",
        "@x",
        "-2",
        "-1.2e-05",
        "-.5",
        "-1,5",
        'quote"\\',
        "new\nline\x01",
        "né",
        "NA",
        "007",
    ]
    events = [{"key": key, "item": "\x1b[31m[bold]", "ts": -86_400.25} for key in keys]
    file = write_lines(tmp_path / "e.jsonl", events)
    outcome = cli("replay", file, "--out", tmp_path / "o.jsonl", "--events-out", tmp_path / "e.csv")
    lines = read_lines(tmp_path / "o.jsonl")
    assert [line["key"] for line in lines] == keys
    assert lines[0]["start"] == "1969-12-30T23:59:59.750Z"
    assert "\x1b" not in outcome.out
    cli("replay", file, "--out", tmp_path / "o.csv")
    for name in "o.csv", "e.csv":
        with (tmp_path / name).open(newline="") as table:
            assert [row["key"] for row in csv.DictReader(table)] == ["'=1+1", "'@x", *keys[2:]]


def test_keys_can_be_published_as_keyed_hashes(finals, events, shop, monkeypatch):
    monkeypatch.setenv("STREAMCLUST_KEY_SECRET", "pepper")
    hashed = {hmac.new(b"pepper", e["key"].encode(), "sha256").hexdigest()[:32] for e in events}
    assert {final["key"] for final in finals(shop)} == hashed


def test_an_unusable_secret_is_refused(cli, shop, monkeypatch, tmp_path):
    (secret := tmp_path / "secret").write_bytes(b"\xff\xfe")
    assert "binary" in cli("replay", shop, "--key-secret-file", secret).err
    monkeypatch.setenv("STREAMCLUST_KEY_SECRET", "")
    assert "STREAMCLUST_KEY_SECRET is empty" in cli("replay", shop).err


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_binary_column_is_read_and_written_as_text(cli, tmp_path, suffix):
    file, out = tmp_path / "e.parquet", tmp_path / f"rows.{suffix}"
    pq.write_table(pa.table({"key": [b"\xff1", b"\xfe1", b"plain"], "item": list("abc")}), file)
    assert "3 sequences" in cli("replay", file, "--events-out", out).out
    rows = read_lines(out) if suffix == "jsonl" else csv.DictReader(out.read_text().splitlines())
    assert [row["key"] for row in rows] == [r"\xff1", r"\xfe1", "plain"]


def test_rows_come_back_whatever_their_fields_are_called(cli, tmp_path):
    more = {"ID": 1, "id": "null", "": True, "a/b~": {"c": [1.5]}, "*": None, "0": 2**63}
    rows = [{"key": "k", "item": item, "ts": 1} | more for item in "ab"]
    out = tmp_path / "rows.jsonl"
    assert cli("replay", write_lines(tmp_path / "e.jsonl", rows), "--events-out", out).code == 0
    assert [{name: row[name] for name in rows[0]} for row in read_lines(out)] == rows


def test_from_standard_input_to_standard_output(shop, finals):
    command = [*STREAMCLUST, "replay", "-", "--out", "-"]
    piped = subprocess.run(command, input=shop.read_bytes(), capture_output=True, check=True)
    assert list(map(orjson.loads, piped.stdout.splitlines())) == finals(shop)


@MODES
@pytest.mark.parametrize("size", [1, 3])
def test_fewer_sequences_than_k(finals, tmp_path, gap, size):
    file = write_lines(
        tmp_path / "e.jsonl", [{"key": n, "item": "a", "ts": n} for n in range(size)]
    )
    assert [final["cluster"] for final in finals(file, "-k", 8, *gap)] == [0] * size


@MODES
def test_one_key_with_a_million_events(finals, tmp_path, gap):
    file = tmp_path / "e.csv"
    file.write_text(
        "key,item,ts\n" + "".join(f"hot,p{n % 7},{1e9 + n // 10:.0f}\n" for n in range(10**6))
    )
    assert [final["length"] for final in finals(file, *gap)] == ([20_000] * 50 if gap else [10**6])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.csv"], "absent.csv"),
        (["shop.jsonl", "--key", "user"], "'key', 'item', 'ts'"),
        (["shop.jsonl", "-k", "0"], "-k"),
        (["shop.jsonl", "--gap", "soon"], "--gap: expected a duration"),
        (["shop.jsonl", "--drop", "."], "no usable record"),
        (["shop.jsonl", "--drop", "("], "--drop"),
        (["shop.jsonl", "--min-length", "500"], "--min-length"),
        (["shop.jsonl", "--since", "2100-01-01"], "--since"),
        (["shop.jsonl", "--since", "21000101"], "no event is between"),
        (["shop.jsonl", "--since", "2026"], "--since: Invalid isoformat"),
        (["shop.jsonl", "--time", "none", "--max-duration", "1h"], "--max-duration needs times"),
        (["shop.jsonl", "--tls-key", "shop.jsonl"], "--tls-cert"),
        (["shop.jsonl", "--freeze"], "--model"),
        (["shop.jsonl", "--cohorts"], "--value"),
        (["shop.jsonl", "--model", "shop.jsonl"], "not a streamclust model"),
        (["shop.jsonl", "--model", "absent"], "absent"),
        (["shop.jsonl", "--events-out", "shop.jsonl"], "also an input"),
        (["shop.jsonl", "--events-out", "rows.xlsx"], ".parquet"),
        (["shop.jsonl", "--save-model", "nowhere/model"], "nowhere/model"),
        (["--topic", "events", "--brokers", "127.0.0.1:1"], "127.0.0.1:1"),
        ([], "name the files"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_the_output_as_it_was(
    cli, shop, monkeypatch, words, cause
):
    monkeypatch.chdir(shop.parent)
    out = shop.with_name("out.jsonl")
    out.write_text("before")
    code, _, err = cli("replay", *words, "--out", out.name)
    assert (code, err.count("\n")) == (1, 1)
    assert cause in err
    assert out.read_text() == "before"
    assert sorted(shop.parent.iterdir()) == [out, shop]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--topic", "events", "--brokers", "127.0.0.1:1"], "--gap"),
        (["run", "--gap", "1m"], "--topic"),
        (["run", "--gap", "1m", "--topic", "events", "--brokers", "127.0.0.1:1"], "127.0.0.1:1"),
        (["run", "--gap", "1m", "--topic", "a.live", "--name", "a"], "own topics"),
        (["send", "shop.jsonl", "--topic", "events", "--brokers", "127.0.0.1:1"], "127.0.0.1:1"),
    ],
)
def test_the_kafka_commands_refuse_in_one_line(shop, words, cause):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [*STREAMCLUST, *words], cwd=shop.parent, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert cause in done.stderr


def test_help_and_a_settings_error_import_no_numba():
    for words in ["replay", "--help"], ["replay", "-k", "0"]:
        command = [STREAMCLUST[0], "-X", "importtime", *STREAMCLUST[1:], *words]
        imports = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr
        assert "pydantic" in imports
        assert "numba" not in imports


def test_no_copy_of_standard_input_is_left_behind(shop, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command, environment = [*STREAMCLUST, "replay", "-", "--gap", "10m"], {"TMPDIR": str(scratch)}
    subprocess.run(
        command, input=shop.read_bytes(), check=True, cwd=ROOT, env=os.environ | environment
    )
    assert list(scratch.iterdir()) == []


def test_fragments_alone_are_labelled_by_a_model_but_teach_none(cli, tmp_path):
    file, model = tmp_path / "late.csv", tmp_path / "whole.model"
    file.write_text("key,item,ts\na,end,1\na,x,5\na,y,6\nb,end,1\nb,x,5\nb,z,6\n")
    assert cli("replay", file, "-k", 2, "--save-model", model).code == 0
    fragments = ["replay", file, "--gap", "30m", "--end-item", "end", "--min-length", 2]
    for way in [], ["--as-live"]:
        assert "every sequence is a late fragment" in cli(*fragments, *way).err
    assert cli(*fragments, "--model", model, "--out", "-").out.count('"late":true') == 2
