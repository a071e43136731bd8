"""The loops around the engine: the daemon, the demo, replay and send."""
