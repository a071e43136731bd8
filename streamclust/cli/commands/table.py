"""Cluster the rows of a plain table, or find the columns that move together in it."""

import argparse
import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from streamclust.cli.options import add_settings
from streamclust.cli.progress import progress_bar
from streamclust.errors import StreamclustError
from streamclust.settings import Settings, flag_for
from streamclust.settings.algorithms import ON_RECORDS
from streamclust.settings.tables import ColumnSettings, PClusterSettings, RecordSettings, weights_in

if TYPE_CHECKING:
    from rich.table import Table

    from streamclust.output.tables import TableWriter
    from streamclust.tabular.plain_table import PlainTable

_ON_MATRICES = "pcluster", "cohorts"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, JSON Lines or Parquet")
    parser.add_argument(
        "--algorithm",
        dest="method",
        choices=ON_RECORDS + _ON_MATRICES,
        default=ON_RECORDS[0],
        help="(default: %(default)s)",
    )
    parser.add_argument("-k", help="at most this many clusters of rows (default: no bound)")
    parser.add_argument(
        "--out", help="write the result to a .jsonl, .csv or .parquet file, or to -"
    )
    for name in "seed", "threads", "encoding", "skip_lines":
        parser.add_argument(flag_for(name), help=Settings.model_fields[name].description)
    add_settings(parser, ColumnSettings, RecordSettings, PClusterSettings)


def execute(arguments: argparse.Namespace, settings: Settings) -> None:
    from rich.console import Console

    from streamclust.output.tables import table_writer
    from streamclust.output.terminal import printable
    from streamclust.tabular.plain_table import PlainTable
    from streamclust.tabular.results import SHOWN

    _refuse_misuse(arguments, settings)
    find = _cluster_records if arguments.method in ON_RECORDS else _cluster_matrix
    with table_writer(settings.out) if settings.out else contextlib.nullcontext() as writer:
        source = PlainTable(arguments.file, settings)
        try:
            with progress_bar("Clustering"):
                summary, outcome = find(arguments.method, source, settings, writer)
        except ValueError as error:
            raise StreamclustError(f"{arguments.file}: {error}") from None

    console = Console(stderr=settings.out == "-", highlight=False)
    if summary.row_count:
        console.print(summary)
    if summary.row_count == SHOWN:
        outcome += f" Above are the {SHOWN} largest; --out writes all."
    for line in outcome, *(f"Note: {note}." for note in source.notes):
        console.out(printable(line))


def _refuse_misuse(arguments: argparse.Namespace, settings: Settings) -> None:
    if (
        settings.out
        and settings.out != "-"
        and Path(settings.out).resolve() == arguments.file.resolve()
    ):
        raise StreamclustError(f"cannot write {settings.out}: it is also the input")
    on_records, on_matrices = ["k", *RecordSettings.model_fields], [*PClusterSettings.model_fields]
    unused = {
        "seed-detective": [*on_matrices, "inner_k", "random_start"],
        "modex": on_matrices,
        "ex-detective": [*on_matrices, "min_cluster_size"],
        "pcluster": [*on_records, "unscaled", "max_cohorts"],
        "cohorts": [*on_records, "pruning", "max_pclusters", "max_steps"],
    }
    for name in unused[arguments.method]:
        if getattr(arguments, name) is not None:
            raise StreamclustError(f"{flag_for(name)} does not apply to {arguments.method}")


def _cluster_records(
    method: str, source: "PlainTable", settings: Settings, writer: "TableWriter | None"
) -> "tuple[Table, str]":
    from streamclust.tabular.detectives.detective import Detective
    from streamclust.tabular.results import record_summary, write_labelled

    def by_field(pairs: list[str], flag: str) -> dict[str, float]:
        return {source.field(name, flag): weight for name, weight in weights_in(pairs).items()}

    detective = dataclasses.replace(
        Detective.of(method, settings),
        weights=by_field(settings.weight, "--weight"),
        distance_weights=by_field(settings.distance_weight, "--distance-weight"),
    )
    table = source.typed()
    model, labels = detective.fit(table, settings.k, settings.seed)
    if writer:
        write_labelled(source.rows(), labels, writer)
    if len(labels) > (limit := detective.row_limit(table.schema)):
        source.notes.append(f"fitted on a sample of {limit:,} rows (see --fit-rows)")
    if blank := int((labels < 0).sum()):
        source.notes.append(f"{blank:,} rows have no value, and so no cluster")
    numeric = int(table.schema.numeric.sum())
    return record_summary(model, labels), (
        f"{model.k:,} clusters of {len(labels):,} rows, on {numeric} numeric and "
        f"{len(table.columns) - numeric} categorical columns."
    )


def _cluster_matrix(
    method: str, source: "PlainTable", settings: Settings, writer: "TableWriter | None"
) -> "tuple[Table, str]":
    from streamclust.tabular.pcluster.cohorts import cohorts_as_set
    from streamclust.tabular.pcluster.mining import PCluster, mine
    from streamclust.tabular.results import pcluster_rows, pcluster_summary

    table = source.typed()
    names = [column.name for column in table.schema.columns if column.categories is None]
    if len(names) < 2:
        raise ValueError(f"{method} needs two numeric columns or more, and there are {len(names)}")
    if others := [name for name in table.schema.names if name not in names]:
        source.notes.append(f"left out, as they are not numeric: {', '.join(map(repr, others))}")
    matrix = table.matrix()[:, table.schema.numeric]
    if method == "cohorts":
        found = cohorts_as_set(matrix, settings)
        clusters = [PCluster(tuple(c.rows.tolist()), tuple(c.columns.tolist())) for c in found]
        outcome = f"{len(clusters):,} cohorts"
    else:
        min_columns = settings.min_columns or 3
        limits = settings.pruning, settings.max_pclusters, settings.max_steps
        mined = mine(matrix, settings.delta, settings.min_rows, min_columns, *limits)
        clusters = mined.clusters
        outcome = (
            f"{len(clusters):,} pClusters of at least {mined.min_rows:,} rows and {min_columns} "
            f"columns, at delta {mined.delta:g},"
        )
        if settings.pruning != "none":
            source.notes.append(
                f"{settings.pruning} pruning made {mined.comparisons:,} comparisons"
            )
        if mined.limit:
            flag = "--max-pclusters" if mined.limit == "clusters" else "--max-steps"
            source.notes.append(
                f"the list is incomplete, as the search reached {flag}; raise it, or ask for a "
                "smaller --delta or more --min-rows"
            )
    if writer:
        writer.write(pcluster_rows(clusters, names, source.row_names(besides=names)))
    outcome += f" in {len(matrix):,} rows and {len(names):,} columns."
    return pcluster_summary(clusters, names), outcome
