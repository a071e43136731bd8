import re

import pytest

from streamclust.cli.main import COMMANDS
from streamclust.cli.parser import Parser
from streamclust.settings import Settings, flag_for


def flags_in(text):
    return set(re.findall(r"^  (?:\S+(?: \S+)?, )?(-[\w-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("words", ["", *COMMANDS, "model pin"])
def test_help_fits_two_screens(cli, monkeypatch, words):
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli(*words.split(), "--help")
    assert (shown.code, shown.err) == (0, "")
    assert len(shown.out.splitlines()) <= 70


@pytest.mark.parametrize("command", ["replay", "run", "inspect", "send", "patterns", "spark"])
def test_help_all_has_every_setting_that_a_command_takes(cli, command):
    COMMANDS[command].configure(parser := Parser())
    taken = vars(parser.parse_args([] if command == "run" else ["events.csv"]))
    flags = {flag_for(name) for name in Settings.model_fields if name in taken}
    usual, every = (cli(command, flag).out for flag in ("--help", "--help-all"))
    assert {"--key", "--item", "--help-all"} < flags_in(usual) < flags_in(every)
    assert flags <= set(re.findall(r"-[\w-]+", every))
