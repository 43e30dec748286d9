"""One run: bursts of faults while the input flows, and then the checks."""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from random import Random
from threading import Event

from harness.processes import wait_for
from tests.faults import checks, disks, kinds
from tests.faults.feeder import Feeder
from tests.faults.outcome import read_outcome
from tests.faults.progress import STALL_S, Progress
from tests.faults.report import Report
from tests.faults.rig import Rig
from tests.faults.traffic import Traffic
from tests.faults.undisturbed import run_undisturbed

PURGE_S = 60
SHARE_S = 12  # the time to send one burst's share of the input


@dataclass(frozen=True)
class Plan:
    """The size and the seed of a run. `burst` is the number of faults that come together."""

    faults: int
    events: int
    workers: int
    burst: int
    seed: int


def run(plan, folder):
    report = Report(folder / "harness.log")
    traffic = Traffic(plan.seed)
    random = Random(f"{plan.seed}/faults")
    first, second = (
        [faults[start : start + plan.burst] for start in range(0, len(faults), plan.burst)]
        for faults in kinds.in_two_stages(kinds.draw(plan.faults, random), random)
    )
    with Rig(folder, report, traffic) as rig:
        try:
            rig.start(plan.workers)
            feeder = Feeder(rig.deployment, rig.client, traffic, plan.seed)
            _disturb(rig, feeder, first, plan.events * len(first) // len(first + second), random)
            _compare_with_undisturbed(rig, _check(rig))
            if second:
                report.say("The second stage, in which the ordered topic is recreated")
                _disturb(rig, feeder, second, plan.events, random)
                _check(rig)
            rig.fleet.terminate()
        except Exception as error:
            report.fail(f"the run ended early: {error!r}\n{traceback.format_exc()}")
    report.summarise()
    return report


def _disturb(rig, feeder, bursts, events, random):
    """Send input until there are so many `events`.

    A killed worker halts its group for a session timeout, so faults at even intervals would
    find nobody at work. They come in bursts instead, and each burst waits for real progress.
    """
    sent = rig.traffic.steps
    stop = Event()
    share = (events - sent) / (len(bursts) + 1)
    with closing(Progress(rig.deployment, rig.client)) as progress, ThreadPoolExecutor() as pool:
        progress.reach(sent)
        feeding = pool.submit(feeder.run, events, share / SHARE_S, stop)
        try:
            for number, burst in enumerate(bursts, 1):
                feeder.allowed = sent + ceil(number * share)
                before = progress.events
                wait_for(lambda: rig.fleet.is_ready, STALL_S)
                progress.reach(before + share / 8)
                _copy_disks(rig.fleet, Random(random.random()))
                # Some bursts meet a backlog, and others meet workers that have caught up.
                goal = sent + (number - random.random() / 2) * share
                progress.reach(max(before + share / 4, goal))
                rig.report.events_between.append(progress.events - before)
                rig.report.say(f"Burst {number} of {len(bursts)}, at {progress.events:,} events")
                feeder.allowed += 0.7 * share  # the rest is kept to show progress afterwards
                _inject(rig, burst, progress, random)
        except BaseException:
            stop.set()
            feeding.result()  # its failure would be the cause of a stall
            raise
        feeder.allowed = events
        feeding.result()
        rig.report.say("All is sent")
        progress.reach(events, rig.traffic.labels.total())
    rig.deployment.settle()


def _copy_disks(fleet, random):
    """For `stale_disk`. Only some copies are renewed, so that others grow old."""
    for worker in fleet.workers:
        if not worker.old_disk.exists() or random.random() < 0.3:
            with fleet.borrow(random, among=[worker]), worker.frozen():
                disks.replace(worker.old_disk, worker.disk)


def _inject(rig, burst, progress, random):
    with ThreadPoolExecutor(len(burst)) as pool:
        running = []
        for fault in sorted(burst, key=_precedence):
            rig.report.say(f"  {fault.__name__}")
            rig.report.faults[fault.__name__] += 1
            rig.report.faults_at_work += time.monotonic() - progress.moved_at < 1
            running.append(pool.submit(fault, rig, Random(random.random())))
            if fault in kinds.ALONE:
                running[-1].result()
            time.sleep(kinds.HEAD_START_S.get(fault) or random.uniform(0, 0.5))
    for fault in running:
        fault.result()


def _precedence(fault):
    return fault not in kinds.ALONE, -kinds.HEAD_START_S.get(fault, 0)


def _check(rig):
    report = rig.report
    traffic = rig.traffic
    report.say("Checking the outputs against the input")
    outcome = read_outcome(rig.deployment)
    published = outcome.predictions.values()
    report.figures |= {
        "Input": f"{traffic.events.total():,} events, {traffic.labels.total():,} labels, "
        f"{len(traffic.bad):,} bad records, {traffic.aborted:,} aborted transactions, "
        f"{len(traffic.commands.due):,} memory commands",
        "Repeated predictions": f"{sum(map(len, published)) - len(published):,}",
        "Fallback predictions": f"{sum(b'fallback' in copies[0] for copies in published):,}",
        "Rows in memory": f"{sum(map(len, outcome.memories.values())):,}",
    }
    for problem in checks.against_input(outcome, traffic):
        report.fail(problem)
    for problem in _forgotten_on_disks(rig):
        report.fail(problem)
    return outcome


def _forgotten_on_disks(rig):
    """Workers get a while to rewrite their files."""
    deadline = time.monotonic() + PURGE_S
    while True:
        wait_for(lambda: rig.fleet.is_ready, STALL_S)
        disks = [worker.disk for worker in rig.fleet.workers]
        problems = list(checks.on_disks(disks, rig.traffic.commands.forgotten))
        if not problems or time.monotonic() > deadline:
            return problems
        time.sleep(1)


def _compare_with_undisturbed(rig, outcome):
    report = rig.report
    traffic = rig.traffic
    report.say("Running one undisturbed worker over the same ordered records")
    undisturbed = run_undisturbed(rig, traffic.events.total(), traffic.labels.total())
    for problem in checks.against_undisturbed(outcome, undisturbed, report.figures):
        report.fail(problem)
