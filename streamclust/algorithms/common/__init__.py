"""What the published sequence algorithms share."""
