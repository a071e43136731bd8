"""A backfill from Python: `streamclust.cluster`, and the result that it returns."""
