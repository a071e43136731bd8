"""Avro messages. A schema is compiled to a program, which a kernel runs on a batch of bodies."""
