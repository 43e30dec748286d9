"""Records that wait in the table, because their stream has had its share of a step."""

from itertools import count, takewhile

from msgspec import Struct, structs

from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Event, Label

Record = Event | Label | Command | Arrival

PAGE_RECORDS = 64


class _StoredRecord(Struct, array_like=True):
    """A record of any kind, as it is stored."""

    event: Event | None = None
    label: Label | None = None
    command: Command | None = None
    arrival: Arrival | None = None


class Backlog:
    """The records behind a long job, such as a reset of millions of ids or many explained events.

    Pages are counted from the last record, so a step that takes the first few rewrites only one.
    """

    def __init__(self, transaction: StateTransaction) -> None:
        self._transaction = transaction
        keys = (key for key, _ in transaction.store.scan(Section.BACKLOG.value))
        # In the order of their turns.
        self.streams = dict.fromkeys(key[1:].partition(b"\0")[0].decode() for key in keys)

    def read(self, stream: str) -> list[Record]:
        if stream not in self.streams:
            return []
        namespace = StateNamespace(self._transaction, Section.BACKLOG, stream)
        pages = list(
            takewhile(bool, (namespace.get(list[_StoredRecord], _name(at)) for at in count()))
        )
        kept = (each for page in reversed(pages) for each in page or ())
        return [record for each in kept for record in structs.astuple(each) if record]

    def write(self, stream: str, records: list[Record], *, is_tail: bool) -> None:
        """Store what is left. `is_tail` says that this is the end of what was read."""
        if not records and stream not in self.streams:
            return
        namespace = StateNamespace(self._transaction, Section.BACKLOG, stream)
        pages = -(-len(records) // PAGE_RECORDS)
        for at in takewhile(lambda at: namespace.get_packed(_name(at)), count(pages)):
            namespace.delete(_name(at))
        for at in range(pages):
            if at == pages - 1 or not (is_tail and namespace.get_packed(_name(pages - 1))):
                end = len(records) - at * PAGE_RECORDS
                namespace.put(
                    list(map(_stored_record, records[max(0, end - PAGE_RECORDS) : end])), _name(at)
                )
        self.streams.pop(stream, None)
        if records:
            self.streams[stream] = None


def _name(page: int) -> str:
    """Table format 2 had all of a stream's records in one page, without a name."""
    return str(page or "")


def _stored_record(record: Record) -> _StoredRecord:
    match record:
        case Event():  # a boolean would not be read back as a number
            values = {k: v if isinstance(v, str) else float(v) for k, v in record.features.items()}
            return _StoredRecord(event=structs.replace(record, features=values))
        case Label():
            return _StoredRecord(label=record)
        case Command():
            return _StoredRecord(command=record)
        case Arrival():
            return _StoredRecord(arrival=record)
