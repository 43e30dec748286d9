"""Kafka's clients, security and topics, and what the commands read from Kafka or send to it."""
