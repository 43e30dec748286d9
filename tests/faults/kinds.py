"""The faults. Each returns once it is lifted, mostly before the workers have got over it."""

import signal
import time
from contextlib import contextmanager

from harness.processes import wait_for
from tests.faults import disks, kafka_faults

SESSION_TIMEOUT_S = 10
WRITTEN_TOPICS = ["ordered", "state-changelog", "predictions", "scores", "dead-letters"]
REFUSALS = [
    {"max.message.bytes": 100},
    {"max.message.bytes": 3000},  # a small write can overtake a large one
    {"message.timestamp.before.max.ms": 0},
]
COMPACTION = {"segment.ms": 200, "min.cleanable.dirty.ratio": 0.01, "cleanup.policy": "compact"}


def sigkill(rig, random):
    with _killed(rig, random):
        pass


def sigkill_at_start(rig, random):
    with rig.fleet.borrow(random) as worker:
        worker.kill()
        worker.start()
        time.sleep(random.uniform(0, 3))
        worker.kill()
        worker.start()


def sigkill_in_recovery(rig, random):
    with rig.fleet.borrow(random) as worker:
        worker.terminate()
        disks.wipe(worker.disk)
        worker.start()
        _wait_up_to(30, lambda: worker.has_exited or disks.has_database(worker.disk))
        time.sleep(random.uniform(0, 0.2))
        worker.kill()
        worker.start()


def sigterm(rig, random):
    with rig.fleet.borrow(random) as worker:
        worker.terminate()
        worker.start()


def sigterm_at_start(rig, random):
    with rig.fleet.borrow(random) as worker:
        worker.terminate()
        worker.start()
        time.sleep(random.uniform(0, 3))
        worker.terminate()
        worker.start()


def freeze(rig, random):
    with rig.fleet.borrow(random) as worker, worker.frozen():
        time.sleep(SESSION_TIMEOUT_S + random.uniform(1, 6))


def join(rig, random):
    rig.fleet.add()
    if len(rig.fleet.workers) > rig.fleet.usual_size + 1:
        leave(rig, random)


def leave(rig, random):
    with rig.fleet.borrow(random) as worker:
        worker.terminate()
        rig.fleet.remove(worker)
        if len(rig.fleet.workers) < max(1, rig.fleet.usual_size - 1):
            rig.fleet.add()


def wiped_disk(rig, random):
    with _killed(rig, random) as worker:
        disks.wipe(worker.disk)


def stale_disk(rig, random):
    with _killed(rig, random, keep_s=30) as worker:
        # A newcomer has no copy of its own, and gets another worker's.
        copies = sorted(worker.disk.parent.glob("*-earlier"))
        copy = worker.old_disk if worker.old_disk in copies else random.choice(copies)
        disks.replace(worker.disk, copy)
        worker.note(f"the disk is now {copy.name}")


def corrupt_disk(rig, random):
    with _killed(rig, random, keep_s=30) as worker:
        worker.note("; ".join(disks.corrupt(worker.disk, random)))


def full_disk(rig, random):
    with rig.fleet.borrow(random) as worker, worker.disk_full():
        # It has nothing to write while its group waits for a member that was killed.
        _wait_up_to(2 * SESSION_TIMEOUT_S, lambda: worker.has_exited)


def broker_killed(rig, random):
    with rig.broker.down(signal.SIGKILL):
        time.sleep(random.uniform(0, 2))


def broker_stopped(rig, random):
    """And a worker is stopped meanwhile, which then cannot commit or leave its group."""
    with rig.fleet.borrow(random) as worker:
        with rig.broker.down(signal.SIGTERM):
            worker.terminate()
        worker.start()


def refused_writes(rig, random):
    with rig.configured(random.choice(WRITTEN_TOPICS), random.choice(REFUSALS)):
        time.sleep(random.uniform(3, 8))


def compaction(rig, random):
    """It lasts until the cleaner has run, and then a worker has to read what that left."""
    changelog = rig.deployment.topic("state-changelog")
    before = rig.broker.cleaned_offsets(changelog)
    with rig.configured("state-changelog", COMPACTION):
        wait_for(lambda: rig.broker.cleaned_offsets(changelog) > before, timeout_s=180)
        with rig.fleet.borrow(random) as worker:
            worker.terminate()
            disks.wipe(worker.disk)
            worker.start()
        time.sleep(random.uniform(0, 3))


def model_worker_killed(rig, random):
    with rig.model_worker.down(signal.SIGKILL):
        time.sleep(random.uniform(3, 12))


def model_worker_hung(rig, random):
    with rig.model_worker.lock:
        rig.model_worker.process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(3, 12))
        rig.model_worker.process.send_signal(signal.SIGCONT)


# How often each comes, once all have had a turn. Those that take longest are rarer.
WEIGHTS = {
    sigkill: 6,
    sigkill_at_start: 2,
    sigkill_in_recovery: 2,
    sigterm: 4,
    sigterm_at_start: 2,
    freeze: 4,
    join: 3,
    leave: 3,
    wiped_disk: 3,
    stale_disk: 3,
    corrupt_disk: 4,
    full_disk: 2,
    broker_killed: 1,
    broker_stopped: 1,
    refused_writes: 6,
    compaction: 1,
    model_worker_killed: 2,
    model_worker_hung: 2,
    kafka_faults.large_batch: 1,
    kafka_faults.stray_records: 2,
    kafka_faults.lossy_settings: 1,
    kafka_faults.group_deleted: 2,
    kafka_faults.group_moved: 1,
    kafka_faults.ordered_recreated: 3,
    kafka_faults.changelog_recreated: 1,
}
ALONE = {kafka_faults.changelog_recreated}  # it is over before the rest of its burst begins
# These would pass unnoticed by a group that another fault has halted, so they start first.
HEAD_START_S = {
    model_worker_hung: 2.5,
    model_worker_killed: 1,
    refused_writes: 0.3,
    compaction: 0.3,
}


def draw(count, random):
    each_once = random.sample(list(WEIGHTS), len(WEIGHTS))
    return (each_once + random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count))[:count]


def in_two_stages(faults, random):
    """An undisturbed run needs one ordered topic that has everything, so that is recreated only
    in a second stage. There, each recreation has two other faults for company.

    A move of the group stays in the first: a move back is undone if the topic goes at once.
    """
    first = [fault for fault in faults if fault is not kafka_faults.ordered_recreated]
    second = [kafka_faults.ordered_recreated] * (len(faults) - len(first))
    movable = [fault for fault in first if fault is not kafka_faults.group_moved]
    for fault in random.sample(movable, min(len(movable), 2 * len(second))):
        first.remove(fault)
        second.append(fault)
    random.shuffle(second)
    return first, second


@contextmanager
def _killed(rig, random, keep_s=0):
    """`keep_s` holds other faults off, or they could wipe a damaged disk before it is read."""
    with rig.fleet.borrow(random) as worker:
        worker.kill()
        yield worker
        worker.start()
        _wait_up_to(keep_s, lambda: worker.is_ready or worker.has_exited)


def _wait_up_to(seconds, condition):
    deadline = time.monotonic() + seconds
    wait_for(lambda: condition() or time.monotonic() > deadline)
