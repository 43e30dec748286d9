"""Makes the memory that a stream's settings name."""

from icsl_stream.memory.base import Memory
from icsl_stream.memory.dual import DualMemory
from icsl_stream.memory.prototypes import PrototypeMemory
from icsl_stream.memory.reservoir import ReservoirMemory
from icsl_stream.memory.retrieval import RetrievalMemory
from icsl_stream.memory.space import Space
from icsl_stream.memory.uncertainty import UncertaintyMemory
from icsl_stream.memory.window import WindowMemory
from icsl_stream.messages.columns import Columns
from icsl_stream.settings.stream import MemoryName


def make_memory(name: MemoryName, short_size: int, long_size: int, columns: Columns) -> Memory:
    match name:
        case "dual" | "paper":
            return DualMemory(short_size, long_size)
        case "window":
            return WindowMemory(short_size, long_size)
        case "reservoir":
            return ReservoirMemory(short_size, long_size)
        case "prototypes":
            return PrototypeMemory(short_size, long_size, Space(columns))
        case "uncertainty":
            return UncertaintyMemory(short_size, long_size, Space(columns))
        case "retrieval":
            return RetrievalMemory(short_size, long_size, Space(columns))
        case "shrinking":
            from icsl_stream.memory.shrinking import ShrinkingMemory  # River takes a second

            return ShrinkingMemory(short_size, long_size, Space(columns))
