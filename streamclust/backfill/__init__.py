"""Finite input: `replay`, `inspect`, `patterns` and `send`."""
