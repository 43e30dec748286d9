"""Carries out the commands that manage a stream's memory."""

from collections import Counter

from msgspec.json import encode

from icsl_stream.engine.join.entry import JoinEntry, JoinStage, features_digest
from icsl_stream.engine.join.store import JoinStore, WorkBudget
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.errors import BadRecordError
from icsl_stream.features.classes import Classes
from icsl_stream.features.columns import LONGEST_KEPT_TEXT
from icsl_stream.features.reader import Features, category_key
from icsl_stream.messages.commands import Answer, Command, PastRow
from icsl_stream.messages.outputs import Outputs, Reply
from icsl_stream.settings import StreamSettings

PAGE_BYTES = 2 << 20  # of an export
RUN_ROWS = 200  # the most rows of an import that are predicted before any of them is learned
SEARCHED_IDS = 50_000  # by one command of `forget --where`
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
                case "forget_key":
                    answer = self._forget_key(command.where, command.start)
                    outputs.has_erased = bool(answer["events"]) or answer["next"] is None
                case _:
                    answer = self._show()
        except BadRecordError as error:
            answer = {"error": str(error)}
        outputs.replies.append(Reply(command.request, answer))

    def reset(self, command: Command, budget: WorkBudget, outputs: Outputs) -> bool:
        """Drop the ids and the model's caches. Returns whether the budget sufficed."""
        if not (self._store.drop_all(budget) and self._pipeline.reset()):
            return False
        outputs.replies.append(Reply(command.request, {}))
        outputs.has_erased = True
        return True

    def _show(self) -> Answer:
        memory = self._memory
        settings = self._settings
        ensemble = self._pipeline.flushed_ensemble()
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
            "keys": [
                "+".join(key.names) for key in self._pipeline.history.layout.keys if key.names
            ],
            "long_memory_rows": ensemble.rows if ensemble else 0,
            "members": [member.name.lower() for member in ensemble.members] if ensemble else [],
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
        delays = (rows.index - rows.labels_before).tolist()
        for index, y, x, delay, source in zip(
            indexes, rows.y.tolist(), rows.x, delays, memory.sources(indexes), strict=True
        ):
            features = memory.columns.decode(x, source.texts)
            label = memory.classes.values[y]
            row = PastRow(
                source.id, label, features, source.time_ms, index < memory.run_start, delay
            )
            page.append((index, row))
            if (size := size + len(encode(row))) > PAGE_BYTES:
                break
        return {"rows": page, "end": indexes[-1] + 1 if indexes else 0}

    def _import(self, rows: list[PastRow]) -> Answer:
        """A row whose id the stream knows is skipped, so an import can be run again.

        Rows that come with their labels are predicted in runs, so that the model does not come to
        count on labels that come at once. If a label cannot be learned, no row is.
        """
        pipeline = self._pipeline
        labels = [row.label for row in rows if row.label is not None]
        trial = Classes(list(pipeline.classes.values), self._settings.max_classes)
        trial.admit(labels)
        trial.check_all(labels)
        before = self._counts.imported
        run: list[PastRow] = []
        for row in rows:
            if row.features is None:
                self._import_label(row)
            elif self._import_event(row) and row.label is not None:
                run.append(row)
            if len(run) >= min(RUN_ROWS, self._counts.labels_seen // 4 + 1) or row is rows[-1]:
                for each in run:
                    self._import_label(each)
                run = []
        imported = self._counts.imported - before
        return {"imported": imported, "skipped": max(0, len(labels) - imported)}

    def _import_event(self, row: PastRow) -> bool:
        """Returns whether the row is new, or was imported without its label."""
        assert row.features is not None, "it is not a label alone"
        state = self._pipeline.state
        entry = self._store.find(key := str(row.id), state.clock_ms)
        if entry and entry.stage is not JoinStage.LABEL_ONLY:
            return _is_half_imported(entry)
        row_id = row.id if isinstance(row.id, int) else key
        event = self._pipeline.import_event(
            row_id, row.features, row.time_ms, state.clock_ms, row.is_selected
        )
        entry = entry or self._store.add(key, JoinEntry(JoinStage.WAITING), state.arrived_ms)
        entry.stage = JoinStage.WAITING
        entry.event = event
        entry.has_whole_id = isinstance(row.id, int)
        entry.features_digest = features_digest(row.features)
        if held := entry.held:  # a label that was waiting for the id takes the place of the row's
            entry.held = None
            self._counts.early_labels -= 1
            self._import_label(PastRow(row.id, held.label, None))
        return True

    def _import_label(self, row: PastRow) -> None:
        pipeline = self._pipeline
        entry = self._store.find(key := str(row.id), pipeline.state.clock_ms)
        if entry and entry.event and _is_half_imported(entry):
            pipeline.classes.admit([row.label])
            pipeline.learn(entry.id(key), entry.event, row.label, pipeline.state.clock_ms)
            entry.stage = JoinStage.LEARNED
            self._counts.imported += 1

    def _forget_key(self, where: Features, page: int) -> Answer:
        """Erase the events that have this value, among the ids from a page of their queue on.

        The answer names the next page. After the last, the rows whose ids have expired go too.
        """
        pipeline = self._pipeline
        columns = self._memory.columns
        ((name, value),) = where.items()
        if (column := columns.place_of(name, value)) is None:
            has_feature = any(name == known for known, _ in columns.known)
            return {"events": 0, "next": None, "has_feature": has_feature}
        own = columns.encode(where) or b""
        code = memoryview(own).cast("d")[column]
        entries, following = self._store.read_from(page, SEARCHED_IDS)
        self._pipeline.extra_work += len(entries) // 20
        found = [
            (key, event)
            for key, entry in entries
            for event in (entry.event, entry.earlier)
            if event and pipeline.has_value(event, column, code) and _may_have_text(event, value)
        ]
        ids = [key for key, _ in found]
        ids += self._memory.ids_with(column, code) if following is None else []
        pipeline.forget_key(name, [e.vector for _, e in found], own if following is None else None)
        events = sum(self._forget(list(dict.fromkeys(ids)))["found"]) if ids else 0
        return {"events": events, "next": following, "has_feature": True}

    def _forget(self, ids: list[str]) -> Answer:
        entries = {key: entry for key in ids if (entry := self._store.erase(key))}
        events = [each for e in entries.values() for each in (e.event, e.earlier) if each]
        held = self._pipeline.forget(set(ids), events).union(entries)
        self._counts.forgotten += len(held)
        return {"found": [key in held for key in ids]}


def _is_half_imported(entry: JoinEntry) -> bool:
    """Whether an import has brought the entry's event, and not yet its label."""
    return entry.stage is JoinStage.WAITING and bool(entry.event and entry.event.position < 0)


def _may_have_text(event: EventState, value: float | str) -> bool:
    """Among millions of categories some share a hash, and only their texts tell them apart."""
    if not isinstance(value, str) or len(value) > LONGEST_KEPT_TEXT:
        return True
    return category_key(value) in map(category_key, event.texts)
