"""Makes the memory that a stream's settings name."""

from typing import NamedTuple

from icsl_stream.constants import MemoryName
from icsl_stream.features.columns import Columns
from icsl_stream.memory.base import Memory
from icsl_stream.memory.by_age import DualMemory, ReservoirMemory, WindowMemory
from icsl_stream.memory.distances import DistanceSpace
from icsl_stream.memory.retrieval import RetrievalMemory
from icsl_stream.memory.thinning import PrototypeMemory, UncertaintyMemory
from icsl_stream.settings.stream import StreamSettings

# The preset `paper` has the short-term and long-term sizes of Lourenço, Gama, Xing and Marreiros,
# "In-context Learning of Evolving Data Streams with Tabular Foundational Models".
PAPER_ROWS = (750, 250)


class Strategy(NamedTuple):
    """The name of a memory strategy, with the sizes of its two stores."""

    name: MemoryName
    short_term_rows: int
    long_term_rows: int

    @classmethod
    def of(cls, settings: StreamSettings, short_term_rows: int, long_term_rows: int) -> "Strategy":
        """The two sizes are the model's defaults, which apply where the settings give none."""
        if settings.memory == "paper":
            return cls("paper", *PAPER_ROWS)
        short = settings.short_term_rows
        long = settings.long_term_rows
        return cls(
            settings.memory, short or short_term_rows, long_term_rows if long is None else long
        )

    @property
    def selected_rows(self) -> int:
        """How many old rows the strategy selects. A window, which goes by age, selects none."""
        return 0 if self.name in ("window", "shrinking") else self.long_term_rows

    def __str__(self) -> str:
        return " ".join(map(str, self))


def make_memory(name: MemoryName, short_size: int, long_size: int, columns: Columns) -> Memory:
    match name:
        case "dual" | "paper":
            return DualMemory(short_size, long_size)
        case "window":
            return WindowMemory(short_size, long_size)
        case "reservoir":
            return ReservoirMemory(short_size, long_size)
        case "prototypes":
            return PrototypeMemory(short_size, long_size, DistanceSpace(columns))
        case "uncertainty":
            return UncertaintyMemory(short_size, long_size, DistanceSpace(columns))
        case "retrieval":
            return RetrievalMemory(short_size, long_size, DistanceSpace(columns))
        case "shrinking":
            from icsl_stream.memory.shrinking import ShrinkingMemory  # River is slow to import

            return ShrinkingMemory(short_size, long_size, DistanceSpace(columns))
