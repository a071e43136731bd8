"""What the record and matrix algorithms found: for a terminal, and as rows for a file."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from rich.table import Table
from rich.text import Text

from streamclust.kernels import Int32s
from streamclust.output.tables import TableWriter, with_columns
from streamclust.output.terminal import new_table, printable
from streamclust.tabular.detectives.model import RecordClusters
from streamclust.tabular.pcluster.mining import PCluster

SHOWN = 20  # clusters, the largest first
_SEED_COLUMNS = 6


def record_summary(model: RecordClusters, labels: Int32s) -> Table:
    sizes = np.bincount(labels[labels >= 0])
    table = new_table("cluster", "size", "share", "tree rules (support, precision)")
    for cluster in np.argsort(-sizes, kind="stable")[:SHOWN].tolist():
        lines = [
            Text.assemble(
                printable(rule.text), (f"  {rule.support:.0%}, {rule.precision:.0%}", "dim")
            )
            for rule in model.rules[cluster]
        ]
        seed = [
            f"{name} {value if isinstance(value, str) else format(value, '.4g')}"
            for name, value in model.typical(cluster).items()
        ]
        lines.append(Text(printable(f"seed: {_some(seed, _SEED_COLUMNS)}"), "dim"))
        size = sizes[cluster]
        table.add_row(
            str(cluster), f"{size:,}", f"{size / len(labels):.1%}", Text("\n").join(lines)
        )
    return table


def write_labelled(rows: Iterable[pa.RecordBatch], labels: Int32s, writer: TableWriter) -> None:
    done = 0
    for batch in rows:
        own, done = labels[done : done + batch.num_rows], done + batch.num_rows
        writer.write(with_columns(batch, {"cluster": pa.array(own, mask=own < 0)}))


def pcluster_summary(clusters: list[PCluster], columns: list[str]) -> Table:
    table = new_table("cluster", "rows", "columns")
    cells = [len(cluster.rows) * len(cluster.columns) for cluster in clusters]
    for number in np.argsort(np.negative(cells), kind="stable")[:SHOWN].tolist():
        rows, places = clusters[number]
        names = _some([columns[place] for place in places], 40)
        table.add_row(str(number), f"{len(rows):,}", Text(printable(names)))
    return table


def pcluster_rows(
    clusters: list[PCluster], columns: list[str], row_names: list[str] | None
) -> pa.Table:
    def named(names: list[str], groups: Iterable[Sequence[int]]) -> pa.Array:
        return pa.array([[names[at] for at in group] for group in groups], pa.list_(pa.string()))

    rows = [cluster.rows for cluster in clusters]
    fields = {
        "cluster": np.arange(len(clusters)),
        "columns": named(columns, (cluster.columns for cluster in clusters)),
        "rows": pa.array(rows, pa.list_(pa.int64())),
    }
    return pa.table(fields | ({"row_names": named(row_names, rows)} if row_names else {}))


def _some(words: list[str], most: int) -> str:
    more = [f"and {len(words) - most:,} more"] if len(words) > most else []
    return ", ".join(words[:most] + more)
