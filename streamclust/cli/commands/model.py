"""Show, compare, edit or install a model: in a file, or with --name in a running service."""

import argparse
import dataclasses
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from streamclust.cli.options import add_settings
from streamclust.cli.parser import shorten_help
from streamclust.errors import StreamclustError
from streamclust.settings import Settings
from streamclust.settings.service import DaemonSettings, KafkaSettings

if TYPE_CHECKING:
    from streamclust.model.model import Model

# What follows FILE, and what the action does.
_ACTIONS = {
    "show": ("", "print its settings, dates, cards and edits"),
    "compare": ("OTHER_FILE", "set its clusters and settings beside another model's"),
    "rename": ("ID NAME", "give a cluster a name that lasts"),
    "merge": ("KEPT OTHER", "publish the sequences of one cluster as those of another"),
    "split": ("ID [RULE...]", "make a new cluster of the members that meet the rules"),
    "pin": ("NAME RULE...", "make a new cluster of all sequences that meet the rules"),
    "reset": ("ID", "take back a cluster's edits"),
    "install": ("", "put the model in FILE into the service --name"),
}
_RULES = (
    "A RULE is 'has ITEM', 'has ITEM or ITEM', 'lacks ITEM', 'starts at ITEM', 'ends at ITEM', "
    "'length>5' or 'duration<=30m'."
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    unused = "topic", *DaemonSettings.model_fields.keys() - {"name"}
    for name, (words, text) in _ACTIONS.items():
        subject = "FILE" if name == "install" else "(FILE | --name SERVICE)"
        action = actions.add_parser(
            name,
            help=text,
            description=f"{text.capitalize()}. {_RULES * ('RULE' in words)}",
            usage=f"%(prog)s {subject} {words}",
            allow_abbrev=False,
        )
        action.add_argument("words", nargs="*", help=argparse.SUPPRESS)
        if name == "show":
            action.add_argument("--json", action="store_true", help="as /api/clusters has it")
        add_settings(action, KafkaSettings, DaemonSettings, without=unused)
        shorten_help(action, "config", "name", "brokers", "json")


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    action, (path, words) = arguments.action, _subject(arguments, settings)
    if action in ("show", "compare"):
        if path is None:
            from streamclust.daemon.models import current

            model = asyncio.run(current(settings))
        _print(_read(path) if path else model, words, getattr(arguments, "json", False))
    elif path and action == "install":
        from streamclust.daemon.models import install

        installed = asyncio.run(install(settings, _read(path)))
        print(f"Installed as model {installed.number} of {settings.name}.")
    else:
        _edit(path, _change(action, words), settings)


def _subject(arguments: argparse.Namespace, settings: Settings) -> tuple[Path | None, list[str]]:
    """The file, or None for the service; and the words after it."""
    action, words = arguments.action, arguments.words
    names_file = bool(words) and Path(words[0]).is_file()
    live = action != "install" and (arguments.name or (settings.given("name") and not names_file))
    usage = ["FILE"] * (not live) + _ACTIONS[action][0].split()
    fewest = sum(not word.startswith("[") for word in usage)
    if len(words) < fewest or (len(words) > fewest and "RULE" not in "".join(usage)):
        wanted = " ".join(usage) or "no FILE"
        raise StreamclustError(f"model {action} {'with --name ' * bool(live)}takes {wanted}")
    return (None, words) if live else (Path(words[0]), words[1:])


def _read(path: Path) -> "Model":
    from streamclust import s3
    from streamclust.engine.storage.model_format import load_model

    return load_model(s3.read_bytes(path), str(path))


def _print(model: "Model", others: list[str], as_json: bool) -> None:
    import orjson
    from rich.console import Console

    from streamclust.output.clusters import clusters_of
    from streamclust.output.terminal.models import compared, shown

    if as_json:
        more = {"settings": model.carried, "period": model.period}
        sys.stdout.buffer.write(orjson.dumps(clusters_of(model) | more) + b"\n")
        return
    for part in compared(model, _read(Path(others[0]))) if others else shown(model):
        Console().print(part)


def _change(action: str, words: list[str]) -> "Callable[[Model], Model]":
    from streamclust.model import editing

    def change(model: "Model") -> "Model":
        match action:
            case "rename":
                model = editing.rename(model, _id(words[0]), words[1])
            case "merge":
                model = editing.merge(model, _id(words[0]), _id(words[1]))
            case "split":
                model = editing.split(model, _id(words[0]), words[1:])
            case "pin":
                model = editing.pin(model, words[0], words[1:])
            case _:
                model = editing.reset(model, _id(words[0]))
        return dataclasses.replace(model, catalogue=model.catalogue.dated(time.time()))

    return change


def _edit(path: Path | None, change: "Callable[[Model], Model]", settings: Settings) -> None:
    import asyncio

    from streamclust.engine.storage.model_format import dump_model
    from streamclust.output.atomic import writing
    from streamclust.output.terminal import printable
    from streamclust.output.terminal.models import edit_line

    with warnings.catch_warnings(record=True) as caught:
        if path:
            model = change(_read(path))
            with writing(path) as file:
                file.write(dump_model(model))
        else:
            from streamclust.daemon.models import edit

            model = asyncio.run(edit(settings, change))
    for warning in dict.fromkeys(str(each.message) for each in caught):
        print(f"streamclust: warning: {printable(warning)}", file=sys.stderr)
    print(printable(edit_line(model.catalogue.edits[-1])))


def _id(word: str) -> int:
    if not word.isdecimal():
        raise StreamclustError(f"{word!r} is not a cluster's id: see streamclust model show")
    return int(word)
