"""The walk-through and the recipe, run as a reader would. They print what they show, but for
figures, which may move a little: so what the text concludes is checked apart."""

import contextlib
import csv
import re
import shlex
from functools import partial
from pathlib import Path

import pytest

from scripts.harness import ROOT, Daemon, eventually, fresh_name
from tests.test_docs import with_flag


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")


def steps_of(page):
    """Saves the page's settings file, and yields each command with the output shown under it."""
    text = (ROOT / "docs" / page).read_text()
    [(name, settings)] = re.findall(r"Save this as `(.*?)`:\s+```toml\n(.*?)```", text, re.DOTALL)
    Path(name).write_text(settings)
    session = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        yield shlex.split(command), shown


def wording(text):
    """Each line's words, without its figures. Their order can follow the figures too."""
    lines = (re.sub(r"\d[\d,.]*|,", " ", line).split() for line in text.splitlines())
    return {tuple(sorted(words)) for words in lines} - {(), ("...",)}


def run(cli, words, shown):
    if words[0] == "head":
        printed = Path(words[-1]).read_text()
    else:
        is_redirected = words[-2] == ">"
        code, printed, errors = cli(*words[1 : -2 if is_redirected else None])
        assert code == 0, errors
        assert errors.count("warning") == shown.count("warning"), errors
        printed += errors
        if is_redirected:
            Path(words[-1]).write_text(printed)
    assert wording(shown) <= wording(printed), printed


def is_scraped(daemon, shown):
    return wording(shown) <= wording(daemon.get("/metrics")[1])


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_the_walkthrough(cli, broker, tmp_path):
    topic, name = fresh_name("clicks"), fresh_name("shop")
    with contextlib.ExitStack() as stack:
        for words, shown in steps_of("walkthrough.md"):
            if "--topic" in words:
                words = [*with_flag(words, "--topic", topic), "--brokers", broker.address]
            if words[1] == "run":
                words = [tmp_path / word if Path(word).is_file() else word for word in words]
                words = with_flag(words, "--name", name)
                daemon = stack.enter_context(Daemon(tmp_path / "log", *words[1:]))
            elif words[0] == "curl":
                eventually(lambda: len(broker.read(f"{name}.assignments")) > 2900, 240)
                eventually(partial(is_scraped, daemon, shown), 20)
            else:
                run(cli, words, shown.replace("to clicks", f"to {topic}"))
    assert {"Buyers", "Abandoned carts"} <= {f["name"] for f in broker.read(f"{name}.assignments")}
    clusters = {row["name"]: row for row in rows_of("clusters.csv")}
    buyers, abandoned = clusters["Buyers"], clusters["Abandoned carts"]
    assert (len(clusters), float(buyers["outcomes.bought.mean"])) == (6, 1)
    assert int(abandoned["by.device.phone"]) / int(abandoned["size"]) == pytest.approx(
        0.71, abs=0.1
    )


def test_the_recipe_for_hospital_stays(cli):
    for words, shown in steps_of("hospital.md"):
        run(cli, words, shown)
    top = max(rows_of("pathways.csv"), key=lambda row: float(row["outcomes.icu.mean"] or 0))
    assert "lactate" in top["name"]
    assert float(top["outcomes.icu.mean"]) == pytest.approx(0.5, abs=0.1)
