"""What long commands show: progress on standard error, and results on standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import orjson
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from icsl_stream.evaluation.result import Evaluation, Result

PLAIN_LINES = 10  # of progress in a whole job, where there is no terminal for a bar
ALERT_STYLES = {"firing": ("ALERT", "yellow"), "resolved": ("RESOLVED", "green")}


def progress_bar() -> Progress:
    """A bar on standard error, which is turned off if that is no terminal."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(
        *columns,
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )


@contextmanager
def live_result(rows: int, *, verbose: bool) -> Iterator[Callable[[Result], None]]:
    """Give a function that shows a backtest's progress, accuracy and speed so far.

    If `verbose`, it also prints alerts as they come and, without a terminal, a few lines of
    progress.
    """
    with progress_bar() as bar:
        task = bar.add_task("starting", total=rows)
        alerts_shown = lines_shown = 0

        def show(result: Result) -> None:
            nonlocal alerts_shown, lines_shown
            bar.update(task, completed=result.predictions, description=_figures(result))
            if not verbose:
                return
            for alert in result.alerts[alerts_shown:]:
                word, style = ALERT_STYLES[alert.state]
                line = f"{word} {alert.kind} at event {alert.id}: {alert.message}"
                bar.console.print(line, style=style, soft_wrap=True)
            alerts_shown = len(result.alerts)
            if bar.disable and (due := PLAIN_LINES * result.predictions // rows) > lines_shown:
                bar.console.print(f"{result.predictions:>9,} events, {_figures(result)}")
                lines_shown = due

        yield show


@contextmanager
def live_stages() -> Iterator[Callable[[str, int, int], None]]:
    """Give a function that shows the progress of a job with several stages."""
    with progress_bar() as bar:
        task = bar.add_task("starting")

        def show(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)
            if bar.disable and done % -(-total // PLAIN_LINES) == 0:
                bar.console.print(f"{done:>6,} of {total:,}: {stage}")

        yield show


def print_result(result: Result, *, as_json: bool) -> None:
    if as_json:
        print(orjson.dumps(result.summary()).decode())
        return
    print(f"events       {result.events:,}")
    print(f"predictions  {result.predictions:,}")
    if result.fallbacks:
        print(f"fallbacks    {result.fallbacks:,} (answered by the built-in model)")
    if result.accuracy is None:
        print(f"accuracy     none: {result.unscored_in_words()}")
    else:
        print(f"accuracy     {result.accuracy:.2%} over {result.scored_in_words()}")
    print(f"speed        {result.events_per_cpu_second:,.0f} events per CPU second")
    print(f"alerts       {result.alerts_in_words()}")
    if isinstance(result, Evaluation) and result.accuracy is not None:
        _print_scores(result)


def _print_scores(result: Evaluation) -> None:
    print()
    for title, cells in [("", ["model", "last label", "majority"]), *result.table()]:
        print(f"{title:<14}" + "".join(f"{cell:>12}" for cell in cells))
    if positive := result.positive:
        print(
            f"\nPR-AUC is for {positive.label!r}: {positive.true_rate:.2%} of the rows, "
            f"with a mean predicted rate of {positive.predicted_rate:.2%}."
        )


def _figures(result: Result) -> str:
    accuracy = "-" if result.accuracy is None else f"{result.accuracy:.1%}"
    return f"accuracy {accuracy}, {result.events_per_cpu_second:,.0f} events/CPU s"
