"""Replay Parquet folders on Spark, and write the finals as a Parquet folder."""

import argparse

from streamclust.backfill import offered
from streamclust.cli.options import CLUSTERS, CUTS, FIELDS, ITEMS, add_flags, add_settings
from streamclust.cli.parser import shorten_help
from streamclust.errors import StreamclustError
from streamclust.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FOLDER", help="events in Parquet, wherever Spark can read them"
    )
    parser.add_argument(
        "--out", metavar="FOLDER", help="write finals as Parquet to this new folder"
    )
    add_flags(parser, *(name for name in offered.SINGLES if name not in offered.NOT_ON_SPARK))
    add_settings(parser, *offered.GROUPS, without=("out", *offered.WITHOUT, *offered.NOT_ON_SPARK))
    shorten_help(parser, *FIELDS, *ITEMS, *CUTS, *CLUSTERS, "out", "clusters_out", "report")


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    try:
        from streamclust.spark.replay import SparkReplay
    except ImportError as error:
        raise StreamclustError(str(error)) from None
    from pyspark.errors import AnalysisException
    from pyspark.sql import SparkSession
    from rich.console import Console

    from streamclust.backfill.replay import prepared
    from streamclust.backfill.summary import print_summary

    settings, model = prepared(settings, [])
    with SparkSession.builder.getOrCreate() as session:
        try:
            frame = session.read.parquet(*arguments.files)
            frame.schema  # noqa: B018 (Spark Connect reads nothing until it is asked)
        except AnalysisException as error:
            raise StreamclustError(str(error).partition("\n")[0]) from None
        replay = SparkReplay(frame, settings, model)
        replay.run()
    print_summary(replay, Console())
