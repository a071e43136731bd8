"""Consuming from and publishing to Kafka."""
