"""pCluster: rows whose values rise and fall together over some of the columns."""
