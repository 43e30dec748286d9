"""`StreamClassifier`, which offers a stream's pipeline as a River classifier, without Kafka."""
