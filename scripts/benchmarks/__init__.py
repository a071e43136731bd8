"""Benchmarks. Each public module here is a suite, with a `rows()` that yields its results."""
