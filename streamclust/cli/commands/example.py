"""Print a simulated export as CSV, to try the other commands on."""

import argparse
import csv
import sys

from streamclust.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=["shop", "clinic"], help="clicks, or hospital stays")
    parser.set_defaults(config=None)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from streamclust.demo import examples

    rows = examples.shop() if arguments.kind == "shop" else examples.clinic()
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
