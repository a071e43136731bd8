import gzip
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.files.content import MAX_LINE_BYTES
from streamclust.ingest.files.formats import open_table
from streamclust.settings import Settings
from tests.ingest.helpers import SHAPES, iso, pairs, read_files, sequences

CSV = "key,item,ts\nNA,café,2026-03-02 10:00\n007,b,2026-03-02 09:00\nNA,a,2026-03-02 09:00\n"
JSONL = """{"key": "NA", "item": "café", "ts": "2026-03-02 10:00"}
{"key": "007", "item": "b", "ts": "2026-03-02 09:00"}
{"key": "NA", "item": "a", "ts": "2026-03-02 09:00"}
"""
XES = """<?xml version="1.0"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="DEFAULT"/></global>
<trace><string key="concept:name" value="NA"/>
<event><string key="concept:name" value="caf&#233;"/>
<date key="time:timestamp" value="2026-03-02T10:00:00Z"/></event>
<event><string key="concept:name" value="a"><string key="concept:name" value="nested"/></string>
<date key="time:timestamp" value="2026-03-02T10:00:00+01:00"/></event></trace>
<trace><event><string key="concept:name" value="b"/>
<date key="time:timestamp" value="2026-03-02T09:00:00Z"/></event>
<string key="concept:name" value="007"/></trace></log>"""
SEQUENCES = {"NA": ["a", "café"], "007": ["b"]}

