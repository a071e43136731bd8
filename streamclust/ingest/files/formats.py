"""Which reader a file needs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

from streamclust.errors import StreamclustError
from streamclust.ingest.files.delimited import Delimited
from streamclust.ingest.files.jsonl import JsonLines
from streamclust.ingest.files.table import Table, open_bytes
from streamclust.settings import Settings

_HEAD_BYTES = 1 << 20


def open_table(path: Path, settings: Settings) -> Table:
    """Any file that we can read. Read from it inside `reading`, for errors of one line."""
    with reading(path):
        return _table(path, settings)


def _table(path: Path, settings: Settings) -> Table:
    head = open_bytes(path).read(_HEAD_BYTES)
    if not head.strip():
        raise StreamclustError(f"{path} is empty")
    if head.startswith(b"PAR1"):
        from streamclust.ingest.files.parquet import Parquet  # slow to import

        return Parquet(path)
    if b"\0" in head[:100]:
        raise StreamclustError(f"{path} is not UTF-8 text: save it as CSV or JSON Lines in UTF-8")
    if {".jsonl", ".ndjson", ".json"} & set(path.suffixes) or head.lstrip().startswith(b"{"):
        return JsonLines(path, head, settings.threads)
    return Delimited(path, head, [settings.key, settings.item, settings.time])


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamclustError(f"cannot read {path}: {error.strerror or error}") from None
    except (pa.ArrowException, duckdb.Error) as error:
        raise StreamclustError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
