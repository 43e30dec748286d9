"""`icsl dead-letters`: lists the records that workers have refused, and sends them again."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from icsl_stream.cli import options
from icsl_stream.errors import IcslError
from icsl_stream.kafka.status.formatting import printable

if TYPE_CHECKING:
    from icsl_stream.kafka.dead_letters import PublishedDeadLetter

app = Typer(help="List the records that were refused, or send them again.", no_args_is_help=True)

Reason = Annotated[
    str,
    Option(metavar="TEXT", help="Only those whose reason has this text in it.", show_default=False),
]


@app.command("list")
def list_letters(
    reason: Reason = "",
    resent: Annotated[bool, Option("--resent", help="Also those that were sent again.")] = False,
    limit: Annotated[int, Option(min=1, max=100_000, metavar="N", help="The latest N.")] = 50,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show each one's offset, time, topic and reason. `icsl tail dead-letters` has the values."""
    import json

    from icsl_stream.kafka.dead_letters import read_letters

    latest: deque[dict[str, Any]] = deque(maxlen=limit)
    total = 0
    for letter in read_letters(options.connect(config, brokers, prefix)):
        if _has_reason(letter, reason) and (resent or not letter.was_resent):
            total += 1
            latest.append(_row(letter))
    if as_json:
        print(json.dumps({"total": total, "dead_letters": list(latest)}))
        return
    for row in latest:
        line = "{offset:>8}  {time}  {topic}  {reason}".format_map(row)
        print(printable(line + " (resent)" * row["resent"]))
    shown = f", of which these are the latest {limit:,}" * (total > limit)
    print(f"{_letters(total)}{shown}.")


@app.command()
def resend(
    offsets: Annotated[
        list[str] | None, Argument(help="As `list` shows them: 7, or a range such as 10-20.")
    ] = None,
    reason: Reason = "",
    everything: Annotated[bool, Option("--all", help="All that are there now.")] = False,
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Have the workers read them again, with their present settings.

    Nothing is written to a topic of yours. Each is sent once: one that is refused again becomes
    a new dead letter.
    """
    ranges = [_range(text) for text in offsets or ()]
    if everything == bool(ranges or reason):
        raise BadParameter("give either --all, or offsets, --reason or both")

    from icsl_stream.kafka import dead_letters

    cluster = options.connect(config, brokers, prefix)
    partitions = cluster.partitions(cluster.topics.dead_letters)
    first = min(cluster.first_offsets(partitions).values())
    end = max(cluster.end_offsets(partitions).values())
    if absent := [each for each in ranges if max(first, each.start) >= min(end, each.stop)]:
        raise IcslError(
            f"no dead letter has the offset {absent[0].start}: see `icsl dead-letters list`"
        )
    counts: Counter[str] = Counter()

    def chosen() -> Iterator["PublishedDeadLetter"]:
        for letter in dead_letters.read_letters(cluster):
            is_named = not ranges or any(letter.offset in each for each in ranges)
            if not (is_named and _has_reason(letter, reason)):
                continue
            if not letter.can_be_resent:
                counts["never"] += 1
            elif letter.was_resent:
                counts["before"] += 1
            else:
                counts["now"] += 1
                yield letter

    dead_letters.resend(cluster, chosen())
    print(f"Resent {_letters(counts['now'])}.")
    if counts["before"]:
        print(f"Left out as resent before: {counts['before']:,}.")
    if counts["never"]:
        print(f"Left out as memory commands, which are never resent: {counts['never']:,}.")


def _range(text: str) -> range:
    match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", text)
    if not match or not (offsets := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise BadParameter(f"{text!r} is not an offset, or a range such as 10-20")
    return offsets


def _has_reason(letter: "PublishedDeadLetter", text: str) -> bool:
    return text.casefold() in letter.reason.casefold()


def _row(letter: "PublishedDeadLetter") -> dict[str, Any]:
    time = datetime.fromtimestamp(letter.time_ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    where = {"offset": letter.offset, "time": time, "topic": letter.topic}
    return where | {"reason": letter.reason, "resent": letter.was_resent}


def _letters(count: int) -> str:
    return f"{count:,} dead letter{'s' * (count != 1)}"
