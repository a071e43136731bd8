"""DuckDB, set up to stay offline and quiet."""

import duckdb


def connect(threads: int | None) -> duckdb.DuckDBPyConnection:
    config = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    config |= {"threads": str(threads)} if threads else {}
    connection = duckdb.connect(config=dict(config))
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: str) -> str:
    """Binding a parameter instead would have DuckDB import pandas, for a third of a second."""
    return "'" + text.replace("'", "''") + "'"
