"""Later versions and retractions of events. `resolving` says which stand, live or in a backfill."""
