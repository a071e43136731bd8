"""Following a person from key to key: through logins, and through merges of ids."""
