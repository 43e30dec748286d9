"""The workers, under a supervisor that restarts those that exit."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Condition, Thread

from tests.faults.worker import Worker


class Fleet:
    """The running workers. A fault borrows one, and has it to itself until it hands it back."""

    def __init__(self, size, env, folder, report):
        self.usual_size = size
        self.workers = []
        self._new = (Worker(f"worker-{n}", env, folder, report) for n in count(1))
        self._borrowed = set()
        self._closed = False
        self._is_halted = False
        self._changed = Condition()
        for _ in range(size):
            self.add()
        Thread(target=self._supervise, daemon=True).start()

    @property
    def is_ready(self):
        return all(worker.is_ready for worker in self.workers)

    def add(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._is_halted)
            self.workers.append(next(self._new))

    def remove(self, worker):
        """Call it on a borrowed worker that has stopped."""
        with self._changed:
            self.workers.remove(worker)

    @contextmanager
    def borrow(self, random, among=None):
        """Workers that are ready go first: they have the most to lose."""
        with self._changed:
            free = self._changed.wait_for(lambda: self._free(among))
            worker = random.choice([worker for worker in free if worker.is_ready] or free)
            worker.restart_if_exited()
            self._borrowed.add(worker)
        try:
            yield worker
        finally:
            with self._changed:
                self._borrowed.remove(worker)
                self._changed.notify_all()

    @contextmanager
    def halted(self):
        """All workers are stopped for a while, once no other fault has any."""
        with self._changed:
            self._changed.wait_for(lambda: not self._borrowed and not self._is_halted)
            self._borrowed = set(self.workers)
            self._is_halted = True
        try:
            for worker in self.workers:
                worker.restart_if_exited()
            with ThreadPoolExecutor(len(self.workers)) as pool:
                list(pool.map(Worker.terminate, self.workers))
            yield
            for worker in self.workers:
                worker.start()
        finally:
            with self._changed:
                self._borrowed = set()
                self._is_halted = False
                self._changed.notify_all()

    def terminate(self):
        self._end_supervision()
        for worker in self.workers:
            worker.terminate()

    def close(self):
        self._end_supervision()
        for worker in self.workers:
            worker.close()

    def _free(self, among=None):
        return [worker for worker in among or self.workers if worker not in self._borrowed]

    def _end_supervision(self):
        with self._changed:
            self._closed = True

    def _supervise(self):
        with self._changed:
            while not self._closed:
                for worker in self._free():
                    worker.restart_if_exited()
                self._changed.wait(0.2)
