"""One file per command. Its docstring is its help; it has `configure` and `execute`."""
