"""The time from an event's produce call to the arrival of its answer."""

from collections.abc import Iterable

import numpy as np

from benchmarks.service.listener import Arrival

HEADER = ["Events", "Median, ms", "p99, ms", "Worst, ms"]


def delay_cells(
    ids: Iterable[str], sent: dict[str, float], arrivals: dict[str, Arrival]
) -> list[str]:
    delays_ms = [1000 * (arrivals[event_id].time_s - sent[event_id]) for event_id in ids]
    figures = np.percentile(delays_ms, [50, 99, 100]) if delays_ms else [np.nan] * 3
    return [f"{len(delays_ms):,}", *map("{:,.1f}".format, figures)]
