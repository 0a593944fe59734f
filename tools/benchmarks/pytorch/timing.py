"""Times PyTorch between CUDA events, or in a trial on the CPU by the clock."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Work = Callable[[], Any]


class Stopwatch:
    def __init__(self, is_trial: bool) -> None:
        self.is_trial = is_trial
        self.device = "cpu" if is_trial else "cuda"
        self.device_name = "cpu" if is_trial else torch.cuda.get_device_name()

    def compile(self, function: Any, **options: Any) -> Any:
        """A trial traces the function, but leaves out the slow compiler."""
        return torch.compile(function, dynamic=False, **({"backend": "eager"} if self.is_trial else options))

    def wait(self) -> None:
        if not self.is_trial:
            torch.cuda.synchronize()

    def median_ms(self, work: Work, repeats: int = 100) -> float:
        if self.is_trial:
            start = time.perf_counter()
            work()
            return 1000 * (time.perf_counter() - start)
        for _ in range(10):
            work()
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
        for before, after in events:
            before.record()
            work()
            after.record()
        self.wait()
        return float(statistics.median(before.elapsed_time(after) for before, after in events))

    def graph_ms(self, work: Work, repeats: int = 100) -> float:
        """Under a CUDA graph, which takes the host's time out."""
        if self.is_trial:
            return self.median_ms(work)
        self.wait()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                work()
        self.wait()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return self.median_ms(graph.replay, repeats)
