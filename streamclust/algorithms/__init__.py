"""Clustering algorithms: one a file, behind the protocol in `protocol.py`."""
