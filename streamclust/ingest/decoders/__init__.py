"""From bytes to records. A decoder serves messages and files alike."""
