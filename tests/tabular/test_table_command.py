import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import read_lines, write_lines
from tests.tabular.samples import golden

MIXED = golden("detective")["tables"]["mixed"]
LABELS = {case["name"]: case["expected"]["labels"] for case in golden("detective")["cases"]}
LINES = [",".join(map(str, row)) for row in [MIXED["columns"], *MIXED["rows"]]]
PLAIN = "\n".join(LINES) + "\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def run(cli, tmp_path):
    """The outcome of `table` on a file with this text, and the rows that it wrote."""

    def run(text, *flags):
        (tmp_path / "in.csv").write_bytes(text.encode())
        outcome = cli("table", tmp_path / "in.csv", "--out", tmp_path / "out.jsonl", *flags)
        return outcome, None if outcome.code else read_lines(tmp_path / "out.jsonl")

    return run


def clusters(rows):
    return [row["cluster"] for row in rows]


@pytest.mark.parametrize("method", ["ex-detective", "modex", "seed-detective"])
def test_golden_labels(run, method):
    size = [] if method == "ex-detective" else ["--min-cluster-size", 4]
    outcome, rows = run(PLAIN, "--algorithm", method, *size)
    assert clusters(rows) == LABELS[f"mixed_{method.replace('-', '_')}"]
    assert "40 rows, on 2 numeric and 3 categorical columns" in outcome.out
    assert " then " in outcome.out


@pytest.mark.parametrize(
    "text",
    [
        EUROPEAN,
        "Visits, March\n\n" + EUROPEAN,
        "Visits;;;;\n;;;;\n" + EUROPEAN + ";;;;\n",
        PLAIN + "Total,1,,,\n",
        "Exported by,Ann\n" + PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace("\n", ",,\n\n"),
        "".join(f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(LINES)),
    ],
    ids=range(9),
)
def test_tables_as_people_save_them(run, text):
    assert clusters(run(text, "--min-cluster-size", 4)[1]) == LABELS["mixed_seed_detective"]


def test_json_lines_and_parquet_keep_their_types(cli, tmp_path):
    records = [dict(zip(MIXED["columns"], row, strict=True)) for row in MIXED["rows"]]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    for path in tmp_path / "in.parquet", write_lines(tmp_path / "in.jsonl", records):
        cli("table", path, "--min-cluster-size", 4, "--out", tmp_path / "out.jsonl")
        rows = read_lines(tmp_path / "out.jsonl")
        assert [row.pop("cluster") for row in rows] == LABELS["mixed_seed_detective"]
        assert rows == records


@pytest.mark.parametrize(
    ("cells", "flags", "mean"),
    [
        (["1.000,5", "NA", "?", "999,5"], [], "1000"),
        (["$1,000.50", "", "999.5"], [], "1000"),
        (["1,500", "2,500"], ["--decimal", ","], "2"),
        (["1,500", "2,500"], ["--decimal", "."], "2000"),
        (["-1", "4", "6"], ["--missing=-1"], "5"),
    ],
)
def test_spellings_of_numbers(run, cells, flags, mean):
    outcome, _ = run("n;c\n" + "".join(f"{cell};x\n" for cell in cells), "-k", 1, *flags)
    assert f"seed: n {mean}, c x" in outcome.out


def test_columns_can_be_ignored_or_taken_as_categories(run):
    outcome, rows = run(PLAIN, "--ignore", "b", "--categorical", "A", "-k", 2)
    assert "2 clusters of 40 rows, on 0 numeric and 4 categorical" in outcome.out
    assert list(rows[0]) == [*"ABCDE", "cluster"]


def test_nested_fields_count_once(cli, tmp_path):
    path = write_lines(tmp_path / "in.jsonl", [{"user": {"age": 30, "plan": "pro"}}])
    assert "seed: user.age 30, user.plan pro " in cli("table", path).out


def test_a_malformed_row_is_named(run):
    outcome, rows = run(PLAIN + "1,2,a,x,u,extra\n")
    assert len(rows) == 40
    assert "1 malformed rows are left out (first: row 42)" in outcome.out


def test_text_stays_text(cli, tmp_path):
    (tmp_path / "in.csv").write_text("cluster,b\n" + "=1+1,[red]\x1b[2J\n" * 3)
    outcome = cli("table", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    assert r"[red]\x1b[2J" in outcome.out
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header, first[0]) == (["input_cluster", "b", "cluster"], "'=1+1")


def test_pcluster(run):
    matrix = golden("pcluster")["cases"][0]["input"]["matrix"]
    lines = [f"g{at},{','.join(map(str, row))}\n" for at, row in enumerate(matrix)]
    flags = "--algorithm", "pcluster", "--delta", 1, "--pruning", "checkbox"
    outcome, rows = run("gene,a,b,c,d,e\n" + "".join(lines), *flags)
    assert rows == [
        {"cluster": 0, "columns": [*"cde"], "rows": [0, 3, 4], "row_names": ["g0", "g3", "g4"]}
    ]
    assert "63 comparisons" in outcome.out


@pytest.mark.parametrize("flag", ["--max-pclusters", "--max-steps"])
def test_a_limit_is_reported(run, flag):
    outcome, _ = run(PLAIN, "--algorithm", "pcluster", "--delta", 3, "--min-columns", 2, flag, 1)
    assert f"incomplete, as the search reached {flag}" in outcome.out


def test_cohorts(run):
    lines = [f"{n % 41},{n * n % 37},{n % 41 * 100 + n % 3}\n" for n in range(100)]
    _, [cohort] = run("a,b,c\n" + "".join(lines), "--algorithm", "cohorts")
    assert (cohort["columns"], len(cohort["rows"])) == (["a", "c"], 100)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "is empty"),
        ("1 2 3\n4 5 6\n", [], "not spaces"),
        ("a,b\n", [], "no rows below its header"),
        ("a,a\n1,2\n", [], "more than one column named 'a'"),
        ("a,b\nNA,?\n", [], "0 usable columns"),
        ("n;c\n1,500;x\n", [], "column 'n': the comma in '1,500' could mark"),
        (PLAIN, ["--ignore", "Z"], "no column 'Z' (see --ignore)"),
        (PLAIN, ["--weight", "Z=1"], "no column 'Z' (see --weight)"),
        (PLAIN, ["--weight", "A=2"], "--weight: expected a column and 0 to 1"),
        (PLAIN, ["--algorithm", "pcluster", "--min-rows", 1], "--min-rows: "),
        (PLAIN, ["--algorithm", "pcluster", "--ignore", "A"], "needs two numeric columns"),
    ],
    ids=range(11),
)
def test_bad_input_gets_one_line(run, tmp_path, text, flags, message):
    outcome, _ = run(text, *flags)
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
