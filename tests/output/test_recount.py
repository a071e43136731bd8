"""Every figure and name of a report and of the terminal, counted again from the output files."""

import json
import re
from collections import Counter, defaultdict
from statistics import median

import pytest

from streamclust.algorithms.registry import ALGORITHMS
from tests.output import recount

MIN_KEYS = 5
LOGS = {  # the file, its key, item and time, and further options
    "sepsis": (
        "clinical/sepsis_pm4py.csv.gz",
        "case:concept:name",
        "concept:name",
        "time:timestamp",
    ),
    "nasa": ("clickstream/nasa_19950801.tsv.gz", "host", "url", "time", "--gap", "30m"),
    "mimic": ("clinical/mimic-iv-demo/poe.csv.gz", "hadm_id", "order_type", "ordertime"),
}
RUNS = [(log, ["--algorithm", algorithm]) for log in LOGS for algorithm in ALGORITHMS]
RUNS += [("sepsis", ["--timing"]), ("mimic", ["--timing"]), ("nasa", ["--freeze"])]


@pytest.mark.parametrize(("log", "options"), RUNS, ids=[f"{log}-{o[-1]}" for log, o in RUNS])
def test_a_report_is_true(cli, data, tmp_path, monkeypatch, log, options):
    path, key, item, time, *cutting = LOGS[log]
    out, events, html = tmp_path / "out.jsonl", tmp_path / "events.csv", tmp_path / "report.html"
    fields = "--key", key, "--item", item, "--time", time
    outputs = "--out", out, "--events-out", events, "--report", html
    if "--freeze" in options:  # a model of the morning is used on the afternoon
        model, noon = tmp_path / "model", "1995-08-01T12:00:00Z"
        cli("replay", data / path, *fields, *cutting, "--until", noon, "--save-model", model)
        options = [*options, "--model", model, "--since", noon]
    monkeypatch.setenv("COLUMNS", "1000")
    outcome = cli("replay", data / path, *fields, *cutting, *options, *outputs)
    assert outcome.code == 0, outcome.err
    report = json.loads(re.search(r'id="data">(.*?)</script>', html.read_text())[1])
    everyone = recount.read_sequences(out, events, item, time)
    members = defaultdict(list, all=everyone)
    for sequence in everyone:
        members[str(sequence.cluster)].append(sequence)

    feed, finals = report["feed"], list(map(json.loads, out.read_text().splitlines()))
    assert (feed["closed"], feed["unassigned"]) == (len(everyone), len(members["None"]))
    assert feed["outliers"] == sum(final["outlier"] for final in finals)
    assert feed["records"] - sum(feed["skipped"].values()) == sum(s.events for s in everyone)
    assert {s.cluster for s in everyone} - {None} <= {c["cluster"] for c in report["clusters"]}
    for card in report["clusters"]:
        own = members[str(card["cluster"])]
        assert card["withheld"] == (len({s.key for s in own}) < MIN_KEYS)
        if not card["withheld"]:
            check_card(card, own, everyone)
            check_terminal(outcome.out, card, own, everyone)
            assert str(card["cluster"]) in report["views"]
    for name, view in report["views"].items():
        check_tables(view, members[name])
        check_patterns(view, members[name])
    check_history(report, everyone)


def share(sequences, holds):
    return sum(map(holds, sequences)) / len(sequences)


def public_share(sequences, holds):
    """None unless enough keys stand behind it."""
    found = [s.key for s in sequences if holds(s)]
    return len(found) / len(sequences) if len(set(found)) >= MIN_KEYS else None


def rounded(figure, digits=3):
    return figure and pytest.approx(figure, abs=0.501 * 10**-digits)


