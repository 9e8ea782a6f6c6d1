"""The one executor, which feeds tasks to cores or to GPUs."""

import itertools
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import TypeVar

import jax

from geopool.devices import cores, running_on

T = TypeVar("T")

WAKE_SECONDS = 0.25
"""A signal that lands on another thread is handled only when the main one next wakes."""


def workers_for(devices: Sequence[jax.Device]) -> list[jax.Device]:
    """The device of each worker: one worker per GPU, or per core."""
    count = max(cores(), len(devices)) if devices[0].platform == "cpu" else len(devices)
    return list(itertools.islice(itertools.cycle(devices), count))


def execute(tasks: Iterable[Callable[[], T]], workers: Sequence[jax.Device]) -> Iterator[T]:
    """Run tasks in order of arrival, and yield their results as they finish.

    Workers are threads, since compiled code does not hold Python's lock. They share each
    compilation, and they cannot outlive the process.
    """
    idle: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
    for device in workers:
        idle.put(device)

    def work(task: Callable[[], T]) -> T:
        device = idle.get()
        try:
            with running_on(device):
                return task()
        finally:
            idle.put(device)

    pool = ThreadPoolExecutor(len(workers), "geopool")
    futures = (pool.submit(work, task) for task in tasks)
    try:
        running = set(itertools.islice(futures, 2 * len(workers)))
        while running:
            finished, running = wait(running, WAKE_SECONDS, FIRST_COMPLETED)
            running |= set(itertools.islice(futures, len(finished)))
            for future in finished:
                if future.exception():
                    pool.shutdown(cancel_futures=True)
                yield future.result()
    finally:
        # An interruption does not wait for the tasks that are under way.
        pool.shutdown(wait=False, cancel_futures=True)
