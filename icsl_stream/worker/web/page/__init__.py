"""The read-only status page on a worker's web port.

`data` reads the deployment from Kafka, `view` picks what a request is shown, `chart` lays out the
plots, and `routes` renders the templates.
"""
