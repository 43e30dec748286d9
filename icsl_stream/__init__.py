"""Classify drifting tabular streams on Kafka by in-context learning."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icsl_stream.estimator.classifier import StreamClassifier

__all__ = ["StreamClassifier"]


def __getattr__(name: str) -> Any:
    """Loads the classifier on first use, so that the command starts quickly."""
    if name != "StreamClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from icsl_stream.estimator.classifier import StreamClassifier

    return StreamClassifier
