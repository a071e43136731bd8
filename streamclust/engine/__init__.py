"""Events in, assignments out. Nothing here does I/O, starts a thread or reads a clock."""
