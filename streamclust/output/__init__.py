"""From assignments and models to messages, files and terminal tables."""
