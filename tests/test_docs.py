"""The manual says what is true: its commands run and its links lead somewhere."""

import re
import shlex
import shutil
import tomllib

import numpy as np
import pytest

from scripts import settings_page
from scripts.harness import ROOT, Daemon, eventually, fresh_name
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.ingest.messages import MessageReader
from streamclust.settings import load_settings
from streamclust.web.metrics import COUNTS
from tests.support import write_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {"sepsis_pm4py.csv.gz": "clinical"}
PUBLIC |= dict.fromkeys(["labevents.csv.gz", "d_labitems.csv.gz"], "clinical/mimic-iv-demo")


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("streamclust ")
    ]


def with_flag(words, flag, value):
    at = words.index(flag) if flag in words else len(words)
    return [*words[:at], flag, value, *words[at + 2 :]]


@pytest.fixture(scope="module")
def visits():
    march = 1_772_442_000
    return Feed(SCENARIOS["shop"], rate=5, seed=0, start=march).until(march + 1500)


@pytest.fixture
def examples(visits, tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = "".join(f"{key},{item},{time:.3f}\n" for key, item, time in visits)
    (tmp_path / "events.csv").write_text("key,item,ts\n" + table)
    (tmp_path / "stays.csv").write_text("stay_id,activity,charted_at\n" + table)
    calls = [{"type": "track", "anonymousId": k, "event": i, "timestamp": t} for k, i, t in visits]
    write_lines(tmp_path / "calls.jsonl", calls)
    patients = (f"{n % 3},{30 + 20 * (n % 3) + n % 7},{'ab'[n % 2]}\n" for n in range(90))
    (tmp_path / "patients.csv").write_text("ward,age,outcome\n" + "".join(patients))
    levels = rng.integers(100, size=(60, 1)) + rng.integers(2, size=(60, 8)) + 10 * np.arange(8)
    for name in "genes.csv", "labs.csv":
        np.savetxt(name, levels, "%d", ",", header=",".join("abcdefgh"), comments="")
    return tmp_path


@pytest.mark.parametrize("page", list(filter(commands_in, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, examples, visits, cli, broker, request):
    topics = {}
    for words in commands_in(page):
        for name in PUBLIC.keys() & set(words):
            shutil.copy(request.getfixturevalue("data") / PUBLIC[name] / name, examples)
        if "--topic" in words:
            at = words.index("--topic") + 1
            if words[at] not in topics:
                topics[words[at]] = broker.topic(2)
                if words[0] != "send":
                    clicks = [
                        {"key": k, "item": i, "ts": t, "device": k, "page": {"url": i}}
                        for k, i, t in visits
                    ]
                    broker.produce(topics[words[at]], 0, clicks)
            words[at] = topics[words[at]]
            words = with_flag(words, "--brokers", broker.address)
        if words[0] in ("run", "demo"):
            words = [examples / word if (examples / word).exists() else word for word in words]
            words = with_flag(words, "--name", fresh_name("docs")) if words[0] == "run" else words
            with Daemon(examples / "log", *words) as daemon:
                eventually(lambda: daemon.metric("events_consumed_total"), 240)
                assert daemon.stop() == 0, daemon.log
        else:
            outcome = cli(*words)
            assert outcome.code == 0, (words, outcome.err)


def test_the_example_configurations_work(examples, cli):
    assert load_settings({}, ROOT / "config/shop.toml").gap == 1800
    assert "sequences" in cli("replay", "stays.csv", "--config", ROOT / "config/hospital.toml").out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_map_of_the_code_is_the_one_that_imports_are_held_to():
    text = (ROOT / "docs/how-it-works.md").read_text().partition("## The code")[2]
    drawn = [
        set(re.findall(r"`(\w+)(?:/|\.py)`", row))
        for row in re.findall(r"^\| (`.*?) \|", text, re.M)
    ]
    [contract] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    assert drawn == [set(layer.split(" | ")) for layer in contract["layers"][::-1]]
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        assert (ROOT / "streamclust" / path).exists(), path


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), (
        "run python -m scripts.settings_page"
    )


def test_every_counter_is_in_the_manual():
    text = (ROOT / "docs/operations.md").read_text()
    assert [name for name in COUNTS if f"`{name}_total`" not in text] == []


def test_the_examples_of_feeds_are_valid_settings(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/feeds.md").read_text(), re.DOTALL)
    topics = []
    for text in examples:
        (path := tmp_path / "example.toml").write_text(text)
        MessageReader(settings := load_settings({}, path))
        topics.append(settings.topic)
    assert topics == ["clicks", "admissions,orders,results", "his.public.movement"]


def test_the_python_page_runs():
    page = ROOT / "docs" / "python.md"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert len(blocks) >= 4
    exec(compile("\n".join(blocks), page, "exec"), {})
