"""The entry point. Commands import the engine only when they run, so that help is quick."""

import argparse
import contextlib
import importlib
import io
import math
import os
import pkgutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from streamclust.cli import commands
from streamclust.cli.options import settings_from, use_of
from streamclust.cli.parser import Parser
from streamclust.errors import StreamclustError

_LITTLE = 1 << 15  # bytes of input
COMMANDS = {
    name: importlib.import_module(f"{commands.__name__}.{name}")
    for _, name, _ in pkgutil.iter_modules(commands.__path__)
}


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, as that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"streamclust {version('streamclust')}")
        parser.exit()


def main(argv: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack an item's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = Parser(
        prog="streamclust",
        description="Cluster event sequences, live or from files.",
        epilog="Start with inspect, then replay, then run. COMMAND --help has its options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        text = module.__doc__
        module.configure(parsers.add_parser(name, help=text, description=text, allow_abbrev=False))
    arguments = parser.parse_args(argv)
    # As an exception, so that a command that is told to stop removes its unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        settings = settings_from(arguments)
        for warning in settings.put_to(use_of(arguments, settings)):
            print(f"streamclust: warning: {warning}", file=sys.stderr)
        with _suiting_the_input(arguments):
            COMMANDS[arguments.command].execute(arguments, settings)
    except StreamclustError as error:
        _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _suiting_the_input(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[None]:
    """A first try on a few events should not wait for the compiler."""
    files = map(Path, getattr(arguments, "files", None) or [getattr(arguments, "file", None) or ""])
    try:
        sizes = [file.stat().st_size if file.is_file() else math.inf for file in files]
    except OSError:  # which the command will explain
        sizes = [math.inf]
    if sum(sizes) > _LITTLE:
        return contextlib.nullcontext()
    from streamclust.kernels.compiler import expecting_little

    return expecting_little()


def _fail(message: str) -> NoReturn:
    print(f"streamclust: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(1)
