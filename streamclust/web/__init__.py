"""The HTTP side of the service: metrics, health and cluster descriptions."""
