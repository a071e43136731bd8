"""From files and messages to columns of events."""
