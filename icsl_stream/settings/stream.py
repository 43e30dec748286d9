"""The settings that can differ from one stream to the next."""

from datetime import timedelta
from importlib.metadata import entry_points
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, HttpUrl, model_validator
from pydantic_settings import NoDecode

from icsl_stream.constants import NETWORKS, LabelValue, MemoryName
from icsl_stream.settings.values import UNKNOWN_LABELS, Duration, listed

ENTRY_POINTS = "icsl_stream.models"
MAX_KEYS = 32


def _one_of(*built_in: str) -> AfterValidator:
    """A validator that accepts these model names, and the networks that other packages register."""

    def check(name: str) -> str:
        if name not in built_in and name not in (
            registered := entry_points(group=ENTRY_POINTS).names
        ):
            raise ValueError(f"expected one of {', '.join([*built_in, *sorted(registered)])}")
        return name

    return AfterValidator(check)


def _check_label(label: LabelValue) -> LabelValue:
    if not 0 < len(str(label).strip()) <= 256:
        raise ValueError("expected a class, of 1 to 256 characters")
    if str(label).strip().lower() in UNKNOWN_LABELS:
        raise ValueError("expected a class, and this label means that the class is unknown")
    return label


def _parse_pairs(value: object) -> object:
    """Parses `fraud=0.2,review=0.4`, which is how an environment variable writes a table."""
    if not isinstance(value, str):
        return value
    pairs = [pair.rpartition("=") for pair in value.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise ValueError("expected CLASS=SHARE, or several with commas between them")
    return {name.strip(): share for name, _, share in pairs}


def _check_key(key: str) -> str:
    names = [name.strip() for name in key.split("+")]
    if not all(names) or len(set(names)) != len(names) or len(names) > 2:
        raise ValueError(f"expected a feature, or two with a + between them, and not {key!r}")
    return "+".join(sorted(names))


Keys = Annotated[
    tuple[Annotated[str, AfterValidator(_check_key)], ...],
    NoDecode,
    BeforeValidator(listed),
    Field(max_length=MAX_KEYS),
]
Thresholds = Annotated[
    dict[str, Annotated[float, Field(gt=0, le=1)]], NoDecode, BeforeValidator(_parse_pairs)
]
Urls = Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(listed), Field(min_length=1)]


class StreamSettings(BaseModel, extra="forbid", frozen=True):
    """The settings of one stream, which a `[streams.NAME]` table can override.

    Where a size or `refresh` is None, the model's own default applies.
    """

    model: Annotated[str, _one_of("builtin", "blend", *NETWORKS, "majority")] = "builtin"
    blend_with: Annotated[str, _one_of(*NETWORKS)] = "tabpfn"
    model_url: Urls = (HttpUrl("http://127.0.0.1:6070"),)
    memory: MemoryName = "reservoir"
    short_term_rows: int | None = Field(None, ge=1, le=100_000)
    long_term_rows: int | None = Field(None, ge=0, le=10_000)
    refresh: int | None = Field(None, ge=1, le=1000)
    history: Literal["auto", "off"] = "auto"
    keys: Keys = ()
    long_memory_mb: int = Field(32, ge=0, le=1024)
    label_wait: Duration = timedelta(days=120)
    default_label: Annotated[LabelValue, AfterValidator(_check_label)] | None = None
    default_after: Duration | None = None
    thresholds: Thresholds = Field(default_factory=dict)
    reasons: bool = False
    max_ids: int = Field(50_000_000, ge=1)
    max_classes: int = Field(100, ge=2, le=1000)
    max_features: int = Field(2000, ge=1, le=10_000)

    @property
    def label_wait_ms(self) -> int:
        return self.label_wait // timedelta(milliseconds=1)

    @property
    def default_after_ms(self) -> int:
        """Rounded up, or 0 if the stream has no default label."""
        return -(-self.default_after // timedelta(milliseconds=1)) if self.default_after else 0

    @property
    def refresh_labels(self) -> int | None:
        """How many labels come between refreshes of the memory, or None if the model decides.

        In a blend, the setting `refresh` applies to the network alone.
        """
        if self.model == "blend":
            return None
        return self.refresh or (1 if self.memory == "paper" else None)

    @property
    def uses_network(self) -> bool:
        return self.model not in ("builtin", "majority")

    @property
    def uses_builtin(self) -> bool:
        return self.model in ("builtin", "blend")

    @property
    def has_history(self) -> bool:
        """The trivial model looks at no feature, and the preset `paper` allows nothing more."""
        return self.history == "auto" and self.memory != "paper" and self.model != "majority"

    @property
    def shows_history(self) -> bool:
        """Whether history features join a network's context. Otherwise the trees read them."""
        return self.has_history and not self.uses_builtin

    @property
    def has_long_memory(self) -> bool:
        return self.long_memory_mb > 0 and self.uses_builtin and self.memory != "paper"

    @property
    def key_names(self) -> list[tuple[str, ...]] | None:
        """The features of each of `keys`, or None if the stream is to find its keys itself."""
        return [tuple(key.split("+")) for key in sorted(set(self.keys))] or None

    @property
    def network(self) -> str:
        """The pretrained network that serves this model, or would serve a blend."""
        return self.model if self.uses_network and not self.uses_builtin else self.blend_with

    @model_validator(mode="after")
    def _default_comes_in_time(self) -> Self:
        if (self.default_label is None) != (self.default_after is None):
            raise ValueError("default_label and default_after need each other")
        if self.default_after and self.default_after >= self.label_wait:
            raise ValueError("default_after must be shorter than label_wait: raise label_wait")
        return self

    @model_validator(mode="after")
    def _preset_has_fixed_sizes(self) -> Self:
        sizes = (self.short_term_rows, self.long_term_rows)
        if self.memory == "paper" and sizes != (None, None):
            raise ValueError("memory 'paper' fixes short_term_rows and long_term_rows: use 'dual'")
        return self
