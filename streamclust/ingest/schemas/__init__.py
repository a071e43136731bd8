"""Where the schemas of Avro and Protobuf messages come from: a schema registry, or a file."""
