"""What happened in a run, as it goes and in summary."""

import time
from collections import Counter
from statistics import median


class Report:
    """The log of a run, with its figures and its failures."""

    def __init__(self, log_path):
        self.failures = []
        self.faults = Counter()
        self.faults_at_work = 0
        self.events_between = []
        self.signals = Counter()
        self.sigterm_s = []
        self.explained_exits = Counter()
        self.unexpected_exits = 0
        self.figures = {}
        self._log_path = log_path
        self._started = time.monotonic()

    def say(self, text):
        """With the time of day, which the workers' logs have too."""
        line = f"{time.strftime('%T')} {time.monotonic() - self._started:5.0f} s  {text}"
        print(line, flush=True)
        with self._log_path.open("a") as log:
            print(line, file=log)

    def fail(self, text):
        self.failures.append(text)
        self.say(f"FAILED: {text}")

    def summarise(self):
        between = self.events_between or [0]
        lines = {
            "Faults": f"{self.faults.total()} ({_listed(self.faults)})",
            "Faults that began within 1 s of a new score": self.faults_at_work,
            "Events between bursts": f"least {min(between):,}, median {median(between):,.0f}",
            "Signals": _listed(self.signals),
            "Slowest SIGTERM": f"{max(self.sigterm_s, default=0):.1f} s",
            "Exits that a fault explains": _listed(self.explained_exits),
            "Unexpected exits": self.unexpected_exits,
            **self.figures,
            "Failures": len(self.failures),
        }
        facts = [f"{name}: {value}" for name, value in lines.items()]
        failures = [f"- {text.splitlines()[0]}" for text in self.failures]
        self.say("\n  ".join(["Summary", *facts, *failures]))


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"
