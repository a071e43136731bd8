"""`--clusters-out`: the clusters as JSON, or as CSV with a row for each."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from streamclust.errors import StreamclustError
from streamclust.output.atomic import writing
from streamclust.output.tables import TableWriter

_COLUMNS = "cluster", "name", "size", "share", "stability", "length", "duration"
_PARTS = "mean", "low", "high", "total", "sequences"


@contextlib.contextmanager
def writing_clusters(target: Path | None, clusters: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """The file is opened at once, so that a bad path shows early, and is filled on leaving."""
    if target is None:
        yield
        return
    if (suffix := target.suffix.lower()) not in (".json", ".csv"):
        raise StreamclustError(f"cannot write {target}: name it .json or .csv")
    with writing(target) as file:
        yield
        text = orjson.dumps(clusters(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        if suffix == ".json":
            file.write(text)
        else:
            with contextlib.closing(TableWriter(file, "csv")) as writer:
                writer.write(_table(orjson.loads(text)))


def _table(data: dict[str, Any]) -> pa.Table:
    """Columns are named by their paths in the JSON. A breakdown's hold numbers of sequences."""
    cards = data["clusters"]
    columns = {name: [card[name] for card in cards] for name in _COLUMNS}
    for name, overall in data.get("outcomes", {}).items():
        for part in _PARTS:
            columns[f"outcomes.{name}.{part}"] = [card["outcomes"][name][part] for card in cards]
        columns[f"outcomes.{name}.overall"] = [overall["mean"]] * len(cards)
    for name, everyone in data.get("by", {}).items():
        rows = [{e["value"]: e["sequences"] for e in card["by"][name]} for card in cards]
        for value in dict.fromkeys(
            v for row in [[e["value"] for e in everyone], *rows] for v in row
        ):
            if value is not None:  # 0, unless the value may be in what the cluster withholds
                columns[f"by.{name}.{value}"] = [
                    row.get(value, 0 if row and None not in row else None) for row in rows
                ]
    return pa.table(columns)
