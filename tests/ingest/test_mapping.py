import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.mapping.expressions import Parser
from streamclust.ingest.mapping.mapping import MAX_TEXT_BYTES
from streamclust.ingest.mapping.urls import url_paths
from streamclust.ingest.records import Records
from tests.ingest.helpers import pairs, read_files, read_messages, sequences
from tests.support import write_lines

RECORD = {
    "key": "k",
    "a": {"b": [{"c": 7}, "two"], "0": "zero", "nothing": None},
    "x.y": "flat",
    "x": {"y": "deep"},
    "kind": "Page",
    "empty": "",
    "yes": True,
    "this or that": "whole",
    "it's/~": "odd",
}


@pytest.fixture(params=["file", "messages"])
def read(request, tmp_path):
    """The events and the ledger of some records, by either route."""

    def run(records, **settings):
        if request.param == "messages":
            return read_messages(records, **settings)[:2]
        events, source = read_files(write_lines(tmp_path / "e.jsonl", records), **settings)
        return events, source.ledger

    return run


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("a.b.0.c", "7"),
        ("a.b.1", "two"),
        ("a.0", "zero"),
        ("a.b.0", '{"c":7}'),
        ("x.y", "flat"),
        ("yes", "true"),
        ("it's/~", "odd"),
        ("empty or a.nothing or a.b.9 or kind.deeper or kind", "Page"),
        (["absent", "kind"], "Page"),
        ("<{kind}|{absent or a.0}>", "<Page|zero>"),
        ("{kind} {empty} or yes", "true"),
        ("a.0 if kind=view,page or yes", "zero"),
        ("a.0 if kind~^p or yes", "true"),
        ("this or that", "whole"),
    ],
)
def test_expressions(read, item, expected):
    events, _ = read([RECORD], item=item)
    assert pairs(events) == [("k", expected)]


def test_keys_are_text(read):
    keys = [7, "7", "007", "NA", 2**53 + 1, 2**70, 2**70 + 1, -(2**70), "é"]
    bodies = [f'{{"key": {key!r}, "item": "x"}}'.replace("'", '"').encode() for key in keys]
    assert read_messages(bodies)[0].keys.to_list() == list(map(str, keys))
    assert read([{"key": key, "item": "x"} for key in keys[:5]])[0].keys.to_list() == [
        str(key) for key in keys[:5]
    ]


def test_each_skip_has_one_reason(read):
    good = {"key": "k", "item": "x", "ts": 1, "kind": "a"}
    changes = {
        "filtered": [{"kind": "b", "key": None}, {"agent": "A Bot"}],
        "oversized": [{"item": "x" * (MAX_TEXT_BYTES + 1)}],
        "missing_key": [{"key": "undefined"}, {"key": ""}],
        "missing_item": [{"item": "0"}],
        "dropped": [{"item": "/a.gif"}, {"item": "ping"}],
        "bad_time": [{"ts": "soon"}],
    }
    records = [good, good | {"key": "0"}, *(good | c for each in changes.values() for c in each)]
    events, ledger = read(
        records,
        keep_if="kind=a",
        drop_if="agent~(?i)bot",
        placeholder=["undefined", "item=0"],
        drop=["*.gif", "^ping$"],
    )
    assert pairs(events) == [("k", "x"), ("0", "x")]
    assert ledger.skipped == {reason: len(each) for reason, each in changes.items()}


def test_rewrites_apply_in_order_and_make_nothing_of_nothing(read):
    events, ledger = read(
        [{"key": "Ann@x.org", "item": "lab-12-b"}, {"item": "x"}],
        rewrite=[r"-(\d)\d* => /\1", "-b$ =>"],
        rewrite_key=["@.* =>", "^ => user "],
    )
    assert pairs(events) == [("user Ann", "lab/1")]
    assert ledger.skipped == {"missing_key": 1}


def test_ties_by_fields_and_by_item(read):
    rows = [
        ("b", "10", 1),
        ("a", "10", 1),
        ("c", "2", 1),
        ("d", "x", 1),
        ("e", None, 1),
        ("f", 0, 2),
    ]
    records = [{"key": "k", "item": item, "n": n, "ts": ts} for item, n, ts in rows]
    assert sequences(read(records, tie_break=["n", "item"])[0]) == {"k": list("ecabdf")}
    assert sequences(read(records, tie_break="n")[0]) == {"k": list("ecbadf")}


def test_ids_values_and_attributes(read):
    rows = [(1, "a", "1e3"), (1, "a", "x"), (1, "b", -2.5), (None, "a", None), (None, "a", "inf")]
    records = [{"key": "k", "item": "x", "id": id_, "of": of, "v": v} for id_, of, v in rows]
    events, _ = read(records, event_id=["id", "of"], value="v", attributes=["id", "of"])
    assert events.ids[0] == events.ids[1] != events.ids[2]
    assert events.ids[3:].tolist() == [0, 0]
    np.testing.assert_array_equal(events.values, [1000, np.nan, -2.5, np.nan, np.nan])
    assert {name: texts.to_list()[2:4] for name, texts in events.attributes.items()} == {
        "id": ["1", ""],
        "of": ["b", "a"],
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"drop": "("},
        {"keep_if": "kind"},
        {"drop_if": "kind~["},
        {"rewrite": "a"},
        {"rewrite_key": r"a => \2"},
        {"item": "a if b~("},
    ],
)
def test_a_bad_rule_is_named_before_any_record(settings):
    with pytest.raises(StreamclustError, match=f"^--{next(iter(settings)).replace('_', '-')} "):
        read_messages([], **settings)


