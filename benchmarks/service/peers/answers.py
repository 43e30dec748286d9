"""The peers' predictions, in the worker's format."""

from typing import Any

Json = dict[str, Any]


def prediction(event: Json, model: str, probabilities: dict[str, float], labels_seen: int) -> Json:
    return {
        "stream": event["stream"],
        "id": event["id"],
        "status": "ok" if labels_seen >= 100 else "warming_up",
        "label": max(probabilities, key=probabilities.get, default=None),
        "probabilities": probabilities,
        "model": model,
        "labels_seen": labels_seen,
    }


def majority(event: Json, counts: dict[str, int]) -> Json:
    total = sum(counts.values())
    shares = {label: count / total for label, count in counts.items()}
    return prediction(event, "majority", shares, total)
