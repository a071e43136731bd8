"""Packed sequences, packed text, and simulated feeds."""