def test_sortable_texts_sort_like_their_values():
    rng = random.Random(0)
    numbers = [rng.randint(-(10**n), 10**n) for n in range(15) for _ in range(5)]
    numbers += [0.5, -0.25, 1e20, 2**60, 2**60 + 1]
    ordered = ["", *map(str, sorted(set(numbers))), "a", "a b", "ab", "é"]
    keys = columns.sortable(Texts.of(ordered)).to_bytes()
    assert keys == sorted(set(keys))


def dull_url_path(item, templated):
    found = re.fullmatch(r"([A-Z]+ )?(?:https?://[^/?#]*|(?=/))([^?#]*)[^#]*(#.*)?", item)
    if not found:
        return item
    route = re.match(r"#(?=!|[^=?]*/)[^?#]*", found[3] or "")
    path = re.sub(r";[^/#]*=[^/#]*", "", (found[2] or "/") + (route[0] if route else ""))
    an_id = r"\d+|[\da-f]{24,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
    if templated:
        path = re.sub(rf"(?ai)(?<=[/#])({an_id})(?=$|[/#]|\.[a-z])", ":id", path)
    return (found[1] or "") + path


@pytest.mark.parametrize("templated", [False, True])
def test_url_paths_match_their_dull_twin(templated):
    rng = random.Random(1)
    uuid = "00000000-0000-4000-8000-000000000aBc"
    pieces = [
        *"////?#1-é ;=!",
        ".",
        ".js",
        "GET ",
        "http://",
        "https://",
        "http",
        "x.org",
        "f" * 12,
        uuid,
    ]
    items = ["".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(5000)]
    items += ["/1" * 50]
    found = url_paths(Texts.of(items), templated).to_list()
    assert found == [dull_url_path(item, templated) for item in items]


def test_routes_stay_and_sessions_go():
    urls = {
        "https://x.org/?utm=1#!/orders/7?tab=2": "/#!/orders/:id",
        "/login#token=a/b": "/login",
        "/cart.do;jsessionid=A1?x": "/cart.do",
        "/(S(lit3py55t21z5v55vlm25s55))/cart.aspx": "/cart.aspx",
        "/v/1.2/7.tar.gz": "/v/1.2/:id.tar.gz",
    }
    assert url_paths(Texts.of(urls), True).to_list() == list(urls.values())


def test_conditions_compare_numbers():
    records = [{"key": "k", "item": n, "n": n} for n in [1.5, 2, "10", "high"]]
    for condition, kept in {"n>2": ["10"], "n >= 2": ["2", "10"], "n<2": ["1.5"]}.items():
        assert read_messages(records, keep_if=condition)[0].items.to_list() == kept
    events, _, _ = read_messages(records, item="{item}! if n<=2 or key")
    assert events.items.to_list() == ["1.5!", "2!", "k", "k"]
    with pytest.raises(StreamclustError, match="expected a number"):
        read_messages(records, item="item if n>2,5")


def test_accents_have_one_spelling():
    records = [{"key": word, "item": word} for word in ("caf\u00e9", "cafe\u0301")]
    events, _, _ = read_messages(records, keep_if="item=cafe\u0301")
    assert pairs(events) == [("caf\u00e9", "caf\u00e9")] * 2


def test_paths_lead_into_named_entries_and_into_json_cells(file, tmp_path):
    entries = [{"key": "n", "value": {"int_value": 1}}, {"key": "page", "value": "/a"}]
    record = {"key": "k", "list": entries, "map": [("page", "/a")], "text": '{"page": "/a"}'}
    kind = pa.map_(pa.string(), pa.string())
    pq.write_table(
        pa.table({"key": ["k"], "map": pa.array([record["map"]], kind), "text": [record["text"]]}),
        parquet := tmp_path / "events.parquet",
    )
    csv = file('key,text\nk,"{""page"": ""/a""}"\n')
    assert pairs(read_messages([record], item="{list.n}{list.page}")[0]) == [("k", "1/a")]
    for path, item in (csv, "text.page"), (parquet, "text.page"), (parquet, "map.page"):
        assert pairs(read_files(path, item=item)[0]) == [("k", "/a")]
    with pytest.raises(StreamclustError, match="has no column"):
        read_files(csv, item="text.title")


@pytest.mark.parametrize("seed", range(5))
def test_templates_choices_and_equality_agree_with_plain_python(seed):
    rng, values = np.random.default_rng(seed), ["", "", "x", "X", "xy", "é", "[", "{"]
    rows = [dict(zip("abc", rng.choice(values, 3).tolist(), strict=True)) for _ in range(200)]
    found = {name: Texts.of(row[name] for row in rows) for name in "abc"}
    records = Records(found, np.arange(200), np.zeros(200, np.int8))
    text = "<{a}-{b or none}> if c=x,[ or {none}! or {b}{c} or a if c= or c"

    def plainly(a, b, c):
        first = a and b and c.lower() in ("x", "[") and f"<{a}-{b}>"
        return first or (b and c and b + c) or (not c and a) or c

    assert Parser().expression(text)(records).to_list() == [plainly(**row) for row in rows]


def test_numbers_are_those_that_python_reads():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("0123456789.."), rng.integers(19))) for _ in range(3000)]
    expected = [
        float(text) if text.count(".") < 2 and text.strip(".") else np.nan for text in texts
    ]
    assert np.array_equal(columns.numbers(Texts.of(texts)), expected, equal_nan=True)
