"""The formats of the records that come from Kafka and go to it."""
