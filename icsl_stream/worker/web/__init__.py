"""A worker's web server: its probes, its Prometheus metrics and the page."""
