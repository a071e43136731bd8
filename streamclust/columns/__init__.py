"""Texts, events and sequences as columns: a few arrays a batch, and no object for each."""
