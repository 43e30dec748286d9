"""Seeded memory commands, and the answers that they should get."""

from collections import defaultdict

import orjson

MANAGED_STREAMS = ["managed-0", "managed-1"]  # they get commands and nothing else
ACTIONS = {"import": 5, "forget": 3, "show": 2, "export": 2, "reset": 1}
ID_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class Commands:
    """Makes memory commands, and keeps the answer that each should get.

    They all go through one partition, so their order fixes the answers.
    """

    def __init__(self, random, example):
        """`example` makes an event's features and its label."""
        self.due = {}  # by request, what `essence` should make of the answer
        self.forgotten = set()
        self.imported = defaultdict(int)  # rows, by stream
        self._random = random
        self._example = example
        self._held = defaultdict(list)  # the ids that each stream holds of those imported

    def make(self, busy_stream):
        """The value of a command, for that stream or for a managed one."""
        random = self._random
        stream = random.choice([busy_stream, *MANAGED_STREAMS])
        is_managed = stream in MANAGED_STREAMS
        held = self._held[stream]
        (action,) = random.choices(list(ACTIONS), list(ACTIONS.values())) if held else ["import"]
        request = f"request-{len(self.due)}"
        fields = {}
        if action == "import":
            new = ["".join(random.choices(ID_LETTERS, k=20)) for _ in range(random.randint(1, 30))]
            # A busy stream may have let a row go, but it still knows the id.
            ids = held[-1:] + new
            due = {"imported": len(new), "skipped": len(held[-1:])}
            fields["rows"] = [[id, *reversed(self._example(0))] for id in ids]
            held += new
            self.imported[stream] += len(new)
        elif action == "forget":
            fields["ids"] = [held.pop(random.randrange(len(held))), "unknown"]
            due = {"found": [True, False]}
            self.forgotten.add(fields["ids"][0])
        elif not is_managed:  # what it holds depends on the order of its events
            action = "show"
            due = None
        elif action == "reset":
            due = {}
            self.forgotten.update(held)
            held.clear()
        else:
            due = {"rows": len(held) if action == "show" else list(held)}
        self.due[request] = due
        return orjson.dumps({"stream": stream, "request": request, "action": action} | fields)


def essence(answer):
    """Of an answer to `show`, the number of rows, and of one to `export`, their ids."""
    if isinstance(rows := answer.get("rows"), list):
        return {"rows": [row[0] for _, row in rows]}
    return answer if rows is None else {"rows": rows}
