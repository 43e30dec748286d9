"""Records that wait behind a job too long for one step, such as a reset of millions of ids."""

from msgspec import Struct, structs

from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Event, Label

Record = Event | Label | Command


class _Kept(Struct, array_like=True):
    event: Event | None = None
    label: Label | None = None
    command: Command | None = None


class Backlog:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.streams = {key[1:-1].decode() for key, _ in draft.store.scan(Section.BACKLOG.value)}

    def take(self, stream: str) -> list[Record]:
        if stream not in self.streams:
            return []
        self.streams.remove(stream)
        shelf = Shelf(self._draft, Section.BACKLOG, stream)
        kept = shelf.get(list[_Kept]) or []
        shelf.delete("")
        return [record for each in kept for record in structs.astuple(each) if record]

    def keep(self, stream: str, records: list[Record]) -> None:
        if records:
            self.streams.add(stream)
            Shelf(self._draft, Section.BACKLOG, stream).put([_kept(record) for record in records])


def _kept(record: Record) -> _Kept:
    if isinstance(record, Event):  # a boolean would not be read back as a number
        features = {k: v if isinstance(v, str) else float(v) for k, v in record.features.items()}
        return _Kept(event=structs.replace(record, features=features))
    return _Kept(label=record) if isinstance(record, Label) else _Kept(command=record)
