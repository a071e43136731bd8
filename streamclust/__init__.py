"""Live clustering of event sequences, from Kafka or from files."""
