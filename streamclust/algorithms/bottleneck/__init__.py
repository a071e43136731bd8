"""The default algorithm; `centres.py` has its description."""
