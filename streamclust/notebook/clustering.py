"""`replay` as a function."""

import functools
import importlib.util
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.backfill import offered
from streamclust.backfill.replay import Replay, prepared
from streamclust.backfill.sources import open_source
from streamclust.backfill.steps import as_table
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.ingest.files.frames import Frame, library_of
from streamclust.ingest.files.source import FileSource
from streamclust.model.assignments import Assignments
from streamclust.notebook.arguments import settings_from
from streamclust.notebook.examples import Example, Examples
from streamclust.notebook.result import Result


class Clustering(Result):
    """A result that holds every sequence and its final."""

    def __init__(self, replay: Replay, library: str, finals: list[Assignments]) -> None:
        super().__init__(replay, library)
        self._finals = finals

    @functools.cached_property
    def assignments(self) -> Any:
        """A frame with a row for each sequence, as `replay --out` writes them."""
        timed, settings = self._replay.source.timed, self._replay.settings
        tables = (as_table(finals, timed, settings) for finals in self._finals)
        return self._frame(pa.concat_tables(tables, promote_options="default"))

    def examples(self, cluster: int | None, n: int = 10, seed: int = 0) -> Examples:
        """So many of a cluster's sequences, drawn at random. None is for those with no cluster."""
        if cluster is not None and cluster not in [*self._replay.census.sizes, *self.model.ids]:
            raise ValueError(f"there is no cluster {cluster!r}: see .clusters")
        id_ = -1 if cluster is None else cluster
        members = [np.flatnonzero(each.answers.clusters == id_) for each in self._finals]
        blocks, rows = row_numbers(starts_of(np.array(list(map(len, members))))), np.hstack(members)
        examples = Examples()
        for at in np.random.default_rng(seed).choice(len(rows), min(n, len(rows)), replace=False):
            examples.append(
                Example.of(self._finals[blocks[at]].traces.take(rows[[at]]), self.model.fit)
            )
        return examples


def cluster(source: Any = None, **settings: Any) -> Clustering:
    """Cut events into sequences and cluster them, as `streamclust replay` does.

    `source` is a path, a list of paths, or a pandas, polars or Arrow frame with a row for each
    event; leave it out to read `topic`. `settings` are those of `replay`, such as `key="user"`,
    `gap="30m"` or `k=6`. `model` is a model file or the `.model` of an earlier result.
    """
    paths, frame = _paths_or_frame(source)
    with settings_from(settings, offered.NAMES, source is not None) as given:
        given, model = prepared(given, paths)
        events = FileSource(frame, given) if frame else open_source(paths, given)
        finals: list[Assignments] = []
        replay = Replay(events, given, model, shown=True)
        replay.run(finals.append)
    if frame and not events.timed and not given.given("time"):
        warnings.warn("the frame has no time column, so row order was taken", stacklevel=2)
    usual = "pandas" if importlib.util.find_spec("pandas") else "pyarrow"
    return Clustering(replay, library_of(source) if frame else usual, finals)


def _paths_or_frame(source: Any) -> tuple[list[Path], Frame | None]:
    named = source if isinstance(source, list | tuple) else [] if source is None else [source]
    if all(isinstance(each, str | os.PathLike) for each in named):
        return [Path(each).expanduser() for each in named], None
    library = library_of(source)
    if library == "pyspark":
        raise ValueError("a frame of Spark's is for streamclust.spark.cluster")
    is_column = hasattr(type(source), "dtype") or isinstance(source, pa.ChunkedArray)
    if not is_column and (library != "pyarrow" or hasattr(source, "__arrow_c_stream__")):
        return [], Frame(source)
    raise ValueError(
        f"expected a path or a frame of events, not {type(source).__name__}; "
        "for sequences that are already lists, use an estimator such as Bottleneck"
    )
