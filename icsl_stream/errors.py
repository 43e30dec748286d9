"""Errors whose message is meant for the user."""


class IcslError(Exception):
    """A failure that one line explains. Commands print it without a traceback."""


class BadRecordError(IcslError, ValueError):
    """An event or label that cannot be used. It becomes a dead letter."""


class ModelUnavailableError(IcslError):
    """A model could not answer. The built-in model stands in."""


class RetriableError(IcslError):
    """A failure that may pass, such as a refused write. A worker starts over from Kafka."""


class StoredFormatError(IcslError):
    """Stored data that another release wrote in a format unknown to this one."""

    def __init__(self, what: str, found: int, expected: int) -> None:
        super().__init__(
            f"{what} has format version {found}, and this release reads version {expected}: "
            "use the release that wrote it"
        )
