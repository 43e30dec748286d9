"""Which topics a deployment has."""

from pydantic import BaseModel, Field


class TopicSettings(BaseModel, frozen=True):
    prefix: str = Field("icsl", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    partitions: int = Field(8, ge=1, le=1000)
    replicas: int | None = Field(None, ge=1)
