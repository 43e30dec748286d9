"""A stand-in for a broker before Kafka 2.8, which gives every topic an id of zeros."""

import os

from confluent_kafka import Uuid
from confluent_kafka.admin import TopicDescription

from harness.processes import ROOT

_with_id = TopicDescription.__init__


def without_id(self, *arguments, **named):
    _with_id(self, *arguments, **named)
    self.topic_id = Uuid(0, 0)


def hide_topic_ids(deployment, monkeypatch, folder):
    """From this process, and from those that the deployment starts."""
    monkeypatch.setattr(TopicDescription, "__init__", without_id)
    (folder / "sitecustomize.py").write_text(
        f"from {__name__} import TopicDescription, without_id\n"
        "TopicDescription.__init__ = without_id\n"
    )
    deployment.env["PYTHONPATH"] = f"{folder}{os.pathsep}{ROOT}"
