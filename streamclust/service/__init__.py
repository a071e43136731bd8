"""The two shells around the engine: the daemon loop and the replay loop."""