SAVED = {
    "plain": CSV,
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "mark and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "title": "Export, March\n,,\n\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,\n"),
    "header case": CSV.replace("key,item,ts", "Key,ITEM,Ts"),
    "spaces": CSV.replace(",", " , "),
    "spaces before quotes": CSV.replace(",b,", ', "b",'),
    "usual names": "Report\n" + CSV.replace("key,item,ts", "Case ID,Activity,Timestamp"),
    "time under another name": CSV.replace(",ts", ",Zeitpunkt"),
    "ragged": CSV.replace("09:00\n", "09:00,,\n", 1),
    "gzip": gzip.compress(CSV.encode()),
    "json": JSONL,
    "json with mark and crlf": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "json with mark in gzip": gzip.compress(JSONL.encode("utf-8-sig")),
    "json in another case": JSONL.replace('"key"', '"Key"'),
    "json with another time": JSONL.replace('"ts"', '"at"'),
    "xes": XES,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_they_are_saved(file, name):
    events, source = read_files(file(SAVED[name], "events"))
    assert sequences(events) == SEQUENCES
    assert set(source.ledger.skipped) <= {"blank"}
    assert sum(batch.num_rows for batch in source.rows()) == source.ledger.read


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("text", [CSV, JSONL, XES], ids=["csv", "jsonl", "xes"])
def test_another_encoding_is_suggested_and_read(file, text, encoding):
    path = file(text.replace("&#233;", "é").encode(encoding))
    assert sequences(read_files(path, encoding=encoding)[0]) == SEQUENCES
    try:
        said = read_files(path)[1].skips()
    except StreamclustError as error:
        said = [str(error)]
    assert "--encoding" in said[0]


REFUSED = {
    "is empty": " \n",
    "no usable record: there are none": "key,item,ts\n",
    "no column 'item'.*found 'key', 'thing'": "key,thing\na,b\n",
    "no column 'key'.*'user.id'": '{"user": {"id": 1}, "item": "a"}\n',
    "not CSV.*--format sequences": "% Pages:\n\nhome cart\n\n% Sequences:\n\n1 1\n2\n",
    "first row is no header": "u1,home,2026-03-02 09:00\nu1,cart,2026-03-02 09:01\n",
    "--preset ga4": '{"user_pseudo_id": "1", "event_name": "a", "event_timestamp": 1}\n',
    "more than one column named 'item'": "key,item,item\na,b,c\n",
    "'start', 'end'.*--time none": "key,item,start,end\na,b,2026-03-02,2026-03-03\n",
    "--time '{day} {clock}'": "key,item,day,clock\na,b,2026-03-02,09:00\n",
    "row 3: a quote is not closed": CSV.replace("007,b", '007,"b'),
    "row 2: a quote is not closed": CSV.replace(",café", ',"café').replace(",a,", ',"a",'),
    "one JSON document": '[\n  {"key": "a", "item": "b"}\n]',
    "line 3 is not in utf-8: set --encoding": b"key,item\na,b\n\xc3",
    "not JSON with LF or CRLF": JSONL.replace("\n", "\r"),
    "workbook": b"PK\3\4\0\0",
    "cannot read": gzip.compress(CSV.encode() * 100)[:-20],
    "DOCTYPE": XES.replace("<log", '<!DOCTYPE log [<!ENTITY a "aa">]><log'),
    "not valid XML.*line": XES[:-20],
    "nested more than": "<log>" + "<list>" * 200,
    "starts with <html>": '<?xml version="1.0"?><html/>',
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_their_cause(file, message):
    with pytest.raises(StreamclustError, match=message):
        read_files(file(REFUSED[message]))


@pytest.mark.parametrize("start", [CSV, "1 2\n" * 3000], ids=["csv", "sequences"])
def test_an_endless_line_is_refused(file, start):
    with pytest.raises(StreamclustError, match=r"longer than \d+ MB"):
        read_files(file(start + "1" * 3 * MAX_LINE_BYTES))


def test_a_field_that_the_user_names_must_exist(file):
    for settings in {"time": "when"}, {"value": "cost"}, {"keep_if": "kind=a"}, {"tie_break": "n"}:
        for text in CSV, JSONL:
            with pytest.raises(StreamclustError, match="has no column"):
                read_files(file(text), **settings)


def test_a_field_may_first_appear_late(file):
    path = file(JSONL * 1000 + '{"key": "z", "item": "z", "ts": "2026-03-02", "cost": 3}\n')
    assert read_files(path, value="cost")[0].values[-1] == 3


def test_fields_are_not_judged_by_the_head(file):
    late = '{"user_id": "z", "event": "z", "timestamp": "2026-03-02"}\n'
    events, source = read_files(file('{"heartbeat": 1}\n' * 300_000 + late))
    assert pairs(events) == [("z", "z")]
    assert source.timed
    assert read_files(file("key,item,seen\n" + "a,b,\n" * 500 + "a,b,2026-03-02\n"))[1].timed


def test_a_header_alone_is_no_fault_among_others(file):
    files = file("key,item,seen\n", "0.csv"), file("key,item,seen\na,b,2026-03-02\n", "1.csv")
    assert read_files(*files)[1].timed


def test_an_error_of_encoding_names_its_line(file):
    text = b"title\n" + b"1 2\n" * 2_000_000 + b"caf\x81\n"
    for settings in {}, {"encoding": "cp1252"}, {"skip_lines": 1}:
        with pytest.raises(StreamclustError, match="line 2000002 is not in"):
            read_files(file(text), format="csv", **settings)
    with pytest.raises(StreamclustError, match="line 2 is not in utf-8"):
        read_files(file(b"a b\n\xe9\n"), format="sequences")


def test_choices_and_row_order_are_told(file):
    _, source = read_files(file("Case ID,Activity\na,x\n"))
    assert not source.timed
    assert "--key 'Case ID', --item 'Activity'" in source.notes()[0]
    assert "row order" in source.notes()[1]
    assert sequences(read_files(file(CSV), time="none")[0])["NA"] == ["café", "a"]


def test_skips_have_their_place_among_several_files(file):
    second = file('{"key": "a", "item": "b", "ts": 5}\n{"key\n' + '{"item": "c"}\n' * 5, "2.jsonl")
    events, source = read_files(file(CSV), second)
    assert events.positions.tolist() == [0, 1, 2, 3]
    assert source.skips()[1].startswith(f"1 malformed (first: {second}, line 2)")
    assert "5 of 10 as missing_key" in source.notes()[-1]


def test_a_file_name_is_no_pattern_and_no_query(file):
    file(JSONL.replace("NA", "other"), "a1'.jsonl")
    for name in "a[1]'.jsonl", "a*.jsonl", "a?'.jsonl":
        assert sequences(read_files(file(JSONL, name))[0]) == SEQUENCES


def test_sequences_by_line(file):
    assert sequences(read_files(file("1 2 1 \r\n\r\n3\r\n"))[0]) == {"1": list("121"), "3": ["3"]}
    words = file("title\nhome cart\n", "a.txt"), file("title\nhelp\n", "b.txt")
    events, _ = read_files(*words, format="sequences", skip_lines=1)
    assert sequences(events) == {f"{words[0]}:2": ["home", "cart"], f"{words[1]}:2": ["help"]}


def test_spmf(file):
    path = file("# note\n@ITEM=1=home page\n1 -1 2 3 -1 -2\n<0> 3 -1 <5> 1 -1 -2\n")
    assert sequences(read_files(path)[0]) == {"3": ["home page", "2", "3"], "4": ["3", "home page"]}


def test_the_items_of_an_spmf_itemset_share_a_time(file):
    events, _ = read_files(file("1 2 -1 3 -1 -2\n4 -1 5 6 -2\n7 -1 -2\n"))
    assert events.times.tolist() == [0, 0, 2, 3, 4, 4, 6]


def test_a_preamble_is_no_sequence(file):
    path = file("% Pages:\n\nhome cart\n\n% Sequences:\n\n1 1\n2\n")
    assert sequences(read_files(path, format="sequences")[0]) == {"7": ["1", "1"], "8": ["2"]}


def test_the_common_log_format(file):
    path = file('::1 - Ann Lee [02/Mar/2026:09:00:00 +0000] "GET /a?b HTTP/1.0" 200 5\n')
    assert pairs(read_files(path, preset="access-log")[0]) == [("::1|-", "GET /a")]


def test_parquet_with_nesting_and_zones(tmp_path):
    noon = datetime(2026, 3, 2, 12, tzinfo=UTC)
    columns = {
        "user": [{"id": 2**60 + 1}, None],
        "pages": [["/a"], []],
        "zoned": pa.array([noon] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        "local": [noon.replace(tzinfo=None)] * 2,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "events.parquet")
    for time, hour in ("zoned", "12"), ("local", "11"):
        events, _ = read_files(path, key="user.id", item="pages.0", time=time, timezone="CET")
        assert pairs(events) == [(str(2**60 + 1), "/a")]
        assert iso(events.times)[0][11:13] == hour


def test_a_table_needs_no_key_or_item(file):
    table = open_table(file("Iris\nwidth;kind\n1.5;a\n"), Settings())
    assert [batch.to_pydict() for batch in table.read_all()] == [{"width": ["1.5"], "kind": ["a"]}]


def test_reading_does_not_import_pandas(file):
    script = """
import sys
from pathlib import Path
from streamclust.ingest.files.source import FileSource
from streamclust.settings import Settings
*plain, nested = map(Path, sys.argv[1:])
list(FileSource(plain, Settings()).events())
list(FileSource([nested], Settings(preset="ga4")).events())
print("pandas" in sys.modules)"""
    paths = file(CSV), file(JSONL + "{}", "b.jsonl"), SHAPES / "ga4_bigquery.ndjson"
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == "False\n"


def test_only_times_are_taken_for_times(file):
    assert not read_files(file("key,item,dwell_time,version\na,/faq/returns,30,1.2.3\n"))[1].timed
    assert read_files(file("key,item,seen\na,b,03/25/2026\n"))[1].timed


def test_a_cell_may_have_several_lines(file):
    events, _ = read_files(file('key,item,note\na,b,"Seen, treated, and\nsent home, well"\n'))
    assert pairs(events) == [("a", "b")]


def test_values_that_are_no_numbers_are_told(file):
    _, source = read_files(file("key;item;cost\na;b;1,500\na;b;\na;b;2\n"), value="cost")
    assert source.notes()[-1].startswith("1 values are not numbers")
