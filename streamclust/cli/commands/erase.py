"""Take keys or persons out of a running service."""

import argparse
import contextlib
import sys
from pathlib import Path

from streamclust.cli.options import add_settings
from streamclust.cli.parser import shorten_help
from streamclust.errors import StreamclustError
from streamclust.settings import Settings
from streamclust.settings.kinds import seconds
from streamclust.settings.service import KafkaSettings

_MOST_IDS = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", metavar="SERVICE", help="the service to erase from")
    parser.add_argument(
        "--key-secret-file",
        metavar="FILE",
        help="its secret, if it hashes keys; or set STREAMCLUST_KEY_SECRET",
    )
    for kind in "key", "person":
        parser.add_argument(
            f"--{kind}",
            dest=f"{kind}s",
            action="append",
            default=[],
            metavar="ID",
            help=f"a {kind} to erase, as assignments spell it before any hashing; repeatable",
        )
        parser.add_argument(
            f"--{kind}s-from",
            metavar="FILE",
            help=f"or {kind}s one a line in this file (- is a pipe), which no shell history keeps",
        )
    parser.add_argument("--hashed", action="store_true", help="the ids are hashed already")
    parser.add_argument(
        "--save-list",
        type=Path,
        metavar="FILE",
        help="write the hashes of all who have been erased, for --erased",
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        metavar="DURATION",
        default="2m",
        help="to wait for the service (default: 2m)",
    )
    add_settings(parser, KafkaSettings, without=("topic",))
    ids = "keys", "keys_from", "persons", "persons_from"
    shorten_help(parser, *ids, "name", "key_secret_file", "save_list", "config", "brokers")


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    import asyncio

    from streamclust.kafka.trouble import as_one_line

    if not settings.given("name"):
        raise StreamclustError("erase needs --name: the service to erase from")
    keys = _ids(arguments.keys, arguments.keys_from)
    persons = _ids(arguments.persons, arguments.persons_from)
    if not (keys or persons or arguments.save_list):
        raise StreamclustError("erase needs --key, --person, --keys-from or --persons-from")
    if len(keys) + len(persons) > _MOST_IDS:
        raise StreamclustError(f"at most {_MOST_IDS:,} ids can be erased at once")
    with as_one_line(settings):
        asyncio.run(_erase(arguments, settings, keys, persons))


async def _erase(
    arguments: argparse.Namespace, settings: Settings, keys: list[str], persons: list[str]
) -> None:
    from streamclust.columns.texts import Texts
    from streamclust.daemon.erasure_report import report
    from streamclust.daemon.erasure_request import erase, erasures_of, service_named, whole_list
    from streamclust.ingest.pseudonyms import Pseudonyms
    from streamclust.output.atomic import writing

    service, path = await service_named(settings), arguments.save_list
    with writing(path) if path else contextlib.nullcontext() as file:
        if keys or persons:
            pseudonyms = None if arguments.hashed else Pseudonyms(settings)
            erasures = erasures_of(service, Texts.of(keys), Texts.of(persons), pseudonyms)
            print(*report(await erase(service, erasures, arguments.timeout)), sep="\n")
        if file:
            file.write((await whole_list(service)).encode())


def _ids(given: list[str], path: str | None) -> list[str]:
    try:
        if not all(each.encode() for each in given):
            raise StreamclustError("an id is empty")
        if path is None:
            return given
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        listed = list(filter(None, map(str.strip, data.decode("utf-8-sig").split("\n"))))
    except UnicodeError:
        raise StreamclustError("the ids are not text in UTF-8") from None
    if not listed:
        raise StreamclustError(f"there is no id in {'standard input' if path == '-' else path}")
    return given + listed
