"""From events in any order to closed sequences."""
