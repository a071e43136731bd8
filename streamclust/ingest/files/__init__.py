"""Files of events: a reader for each format, and what puts several files together."""
