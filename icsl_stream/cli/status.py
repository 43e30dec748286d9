"""`icsl status`: prints a deployment's workers, lag, alerts and scores."""

from typing import Any

from icsl_stream.cli import options
from icsl_stream.kafka.status.formatting import ago, percent, printable, spans

MAX_ALERTS = 20  # that are printed; --json has them all
MAX_COLUMN_WIDTH = 40  # a longer cell moves only its own row
COUNTS = ("events", "labels_seen", "pending")
# The columns that show rolling figures, each with its field in a score.
ROLLING = {
    "rolling": "accuracy",
    "baseline": "baseline_accuracy",
    "balanced": "balanced_accuracy",
    "estimate": "estimated_accuracy",
}


def status(
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show the workers, the lag, the alerts that are firing, and each stream's scores."""
    import orjson

    from icsl_stream.kafka.status.deployment import read_status

    found = read_status(options.connect(config, brokers, prefix))
    if as_json:
        print(orjson.dumps(found).decode())
    else:
        print_status(found)


def print_status(found: dict[str, Any]) -> None:
    """Print what `read_status` has found, as tables for people."""
    print(f"Workers: {found['workers']}. Lag: {found['lag']:,} events and labels.")
    if members := found["members"]:
        _print_table(
            ["worker", "host", "partitions", "routes", "lag"], list(map(_worker_row, members))
        )
    if alerts := found["alerts"]:
        print(f"\nAlerts firing: {len(alerts):,}")
        for alert in alerts[:MAX_ALERTS]:
            about = f"{alert['kind']} in {alert['stream']}" if alert["stream"] else alert["kind"]
            print(printable(f"  {ago(alert['time_ms'])}, {about}: {alert['message']}"))
        if len(alerts) > MAX_ALERTS:
            print(f"  and {len(alerts) - MAX_ALERTS:,} more, which --json lists")
    if streams := found["streams"]:
        rows = [_stream_row(name, score) for name, score in streams.items()]
        _print_table(["stream", *COUNTS, "accuracy", *ROLLING, "warming_up"], rows)
    else:
        print("No streams yet.")


def _worker_row(member: dict[str, Any]) -> list[str]:
    routes = "yes" if member["routes"] else "no"
    lag = f"{member['lag']:,}"
    return [member["name"], member["host"], spans(member["partitions"]), routes, lag]


def _stream_row(name: str, score: dict[str, Any]) -> list[str]:
    rolling = score["rolling"]
    counts = (f"{score[count]:,}" for count in COUNTS)
    shares = score["accuracy"], *map(rolling.get, ROLLING.values())
    warming_up = score.get("warming_up", 0)  # a score that 2e3b3a4 published has none
    return [name, *counts, *map(percent, shares), f"{warming_up:,}"]


def _print_table(titles: list[str], rows: list[list[str]]) -> None:
    """Print the rows with the first column aligned left, and the others right.

    Rich's tables would take a second for each 1,000 streams.
    """
    from rich.cells import cell_len

    widths = [
        min(MAX_COLUMN_WIDTH, max(map(cell_len, column)))
        for column in zip(titles, *rows, strict=True)
    ]
    print()
    for name, *cells in (titles, *rows):
        padded = name + " " * (widths[0] - cell_len(name))
        print(printable("  ".join([padded, *map(str.rjust, cells, widths[1:])])))
