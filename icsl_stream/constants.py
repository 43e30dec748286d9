"""Names that several layers share. It imports nothing slow, so `icsl --help` can use it too."""

from typing import Literal

DEFAULT_STREAM = "default"  # of an event that names none

LabelValue = str | int | float | bool

MemoryName = Literal[
    "dual", "paper", "window", "reservoir", "prototypes", "uncertainty", "retrieval", "shrinking"
]

# Our own networks, each with the class that is imported when it is first used.
NETWORKS = {
    "tabpfn": "icsl_stream.models.networks.tabpfn.network:TabPFNNetwork",
    "tabicl": "icsl_stream.models.networks.tabicl:TabICLNetwork",
    "sequence": "icsl_stream.models.networks.sequence.inference.network:CachedNetwork",
}
