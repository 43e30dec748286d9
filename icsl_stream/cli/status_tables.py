"""`icsl status` for people. Rich's tables would take a second for each 1,000 streams."""

from typing import Any

from rich.cells import cell_len

from icsl_stream.kafka.status.formatting import ago, percent, printable, spans

MOST_ALERTS = 20
COUNTS = ("events", "labels_seen", "pending")
ROLLING = {
    "rolling": "accuracy",
    "baseline": "baseline_accuracy",
    "balanced": "balanced_accuracy",
    "estimate": "estimated_accuracy",
}


def print_status(found: dict[str, Any]) -> None:
    print(f"Workers: {found['workers']}. Lag: {found['lag']:,} events and labels.")
    if members := found["members"]:
        _print_table(["worker", "host", "partitions", "routes", "lag"], list(map(_worker, members)))
    if alerts := found["alerts"]:
        print(f"\nAlerts firing: {len(alerts):,}")
        for alert in alerts[:MOST_ALERTS]:
            about = f"{alert['kind']} in {alert['stream']}" if alert["stream"] else alert["kind"]
            print(printable(f"  {ago(alert['time_ms'])}, {about}: {alert['message']}"))
        if len(alerts) > MOST_ALERTS:
            print(f"  and {len(alerts) - MOST_ALERTS:,} more, which --json lists")
    if streams := found["streams"]:
        rows = [_stream(name, score) for name, score in streams.items()]
        _print_table(["stream", *COUNTS, "accuracy", *ROLLING, "warming_up"], rows)
    else:
        print("No streams yet.")


def _worker(member: dict[str, Any]) -> list[str]:
    routes, lag = "yes" if member["routes"] else "no", f"{member['lag']:,}"
    return [member["name"], member["host"], spans(member["partitions"]), routes, lag]


def _stream(name: str, score: dict[str, Any]) -> list[str]:
    rolling = score["rolling"]
    counts = (f"{score[count]:,}" for count in COUNTS)
    shares = score["accuracy"], *map(rolling.get, ROLLING.values())
    warming_up = score.get("warming_up", 0)  # a score that 2e3b3a4 published has none
    return [name, *counts, *map(percent, shares), f"{warming_up:,}"]


def _print_table(titles: list[str], rows: list[list[str]]) -> None:
    """The first column is set to the left, and a long name there moves only its own row."""
    widths = [min(40, max(map(cell_len, column))) for column in zip(titles, *rows, strict=True)]
    print()
    for name, *cells in (titles, *rows):
        padded = name + " " * (widths[0] - cell_len(name))
        print(printable("  ".join([padded, *map(str.rjust, cells, widths[1:])])))
