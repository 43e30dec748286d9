"""What a worker tells those who run it: probes, Prometheus metrics, and their web server."""
