"""DuckDB, set up to stay offline and quiet."""

from typing import Any

import duckdb


def connect(threads: int | None) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {"threads": threads} if threads else {}
    config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: str) -> str:
    """Binding a parameter instead would have DuckDB import pandas, for a third of a second."""
    return "'" + text.replace("'", "''") + "'"
