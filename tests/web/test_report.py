"""`replay --report`, as a browser shows it."""

import subprocess
import sys

import numpy as np
import pytest

from scripts.harness import ROOT
from streamclust.demo.simulated import SCENARIOS, Feed
from tests.support import write_lines

SHOP = SCENARIOS["shop"]
MARKUP = {
    "cart": "<script>alert(1)</script>",
    "checkout": "</script><img src=x onerror=alert(2)>$data",
}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """A shop whose newcomer comes late, and one key that keeps doing something of its own."""
    feed = Feed(SHOP, rate=2, seed=0, start=1.7e9)
    rows = feed.until(1.7e9 + 15_000)
    feed.kinds.append(SHOP.newcomer)
    rows += feed.until(1.7e9 + 22_000)
    rows += [("loner-0", "secret", 1.7e9 + 700 * n) for n in range(30)]
    lines = ({"key": key, "item": MARKUP.get(item, item), "ts": ts} for key, item, ts in rows)
    return write_lines(tmp_path_factory.mktemp("report") / "events.jsonl", lines)


@pytest.fixture
def report(cli, browser, tmp_path):
    def shown(*words):
        outcome = cli("replay", *words, "--report", path := tmp_path / "report.html")
        assert outcome.code == 0, outcome.err
        browser.get(path.as_uri())
        assert browser.get_log("browser") == []
        return path.read_text()

    return shown


@pytest.mark.parametrize("cut", [[], ["--gap", "10m"]])
def test_every_view_is_drawn_and_names_stay_text(report, browser, events, cut):
    html = report(events, *cut)
    assert any(MARKUP["cart"] in name for name in browser.each(".card h2"))
    for place in ".path .step", "#steps th", "#transitions th", "#flow .label":
        assert set(MARKUP.values()) <= set(browser.each(place))
    assert (len(browser.all("script")), browser.all("img"), browser.fetched()) == (2, [], set())
    assert len(browser.all(".period")) > 10
    assert browser.each("#steps tr:last-child td")[-1] in {
        "95",
        "96",
        "97",
        "98",
        "99",
        ">99",
        "100",
    }
    assert "coupon" in browser.each("#rising")[0]
    assert "→" in browser.each("#top")[0]
    assert "appeared" in browser.each("#lineage")[0]
    assert not any(word in html for word in ("secret", "loner", "buyer-"))


def test_edits_are_on_the_cards_and_in_the_lineage(report, browser, events, cli, tmp_path):
    report(events, "--save-model", model := tmp_path / "edited.model")
    assert cli("model", "pin", model, name := "<img src=x> mine", "length>=1").code == 0
    report(events, "--model", model, "--freeze")
    assert name in browser.each(".card h2")[0]
    [lineage] = browser.each("#lineage")
    assert all(words in lineage for words in ("edited", name, "was pinned"))
    assert browser.all("img") == []


def test_choosing_a_cluster_shows_its_own_views_in_its_own_colour(report, browser, events):
    report(events)
    [button] = [button for button in browser.all("#choice button") if "login" in button.text]
    id_ = button.get_attribute("value")
    button.click()
    assert browser.each("#steps tr:nth-child(2) > :nth-child(-n+2)") == ["login", "100"]
    colour = "getComputedStyle(node).backgroundColor"
    badges = {tuple(pair) for pair in browser.each(".badge", f"[node.innerText, {colour}]")}
    assert len(badges) == len(dict(badges)) == len(set(dict(badges).values())) > 5
    assert browser.each("[aria-pressed=true] .badge") == [id_]
    assert browser.each("#flow .caption", "node.textContent")[0] == "100%login"
    assert len(browser.all("#flow path")) >= 5
    browser.refresh()
    assert browser.each(".card[aria-current=true] .badge") == [id_]


def test_it_fits_a_wall_and_a_phone_and_follows_the_dark_scheme(report, browser, events):
    report(events)
    [light] = browser.each("html", "getComputedStyle(node).backgroundColor")
    browser.emulate(2560, "light")
    assert len(set(browser.each(".card, #flow, #steps", "node.getBoundingClientRect().top"))) <= 3
    assert max(browser.each(".card", "node.getBoundingClientRect().right")) > 2450
    browser.emulate(360, "dark")
    browser.each("#steps", "node.scrollIntoView()")
    assert 0 <= browser.each("#state", "node.getBoundingClientRect().top")[0] < 20
    assert browser.each("html", "node.scrollWidth - node.clientWidth") == [0]
    assert browser.each("html", "getComputedStyle(node).backgroundColor") != [light]


def test_rules_cohorts_and_events_without_times(report, browser, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"key": key, "item": item, "value": level + step}
        for key, level in enumerate(rng.uniform(0, 100, 60).tolist())
        for step, item in enumerate(["pulse", "pressure", "breaths", "ward"][: 3 + key % 2])
    ]
    options = "--algorithm", "seed-detective", "-k", 2, "--value", "value", "--cohorts"
    report(write_lines(tmp_path / "vitals.jsonl", rows), *options)
    assert "100% precise" in browser.each(".card")[0]
    assert "pressure, pulse" in browser.each("#cohorts")[0]
    assert browser.each(".axis span")[0] == "row 0"


def test_a_single_key_gets_a_page_that_tells_nothing(report, browser, tmp_path):
    html = report(write_lines(tmp_path / "one.jsonl", [{"key": "ann", "item": "secret"}]))
    assert "too few keys" in browser.each(".card")[0]
    assert "--min-keys" in browser.each(".card .note")[0]
    for view in "#shares", "#flow", "#steps", "#transitions", "#top", "#rising":
        assert "fewer than 5 persons. Use more data" in browser.each(view)[0]
    assert "secret" not in html


def test_it_names_its_input_and_settings_but_no_folder_secret_or_rule(
    report, browser, events, tmp_path
):
    (secret := tmp_path / "hush").write_text("swordfish" * 8)
    options = "--gap", "10m", "-k", 4, "--key-secret-file", secret, "--drop-if", "key=loner-0"
    html = report(events, *options)
    assert browser.each("#input") == ["events.jsonl"]
    assert browser.each("#about code")[1:] == ["--drop-if (1, not shown)", "--gap 10m", "-k 4"]
    assert not any(word in html for word in (events.parent.name, "hush", "swordfish", "loner"))


def test_a_report_repeats_and_changes_no_assignment(cli, events, tmp_path):
    plain = cli("replay", events, "--gap", "10m", "--out", "-").out
    for threads in 1, 3:
        options = "--threads", threads, "--report", tmp_path / f"{threads}.html"
        assert cli("replay", events, "--gap", "10m", "--out", "-", *options).out == plain
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "3.html").read_bytes()
    assert "also an input" in cli("replay", events, "--report", events).err


def test_replay_imports_no_page_unless_asked():
    script = "import sys, streamclust.backfill.replay; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"streamclust.output.page", "streamclust.output.views"} & set(modules)
