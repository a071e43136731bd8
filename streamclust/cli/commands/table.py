"""Cluster the rows of a plain table, or find the columns that move together in it."""

import argparse
from pathlib import Path

from streamclust.cli.options import add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.cli.progress import progress_bar
from streamclust.settings import Settings
from streamclust.settings.algorithms import ON_MATRICES, ON_RECORDS
from streamclust.settings.tables import (
    ColumnSettings,
    PClusterSettings,
    RecordSettings,
)

_USUAL = (
    "config",
    "method",
    "k",
    "out",
    "ignore",
    "categorical",
    "missing",
    "delta",
    "min_rows",
    "min_columns",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, JSON Lines or Parquet")
    parser.add_argument(
        "--algorithm",
        dest="method",
        choices=ON_RECORDS + ON_MATRICES,
        default=ON_RECORDS[0],
        help="(default: %(default)s)",
    )
    parser.add_argument(
        "-k", metavar="N", help="at most this many clusters of rows (default: no bound)"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="write the result to a .jsonl, .csv or .parquet file, or to -"
    )
    add_flags(parser, "seed", "threads", "format", "encoding", "skip_lines")
    add_settings(parser, ColumnSettings, RecordSettings, PClusterSettings)
    shorten_help(parser, *_USUAL)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from rich.console import Console

    from streamclust.output.terminal import printable
    from streamclust.tabular.command import cluster_file

    with progress_bar("Clustering"):
        clusters, lines = cluster_file(arguments.file, arguments.method, settings)
    console = Console(stderr=settings.out == "-", highlight=False)
    if clusters.row_count:
        console.print(clusters)
    for line in lines:
        console.out(printable(line))
