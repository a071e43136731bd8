"""argparse, with a short help, errors of one line, and no flag silently overridden."""

import argparse
import functools
from typing import Any, NoReturn

_HELP_COLUMN = 28
_REPEATED = {"*": "[{} ...]", "+": "{} ..."}


class Parser(argparse.ArgumentParser):
    """Takes each single value once, and gives an error in one line."""

    def __init__(self, **options: Any) -> None:
        layout = functools.partial(argparse.HelpFormatter, max_help_position=_HELP_COLUMN)
        super().__init__(formatter_class=layout, **options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def shorten_help(parser: argparse.ArgumentParser, *usual: str) -> None:
    """Leaves only the usual options in `--help`, and adds `--help-all`. Call it last."""
    actions = parser._actions
    rare = {a: a.help for a in actions if a.option_strings and a.dest not in ("help", *usual)}
    for action in rare:
        action.help = argparse.SUPPRESS
    text = f"show {len(rare)} more options too"
    parser.add_argument("--help-all", action=_HelpAll, nargs=0, const=rare, help=text)
    words = (
        _REPEATED.get(str(a.nargs), "{}").format(a.metavar) for a in actions if not a.option_strings
    )
    parser.usage = parser.usage or " ".join(["%(prog)s [OPTIONS]", *words])


class _HelpAll(argparse.Action):
    """Prints the help with the options that `shorten_help` left out."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        for action, text in self.const.items():
            action.help = text
        self.help = "show every option"
        parser.print_help()
        parser.exit()


class _Once(argparse.Action):
    """A flag of one value, of which argparse would silently keep the last."""

    _earlier: Any = None

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None
    ) -> None:
        if self._earlier not in (None, value):
            parser.error(f"{flag} takes one value, and was given {self._earlier} and {value}")
        self._earlier = value
        setattr(namespace, self.dest, value)
