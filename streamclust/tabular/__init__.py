"""Tables of records and measurements: the detectives, pCluster, and the `table` command."""
