"""Carries out the commands that manage a stream's memory."""

from collections import Counter

from msgspec.json import encode

from icsl_stream.engine.ledger import Allowance, Entry, Ledger, Stage, digest
from icsl_stream.engine.predictor import Predictor
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.commands import Answer, Command, PastRow
from icsl_stream.messages.labels import LabelValue
from icsl_stream.messages.outputs import Outputs, Reply
from icsl_stream.settings import StreamSettings

PAGE_BYTES = 2 << 20  # of an export


class Keeper:
    """An answer names no id that was forgotten, as it is stored too."""

    def __init__(self, predictor: Predictor, ledger: Ledger, settings: StreamSettings) -> None:
        self._predictor, self._ledger, self._settings = predictor, ledger, settings
        self._learner, self._counts = predictor.learner, predictor.head.counts

    def obey(self, command: Command, now_ms: int, outputs: Outputs) -> None:
        self._predictor.flush()
        try:
            match command.action:
                case "export":
                    answer = self._export(command.start)
                case "import":
                    answer = self._import(command.rows, now_ms)
                case "forget":
                    answer, outputs.has_erased = self._forget(command.ids), True
                case _:
                    answer = self._show()
        except BadRecordError as error:
            answer = {"error": str(error)}
        outputs.replies.append(Reply(command.request, answer))

    def reset(self, command: Command, allowance: Allowance, outputs: Outputs) -> bool:
        """Drop the ids and the model's caches. Returns whether the allowance sufficed."""
        self._predictor.flush()
        if not self._ledger.drop_all(allowance):
            return False
        self._learner.model.forget()
        self._predictor.watch.close()
        outputs.replies.append(Reply(command.request, {}))
        outputs.has_erased = True
        return True

    def _show(self) -> Answer:
        learner, settings, rows = self._learner, self._settings, self._learner.rows()
        in_class = Counter(rows.y.tolist())
        return {
            "model": learner.model.name,
            "memory": settings.memory,
            "rows": len(rows),
            "long_term_rows": learner.long_rows,
            "labels_seen": self._counts.labels_seen,
            "pending": self._counts.pending,
            "classes": {name: in_class[at] for at, name in enumerate(learner.classes.names)},
            "numbers": [name for name, is_text in learner.columns.known if not is_text],
            "categories": [name for name, is_text in learner.columns.known if is_text],
            "max_classes": settings.max_classes,
            "max_features": settings.max_features,
        }

    def _export(self, start: int) -> Answer:
        """A page of the rows from the index `start` on, each with its index."""
        learner, rows = self._learner, self._learner.rows()
        rows = rows[int(rows.index.searchsorted(start)) :]
        indexes, page, size = rows.index.tolist(), [], 0
        for index, y, x, (row_id, texts) in zip(
            indexes, rows.y.tolist(), rows.x, learner.origins(indexes), strict=True
        ):
            row = PastRow(row_id, learner.classes.values[y], learner.columns.decode(x, texts))
            page.append((index, row))
            if (size := size + len(encode(row))) > PAGE_BYTES:
                break
        return {"rows": page, "end": indexes[-1] + 1 if indexes else 0}

    def _import(self, rows: list[PastRow], now_ms: int) -> Answer:
        """A row whose id the stream knows is skipped, so an import can be run again."""
        columns, ledger = self._learner.columns, self._ledger
        entries = {str(row.id): ledger.find(str(row.id), now_ms) for row in rows}
        early = {key: e.early for key, e in entries.items() if e and e.stage is Stage.LABEL_ONLY}
        new: dict[str, PastRow] = {}
        for row in rows:
            if (key := str(row.id)) in early or not entries[key]:
                new.setdefault(key, row)
        labels = [first.label if (first := early.get(k)) else row.label for k, row in new.items()]
        self._learner.classes.check_all(labels)
        columns.check_all(row.features for row in new.values())

        history: list[tuple[str | int, Entry, LabelValue]] = []
        for (key, row), label in zip(new.items(), labels, strict=True):
            entry = entries[key] or ledger.add(key, Entry(Stage.WAITING), now_ms)
            entry.vector, entry.early = columns.discover(row.features), None
            entry.digest, entry.texts = digest(entry.vector), columns.texts(row.features)
            history.append((row.id if isinstance(row.id, int) else key, entry, label))
        self._predictor.learn_history(history)
        self._counts.early_labels -= len(early)
        return {"imported": len(history), "skipped": len(rows) - len(history)}

    def _forget(self, ids: list[str]) -> Answer:
        entries = {key: entry for key in ids if (entry := self._ledger.erase(key))}
        learned = {entry.row for entry in entries.values() if entry.stage is Stage.LEARNED}
        remembered = self._learner.find(set(ids))
        self._predictor.forget(ids, sorted(learned.union(remembered)))
        held = {*entries, *remembered.values()}
        self._counts.forgotten += len(held)
        return {"found": [key in held for key in ids]}
