"""The XES scanner beside a real XML parser."""

import gzip
import os
import random
from xml.etree import ElementTree

import pytest

from streamclust.errors import StreamclustError
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.xes import Xes
from streamclust.settings import Settings
from tests.ingest.helpers import read_files, sequences
from tests.ingest.test_files import SEQUENCES, XES
from tests.ingest.test_fuzz import damaged

ODD = """<?xml version='1.0'?><!-- <trace> --><x:log xmlns:x="x" a=">">
<x:trace ><string value='c&amp;&#x31;' key = 'concept:name'></string ><![CDATA[<event>]]>
<event><string key="a&lt;" value="b
c>"/><list key="l"><values><int key="a&lt;" value="1"/></values></list></event><?pi <event>?>
<event/><int key="age" value="7"/></x:trace><trace/></x:log><!-- end -->"""


def parsed(data):
    def attributes(element, prefix=""):
        keyed = (each for each in element if "key" in each.attrib and not is_a(each, "event"))
        return {prefix + each.get("key"): each.get("value", "") for each in keyed}

    def is_a(element, name):
        return element.tag.rpartition("}")[2] == name

    traces = [each for each in ElementTree.fromstring(data) if is_a(each, "trace")]
    events = ((trace, each) for trace in traces for each in trace if is_a(each, "event"))
    return [attributes(trace, "case:") | attributes(event) for trace, event in events]


def scanned(path):
    return [
        row for rows in Xes(Content(path, Settings()), "").read_all() for row in rows.to_pylist()
    ]


def filled(rows):
    """Less the names made up for traces without one."""
    return [{k: v for k, v in row.items() if v and not v.startswith("#")} for row in rows]


def test_a_real_log(data):
    path = data / "clinical/sepsis.xes.gz"
    assert filled(scanned(path)) == filled(parsed(gzip.decompress(path.read_bytes())))


@pytest.mark.parametrize("size", [100, 101, 117])
@pytest.mark.parametrize("text", [XES, ODD])
def test_wherever_chunks_end(file, monkeypatch, text, size):
    monkeypatch.setattr(Content.chunks, "__defaults__", (size,))
    assert filled(scanned(file(text))) == filled(parsed(text))


def test_damaged_logs_that_are_still_xml(file):
    compared = 0
    for seed in range(25 * int(os.environ.get("FUZZ_ROUNDS", 8))):
        rng = random.Random(seed)
        text = damaged(rng.choice([XES, ODD]).encode(), rng)
        try:
            found = scanned(file(text))
            expected = parsed(text)
        except (ValueError, LookupError, ElementTree.ParseError):
            continue
        assert filled(found) == filled(expected), seed
        compared += 1
    assert compared > 5


def test_every_cut_is_noticed(file):
    for size in range(XES.index("<trace>"), len(XES), 7):
        with pytest.raises(StreamclustError, match="cut short, at line"):
            read_files(file(XES[:size]))


def test_traces_after_long_metadata(file):
    metadata = '<int key="meta" value="1"><float key="a" value="0.5"/></int>\n' * 140_000
    assert (
        sequences(read_files(file(XES.replace("<trace>", metadata + "<trace>", 1)))[0]) == SEQUENCES
    )


def test_a_declared_encoding(file):
    text = XES.replace('"1.0"', '"1.0" encoding="ISO-8859-1"').replace("&#233;", "é")
    assert sequences(read_files(file(text.encode("latin-1")))[0]) == SEQUENCES


def test_traces_without_names_stay_apart(file):
    trace = '<trace><event><string key="concept:name" value="a"/></event></trace>'
    assert sequences(read_files(file(f"<log>{trace * 2}</log>"))[0]) == {"#1": ["a"], "#2": ["a"]}
