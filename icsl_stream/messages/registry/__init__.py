"""Avro and JSON Schema in the Schema Registry's wire format."""
