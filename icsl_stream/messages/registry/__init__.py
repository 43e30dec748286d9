"""Reads and writes Avro and JSON Schema records in the Schema Registry's wire format."""
