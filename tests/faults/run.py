"""One run: bursts of faults while the input flows, and then the checks."""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from random import Random
from threading import Event

from tests.faults import checks, disks, kinds
from tests.faults.feeder import Feeder
from tests.faults.outcome import read_outcome
from tests.faults.progress import STALL_S, Progress
from tests.faults.report import Report
from tests.faults.rig import Rig
from tests.faults.traffic import Traffic
from tests.faults.undisturbed import run_undisturbed
from tests.support.processes import wait_for

SHARE_S = 12  # the time to send one burst's share of the input


@dataclass(frozen=True)
class Plan:
    faults: int
    events: int
    workers: int
    burst: int
    seed: int


def run(plan, folder):
    report, traffic = Report(folder / "harness.log"), Traffic(plan.seed)
    with Rig(folder, report) as rig:
        try:
            rig.start(plan.workers)
            _disturb(rig, plan, traffic)
            _check(rig, traffic)
        except Exception as error:
            report.fail(f"the run ended early: {error!r}\n{traceback.format_exc()}")
    report.summarise()
    return report


def _disturb(rig, plan, traffic):
    """A killed worker halts its group for a session timeout, so faults at even intervals would
    find nobody at work. They come in bursts instead, and each burst waits for real progress."""
    random = Random(f"{plan.seed}/faults")
    faults = kinds.draw(plan.faults, random)
    bursts = [faults[first : first + plan.burst] for first in range(0, len(faults), plan.burst)]
    share = plan.events / (len(bursts) + 1)
    feeder, stop = Feeder(rig.deployment, rig.client, traffic, plan.seed), Event()
    with closing(Progress(rig.deployment, rig.client)) as progress, ThreadPoolExecutor() as pool:
        feeding = pool.submit(feeder.run, plan.events, share / SHARE_S, stop)
        try:
            for number, burst in enumerate(bursts, 1):
                feeder.allowed, before = ceil(number * share), progress.events
                wait_for(lambda: rig.fleet.is_ready, STALL_S)
                progress.reach(before + share / 8)
                _copy_disks(rig.fleet, Random(random.random()))
                # Some bursts meet a backlog, and others meet workers that have caught up.
                progress.reach(max(before + share / 4, (number - random.random() / 2) * share))
                rig.report.events_between.append(progress.events - before)
                rig.report.say(f"Burst {number} of {len(bursts)}, at {progress.events:,} events")
                feeder.allowed += 0.7 * share  # the rest is kept to show progress afterwards
                _strike(rig, burst, progress, random)
        except BaseException:
            stop.set()
            feeding.result()  # its failure would be the cause of a stall
            raise
        feeder.allowed = plan.events
        feeding.result()
        rig.report.say("All is sent")
        progress.reach(plan.events, traffic.labels.total())
    rig.deployment.settle()
    rig.fleet.terminate()


def _copy_disks(fleet, random):
    """For `stale_disk`. Only some copies are renewed, so that others grow old."""
    for worker in fleet.workers:
        if not worker.old_disk.exists() or random.random() < 0.3:
            with fleet.borrow(random, among=[worker]), worker.frozen():
                disks.replace(worker.old_disk, worker.disk)


def _strike(rig, burst, progress, random):
    with ThreadPoolExecutor(len(burst)) as pool:
        running = []
        for fault in sorted(burst, key=lambda fault: -kinds.HEAD_START_S.get(fault, 0)):
            rig.report.say(f"  {fault.__name__}")
            rig.report.faults[fault.__name__] += 1
            rig.report.faults_at_work += time.monotonic() - progress.moved_at < 1
            running.append(pool.submit(fault, rig, Random(random.random())))
            time.sleep(kinds.HEAD_START_S.get(fault) or random.uniform(0, 0.5))
    for fault in running:
        fault.result()


def _check(rig, traffic):
    report = rig.report
    report.say("Checking the outputs against the input")
    outcome = read_outcome(rig.deployment)
    published = outcome.predictions.values()
    report.figures |= {
        "Input": f"{traffic.events.total():,} events, {traffic.labels.total():,} labels, "
        f"{len(traffic.bad):,} bad records, {traffic.aborted:,} aborted transactions",
        "Repeated predictions": f"{sum(map(len, published)) - len(published):,}",
        "Fallback predictions": f"{sum(b'fallback' in copies[0] for copies in published):,}",
        "Rows in memory": f"{sum(map(len, outcome.memories.values())):,}",
    }
    for problem in checks.against_input(outcome, traffic):
        report.fail(problem)
    report.say("Running one undisturbed worker over the same ordered records")
    undisturbed = run_undisturbed(rig, traffic.events.total(), traffic.labels.total())
    for problem in checks.against_undisturbed(outcome, undisturbed, report.figures):
        report.fail(problem)
