"""Carries out the commands that manage a stream's memory."""

from collections import Counter

from msgspec.json import encode

from icsl_stream.constants import LabelValue
from icsl_stream.engine.join.entry import JoinEntry, JoinStage, features_digest
from icsl_stream.engine.join.store import JoinStore, WorkBudget
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.commands import Answer, Command, PastRow
from icsl_stream.messages.outputs import Outputs, Reply
from icsl_stream.settings import StreamSettings

PAGE_BYTES = 2 << 20  # of an export
COMMAND_WORK = 400  # the least that one counts for; see `StreamPipeline.extra_work`


class MemoryCommands:
    """Runs `icsl memory show`, `export`, `import`, `forget` and `reset` on one stream.

    An answer names no id that was forgotten, since answers are stored too.
    """

    def __init__(
        self, pipeline: StreamPipeline, store: JoinStore, settings: StreamSettings
    ) -> None:
        self._pipeline = pipeline
        self._store = store
        self._settings = settings
        self._memory = pipeline.memory
        self._counts = pipeline.counts

    def run(self, command: Command, outputs: Outputs) -> None:
        """Any command but a reset."""
        self._pipeline.extra_work += COMMAND_WORK
        try:
            match command.action:
                case "export":
                    answer = self._export(command.start)
                case "import":
                    answer = self._import(command.rows)
                case "forget":
                    answer = self._forget(command.ids)
                    outputs.has_erased = True
                case _:
                    answer = self._show()
        except BadRecordError as error:
            answer = {"error": str(error)}
        outputs.replies.append(Reply(command.request, answer))

    def reset(self, command: Command, budget: WorkBudget, outputs: Outputs) -> bool:
        """Drop the ids and the model's caches. Returns whether the budget sufficed."""
        if not self._store.drop_all(budget):
            return False
        self._pipeline.reset()
        outputs.replies.append(Reply(command.request, {}))
        outputs.has_erased = True
        return True

    def _show(self) -> Answer:
        memory = self._memory
        settings = self._settings
        rows = memory.rows()
        in_class = Counter(rows.y.tolist())
        return {
            "model": self._pipeline.model_name,
            "memory": settings.memory,
            "rows": len(rows),
            "long_term_rows": memory.long_rows,
            "labels_seen": self._counts.labels_seen,
            "pending": self._counts.pending,
            "classes": {name: in_class[at] for at, name in enumerate(memory.classes.names)},
            "numbers": [name for name, is_text in memory.columns.known if not is_text],
            "categories": [name for name, is_text in memory.columns.known if is_text],
            "max_classes": settings.max_classes,
            "max_features": settings.max_features,
        }

    def _export(self, start: int) -> Answer:
        """A page of the rows from the index `start` on, each with its index."""
        memory = self._memory
        rows = memory.rows()
        rows = rows[int(rows.index.searchsorted(start)) :]
        indexes = rows.index.tolist()
        page = []
        size = 0
        for index, y, x, (row_id, texts) in zip(
            indexes, rows.y.tolist(), rows.x, memory.sources(indexes), strict=True
        ):
            row = PastRow(row_id, memory.classes.values[y], memory.columns.decode(x, texts))
            page.append((index, row))
            if (size := size + len(encode(row))) > PAGE_BYTES:
                break
        return {"rows": page, "end": indexes[-1] + 1 if indexes else 0}

    def _import(self, rows: list[PastRow]) -> Answer:
        """A row whose id the stream knows is skipped, so an import can be run again. A label that
        was waiting for a row's id takes the place of the row's own."""
        store = self._store
        state = self._pipeline.state
        new: dict[str, tuple[PastRow, JoinEntry | None]] = {}
        for row in rows:
            entry = store.find(key := str(row.id), state.clock_ms)
            if entry is None or entry.stage is JoinStage.LABEL_ONLY:
                new.setdefault(key, (row, entry))
        history = [
            (row.id if isinstance(row.id, int) else key, row.features, _label(row, entry))
            for key, (row, entry) in new.items()
        ]
        events = self._pipeline.learn_history(history, state.clock_ms)
        for (key, (row, entry)), event in zip(new.items(), events, strict=True):
            self._counts.early_labels -= entry is not None
            entry = entry or store.add(key, JoinEntry(JoinStage.LEARNED), state.arrived_ms)
            entry.stage = JoinStage.LEARNED
            entry.event = event
            entry.held = None
            entry.has_whole_id = isinstance(row.id, int)
            entry.features_digest = features_digest(row.features)
        return {"imported": len(new), "skipped": len(rows) - len(new)}

    def _forget(self, ids: list[str]) -> Answer:
        entries = {key: entry for key in ids if (entry := self._store.erase(key))}
        events = [each for e in entries.values() for each in (e.event, e.earlier) if each]
        held = self._pipeline.forget(set(ids), events).union(entries)
        self._counts.forgotten += len(held)
        return {"found": [key in held for key in ids]}


def _label(row: PastRow, entry: JoinEntry | None) -> LabelValue:
    return entry.held.label if entry and entry.held else row.label
