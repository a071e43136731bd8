"""Labels only change what is shown. Groups change what is clustered."""

import gzip

import orjson
import pytest

from streamclust import Settings
from streamclust.errors import StreamclustError
from streamclust.settings import load_settings
from tests.support import read_lines, write_lines

PANELS = [501, 502], [503, 504], [505, 506]
TABLE = """itemid,label,fluid,category
501,"Calcium, Total",Blood,Chemistry
502,Glucose,Blood,Chemistry
503,Glucose,Urine,Chemistry
504,,Urine,Chemistry
505,Platelets,Blood,Hematology
"""


@pytest.fixture
def labs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.csv.gz").write_bytes(gzip.compress(TABLE.encode()))
    rows = ({"key": n, "item": i, "ts": i} for n in range(90) for i in PANELS[n % 3])
    return write_lines(tmp_path / "labs.jsonl", rows)


def cards(cli, model="m"):
    return orjson.dumps(
        orjson.loads(cli("model", "show", model, "--json").out)["clusters"]
    ).decode()


def test_labels_are_shown_and_kept_and_change_no_cluster(labs, cli):
    cli("replay", labs, "--out", "plain.jsonl")
    cli("replay", labs, "--labels", "items.csv.gz", "--save-model", "m", "--out", "labelled.jsonl")
    plain, labelled = (
        [x["cluster"] for x in read_lines(f"{n}.jsonl")] for n in ("plain", "labelled")
    )
    assert plain == labelled
    cli("replay", labs, "--model", "m", "--save-model", "m", "--report", "page.html")
    for text in (
        cards(cli),
        (labs.parent / "page.html").read_text(),
        cli("patterns", labs, "--labels", "items.csv.gz").out,
    ):
        assert all(words in text for words in ("Calcium, Total", "Glucose (502)", "504"))
        assert '"501' not in text
    assert "505  Platelets" in cli("inspect", labs, "--labels", "items.csv.gz").out
    assert cli("model", "pin", "m", "Sugar", "has Glucose").err == ""
    cli("replay", labs, "--model", "m", "--freeze", "--out", "pinned.jsonl")
    assert [x["cluster"] for x in read_lines("pinned.jsonl")].count(3) == 60


def test_groups_travel_with_the_model(labs, cli):
    cli("replay", labs, "--groups", "items.csv.gz", "--save-model", "m", "--out", "first.jsonl")
    assert len({final["cluster"] for final in read_lines("first.jsonl")}) == 2
    (labs.parent / "items.csv.gz").rename("moved.csv.gz")
    for more in [], ["--groups", "moved.csv.gz"]:
        cli("replay", labs, "--model", "m", "--freeze", "--out", "again.jsonl", *more)
        assert read_lines("again.jsonl") == read_lines("first.jsonl")
        (labs.parent / "again.jsonl").unlink()
    (labs.parent / "other.tsv").write_text("501\tOther\n")
    assert (
        "with --groups of 5 items"
        in cli("replay", labs, "--model", "m", "--groups", "other.tsv").err
    )
    dropped = cli("inspect", labs, "--groups", "moved.csv.gz", "--drop", "501|Hema", "--json").out
    assert {tuple(orjson.loads(line)["items"]) for line in dropped.splitlines()} == {
        ("Chemistry",),
        ("Chemistry", "Chemistry"),
        ("506",),
    }


@pytest.mark.parametrize("more", [[], ["--as-live", "--gap", "1h"]])
def test_fhir_items_take_their_commonest_display(labs, cli, more):
    resources = (
        {
            "resourceType": "Procedure",
            "subject": {"reference": f"Patient/{n}"},
            "performedDateTime": "2026-03-02T09:00:00Z",
            "code": {"coding": [{"code": str(n % 2), "display": "Ann's hip" if n < 2 else name}]},
        }
        for n, name in enumerate(["Dialysis", "Biopsy"] * 30)
    )
    fhir = ["replay", write_lines("fhir.ndjson", resources), "--preset", "fhir", *more]
    cli(*fhir, "--save-model", "m")
    assert ("Dialysis" in (text := cards(cli)), "Ann" in text, "Procedure:" in text) == (
        True,
        False,
        False,
    )
    (labs.parent / "own.csv").write_text("code,name\n0,Mine\n")
    cli(*fhir, "--save-model", "m", "--labels", "own.csv")
    assert ("Procedure:Mine" in (text := cards(cli)), "Biopsy" in text) == (True, True)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not CSV"),
        (b"code\n1\n", "not CSV"),
        (b"a,\xff\n", "UTF-8"),
        (b"code,group\n", "no row"),
        (b"code,group\n1,a\n2\n", "row 3 has too few"),
        (b"code,group\n1,a\n1,b\n", "row 3 puts '1' in a second group"),
        (b"".join(b"%d,class\n" % n for n in range(40_000)), "500,000 is the most"),
    ],
    ids=range(7),
)
def test_a_bad_table_is_refused(tmp_path, content, reason):
    (tmp_path / "groups.csv").write_bytes(content)
    with pytest.raises(StreamclustError, match=f"--groups: .*{reason}"):
        load_settings({"groups": str(tmp_path / "groups.csv")})


@pytest.mark.parametrize("title", ["", "sep=;\n", "Lab items, 2026\n\n", "Export;;\n"])
def test_a_table_is_found_below_a_title(tmp_path, title):
    (path := tmp_path / "labels.csv").write_text(
        f'{title}row;"itemid";Label\n1;7;Iron\n \n2;8;Urea\n'
    )
    assert Settings(labels=path).labels == {"7": "Iron", "8": "Urea"}
