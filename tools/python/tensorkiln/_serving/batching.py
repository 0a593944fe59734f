"""Runs the requests for one engine, together where they fit."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._engine import Engine
from .._native import Error
from .protocol import Tensors


@dataclass(eq=False)
class Job:
    inputs: Tensors
    result: asyncio.Future[Tensors]

    def __post_init__(self) -> None:
        rows = {each.shape[:1] for each in self.inputs.values()}
        #: 0 for one that has no batch axis, and so runs alone.
        self.rows = sum(rows.pop()) if len(rows) == 1 else 0
        self.row_shapes = {name: each.shape[1:] for name, each in self.inputs.items()}


class Batcher:
    """No request waits for company: a batch is what came in during the run before it. Nothing is padded."""

    def __init__(self, engine: Engine, most_rows: int, count_run: Callable[[int], None]) -> None:
        self.engine = engine
        self._most_rows = most_rows
        self._count_run = count_run
        self._waiting: list[Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def run(self, inputs: Tensors) -> Tensors:
        """Cancelling it takes a request that still waits out of the queue."""
        job = Job(inputs, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await job.result
        finally:
            if job in self._waiting:
                self._waiting.remove(job)

    async def _work(self) -> None:
        while self._waiting:
            await self._settle(self._take_batch())

    def _take_batch(self) -> list[Job]:
        first = self._waiting[0]
        batch, rows = [first], first.rows
        for job in self._waiting[1:]:
            if first.rows and job.rows and job.row_shapes == first.row_shapes and rows + job.rows <= self._most_rows:
                batch.append(job)
                rows += job.rows
        self._waiting = [job for job in self._waiting if job not in batch]
        return batch

    async def _settle(self, batch: list[Job]) -> None:
        if not (batch := [job for job in batch if not job.result.done()]):
            return
        self._count_run(len(batch))
        try:
            results = await asyncio.to_thread(self._run_together, batch)
        except Exception as error:
            if len(batch) > 1:
                # One bad request must not fail the others.
                for job in batch:
                    await self._settle([job])
            elif not batch[0].result.done():
                batch[0].result.set_exception(error)
            return
        for job, outputs in zip(batch, results, strict=True):
            if not job.result.done():
                job.result.set_result(outputs)

    def _run_together(self, batch: list[Job]) -> list[Tensors]:
        if len(batch) == 1:
            return [self.engine.run(batch[0].inputs)]
        outputs = self.engine.run(
            {name: np.concatenate([job.inputs[name] for job in batch]) for name in batch[0].inputs}
        )
        ends = np.cumsum([job.rows for job in batch])
        if any(len(each) != ends[-1] for each in outputs.values()):
            raise Error("an output has not one row for each of the batch")
        return [
            {name: each[end - job.rows : end] for name, each in outputs.items()}
            for job, end in zip(batch, ends, strict=True)
        ]
