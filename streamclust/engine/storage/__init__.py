"""Models, snapshots and summaries as bytes, in a format that every later release opens."""
