"""From files and messages to columns of events.

    bytes ─ decoders ─▶ records ─ mapping, times ─▶ events

`messages` drives these steps for Kafka, and `files` for what lies on a disk.
"""
