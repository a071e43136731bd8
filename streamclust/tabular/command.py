"""What `streamclust table` does: read a file, cluster it, write the result and sum it up."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple

from rich.table import Table

from streamclust.errors import StreamclustError
from streamclust.output.tables import TableWriter, table_writer
from streamclust.settings import Settings
from streamclust.settings.algorithms import ON_MATRICES
from streamclust.settings.tables import weights_in
from streamclust.tabular.detectives.detective import Detective
from streamclust.tabular.pcluster.cohorts import cohorts_as_set
from streamclust.tabular.pcluster.mining import PCluster, mine
from streamclust.tabular.plain_table import PlainTable
from streamclust.tabular.results import (
    SHOWN,
    pcluster_rows,
    pcluster_summary,
    record_summary,
    write_labelled,
)


class Summary(NamedTuple):
    """What a terminal shows: the largest clusters, and the lines below them."""

    clusters: Table
    lines: list[str]


def cluster_file(path: Path, method: str, settings: Settings) -> Summary:
    out = settings.out
    if out and out != "-" and Path(out).resolve() == path.resolve():
        raise StreamclustError(f"cannot write {out}: it is also the input")
    find = _cluster_matrix if method in ON_MATRICES else _cluster_records
    with table_writer(out) if out else contextlib.nullcontext() as writer:
        source = PlainTable(path, settings)
        try:
            clusters, outcome = find(method, source, settings, writer)
        except ValueError as error:
            raise StreamclustError(f"{path}: {error}") from None
    if clusters.row_count == SHOWN:
        outcome += f" Above are the {SHOWN} largest; --out writes all."
    return Summary(clusters, [outcome, *(f"Note: {note}." for note in source.notes)])


def _cluster_records(
    method: str, source: PlainTable, settings: Settings, writer: TableWriter | None
) -> tuple[Table, str]:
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
    method: str, source: PlainTable, settings: Settings, writer: TableWriter | None
) -> tuple[Table, str]:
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
