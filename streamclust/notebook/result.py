"""What a backfill found, as frames and as cards."""

import functools
import importlib
import io
import os
import warnings
from html import escape
from typing import Any

import orjson
import pyarrow as pa
from rich.console import Console

from streamclust.backfill.replay import Replay
from streamclust.backfill.summary import summary_lines
from streamclust.engine.storage.model_format import dump_model
from streamclust.model.model import Model
from streamclust.notebook.arguments import in_python
from streamclust.output.atomic import writing
from streamclust.output.terminal.clusters import cluster_table

_FIRST_COLUMNS = ["cluster", "name", "size", "share"]
_NEXT_COLUMNS = ["stability", "length", "duration"]  # after the outcomes, and before any list


class Result:
    """The clusters of a finished backfill. In a notebook it shows as their report."""

    def __init__(self, replay: Replay, library: str) -> None:
        """Its frames are those of this library: pandas, polars or pyarrow."""
        assert replay.model
        self.model: Model = replay.model
        self._replay, self._library = replay, library
        if trouble := replay.source.ledger.trouble():
            warnings.warn(in_python(trouble.partition(" Fields seen")[0]), stacklevel=4)

    @functools.cached_property
    def clusters(self) -> Any:
        """A frame with a row for each cluster, and all that its card says."""
        cards = orjson.loads(orjson.dumps(self._replay.clusters()["clusters"]))
        table = pa.Table.from_pylist(cards)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        means = [name for name in table.column_names if name.endswith(".mean")]
        order = dict.fromkeys([*_FIRST_COLUMNS, *means, *_NEXT_COLUMNS, *table.column_names])
        return self._frame(table.select(list(order)))

    @property
    def skipped(self) -> dict[str, int]:
        """The records that are in no sequence, by reason."""
        return dict(self._replay.source.ledger.skipped + self._replay.census.skipped)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `model=`, `replay --model` and `run --model` read."""
        with writing(os.fspath(path)) as file:
            file.write(dump_model(self.model))

    def __repr__(self) -> str:
        return f"{self._table()}\n{self._summary()}"

    def _repr_html_(self) -> str:
        """The page is in a frame of its own, so that it and the notebook cannot touch each other.

        The table is for where frames are removed, as in a notebook that is not trusted.
        """
        page = self._replay.page().decode()
        return (
            f'<pre style="white-space:pre-wrap">{escape(self._summary())}</pre>'
            f'<iframe title="Clusters" sandbox="allow-scripts" srcdoc="{escape(page)}" '
            'style="width:100%;height:720px;border:0;resize:vertical"></iframe>'
            "<details><summary>The clusters as text</summary>"
            f'<pre style="font-family:monospace">{escape(self._table())}</pre></details>'
        )

    def _table(self) -> str:
        text = io.StringIO()
        console = Console(file=text, width=100, color_system=None, force_jupyter=False)
        console.print(cluster_table(self._replay.census), highlight=False)
        return text.getvalue().rstrip()

    def _summary(self) -> str:
        return in_python("\n".join(summary_lines(self._replay)))

    def _frame(self, table: pa.Table) -> Any:
        if self._library == "polars":
            return importlib.import_module("polars").from_arrow(table)
        if self._library == "pandas":  # whose plain integers would become floats beside a null
            whole = {pa.int64(): importlib.import_module("pandas").Int64Dtype()}
            return table.to_pandas(types_mapper=whole.get)
        return table