def check_card(card, own, everyone):
    items = {item for s in everyone for step in s.steps for item in step}
    assert card["size"] == card["sample"] == len(own)
    assert card["share"] == rounded(len(own) / len(everyone), 4)
    assert card["length"] == median(s.events for s in own)
    assert card["duration"] == median(s.duration for s in own)

    some, claims = re.fullmatch(r"(?:mixed(?:, some (.+?))?(?:, |$))?(.*)", card["name"]).groups()
    assert card["name"]
    assert not some or public_share(own, recount.claim(some, items)), card["name"]
    assert not claims or public_share(own, recount.claim(claims, items)) >= 2 / 3, card["name"]

    traits = [(trait, recount.pattern(trait["pattern"])) for trait in card["patterns"]]
    traits += [(t, recount.claim(f"ends at {t['pattern']}", items)) for t in card["endings"]]
    for trait, holds in traits:
        assert trait["support"] == rounded(public_share(own, holds)), trait
        assert trait["lift"] == rounded(share(own, holds) / share(everyone, holds), 2), trait
    for path in card["paths"]:
        assert path["support"] == rounded(public_share(own, recount.follows(path["items"]))), path
    for lack in card["lacks"]:
        has = recount.pattern(lack["item"])
        assert lack["support"] == rounded(public_share(own, has)), lack
        assert lack["overall"] == rounded(public_share(everyone, has)), lack
    for rule in card["rules"]:
        meets = recount.claim(rule["rule"], items)
        assert rule["support"] == rounded(public_share(own, meets)), rule
        assert rule["precision"] == rounded(sum(map(meets, own)) / sum(map(meets, everyone))), rule


def check_terminal(text, card, own, everyone):
    """It says what the card says."""
    stability = "" if card["stability"] is None else f"{card['stability']:.2f}"
    row = (
        f"{card['cluster']} {len(own):,} {len(own) / len(everyone):.1%} {stability} {card['name']}"
    )
    for trait in card["patterns"][:2]:
        percent = ">99%" if 0.995 <= trait["support"] < 1 else f"{trait['support']:.0%}"
        row += f" {percent} {trait['lift']:.1f}x {trait['pattern']}"
    assert " ".join(row.split()) in " ".join(text.split())


def check_tables(view, own):
    items = view["items"]
    assert view["sequences"] == len(own)
    for at, line in enumerate(view["steps"]):
        visits = [(s.steps[at] if at < len(s.steps) else None, s.key) for s in own]
        assert line == recount.table_line(visits, items, MIN_KEYS)
    moves = recount.moves(own, items)
    assert view["transitions"] == [recount.table_line(each, items, MIN_KEYS) for each in moves]
    enough = [len({key for _, key in each}) >= MIN_KEYS for each in moves]
    assert view["totals"] == [len(m) if e else None for m, e in zip(moves, enough, strict=True)]


def check_patterns(view, own):
    for top in view["top"]:
        assert top["support"] == rounded(public_share(own, recount.pattern(top["pattern"]))), top
    terms = view["compared"]
    followed = [s.first(terms["follow_up"]) for s in own]
    earlier = [s for s in followed if terms["from"] <= s.times[0] < terms["split"]]
    latest = [s for s in followed if terms["split"] <= s.times[0] < terms["until"]]
    for rising in view["rising"]:
        holds = recount.pattern(rising["pattern"])
        assert rising["support"] == rounded(public_share(latest, holds)), rising
        assert rising["before"] == rounded(public_share(earlier, holds)), rising
        assert share(latest, holds) > share(earlier, holds)


def check_history(report, everyone):
    history, periods = report["history"], defaultdict(list)
    for s in everyone:
        periods[s.times[-1] // history["width"] * history["width"]].append(s)
    assert history["periods"]
    for period in history["periods"]:
        own = periods[period["at"]]
        named = period["sizes"].keys() - {"other"}
        sizes = Counter(str(s.cluster) if str(s.cluster) in named else "other" for s in own)
        assert period["sizes"].items() <= sizes.items()
        assert period["total"] == len(own)
    names = {str(card["cluster"]): card["name"] for card in report["clusters"]}
    assert history["names"] == names
