"""Times calls in turns, which spreads a noisy spell over all of them."""

import statistics
import time
from collections.abc import Callable, Mapping


def median_times(calls: Mapping[str, Callable[[], object]], turns: int, runs: int) -> dict[str, float]:
    """In wall milliseconds, so that the time spent in Python counts."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(turns):
        for name, call in calls.items():
            for _ in range(runs):
                start = time.perf_counter()
                call()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in times.items()}
