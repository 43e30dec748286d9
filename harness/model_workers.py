"""Helpers to use running model workers: their addresses, a driver, and their metrics."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from harness.driver import Driver
from icsl_stream.model_worker.client import remote_models
from icsl_stream.settings import Settings


def urls(*ports, scheme="http"):
    return ",".join(f"{scheme}://127.0.0.1:{port}" for port in ports)


def remote_driver(model_url, **settings):
    settings = {"model": "neighbours", "model_url": model_url} | settings
    return Driver(remote_models(Settings(**settings)), **settings)


def metric(port, name):
    """The value of a model worker's metric, summed over its labels."""
    text = urllib3.request("GET", f"{urls(port)}/metrics").data.decode()
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return sum(sample.value for sample in samples if sample.name == f"icsl_model_{name}")
