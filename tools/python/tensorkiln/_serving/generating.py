"""Runs the sequences of all requests for one generator, which share its steps."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._generator import Generator
from .._text import TextStream


@dataclass
class Order:
    """One sequence to generate."""

    prompt: list[int]
    text: TextStream
    seed: int | None
    #: Keywords of Generator.generate.
    sampling: dict[str, Any]


@dataclass
class Piece:
    """What one more token has made final of the text of an order."""

    index: int
    text: str
    #: After the last token, "stop" or "length".
    ending: str | None


@dataclass(eq=False)
class Job:
    """The orders of one request."""

    orders: Sequence[Order]
    accepted: asyncio.Future[None] = field(default_factory=asyncio.Future)
    arrivals: asyncio.Queue[Piece | Exception] = field(default_factory=asyncio.Queue)
    is_closed: bool = False

    async def pieces(self) -> AsyncIterator[Piece]:
        unfinished = len(self.orders)
        while unfinished:
            if isinstance(piece := await self.arrivals.get(), Exception):
                raise piece
            unfinished -= piece.ending is not None
            yield piece

    def close(self) -> None:
        """Its sequences give up their pages before the next step."""
        self.is_closed = True


class Scheduler:
    """Only its worker calls the generator. That starts and drops sequences between two steps, and so never waits."""

    def __init__(self, generator: Generator, count_step: Callable[[int], None]) -> None:
        self.tokenizer = generator.tokenizer
        self.tokenizer.encode("")  # A tokenizer that cannot be read must fail the start, and not each request.
        #: The most tokens of a prompt and its answer together.
        self.context = generator._native.longest_sequence()
        self._generator = generator
        self._count_step = count_step
        self._waiting: list[Job] = []
        #: By the generator's number: the job, the order's index in it, and the generator's answer.
        self._running: dict[int, tuple[Job, int, Any]] = {}
        self._worker: asyncio.Task[None] | None = None

    def start(self, orders: Sequence[Order]) -> Job:
        self._waiting.append(job := Job(orders))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return job

    async def _work(self) -> None:
        while self._waiting or self._running:
            while self._waiting:
                self._admit(self._waiting.pop(0))
            for number in [number for number, (job, _, _) in self._running.items() if job.is_closed]:
                self._drop(number)
            try:
                if self._running:
                    await asyncio.to_thread(self._generator._step)
                    self._hand_out()
            except Exception as error:
                for job, _, _ in self._running.values():
                    job.arrivals.put_nowait(error)
                    job.close()

    def _admit(self, job: Job) -> None:
        if job.accepted.cancelled():
            return
        try:
            for index, order in enumerate(job.orders):
                number, answer = self._generator._submit(order.prompt, order.seed, **order.sampling)
                self._running[number] = job, index, answer
            job.accepted.set_result(None)
        except Exception as error:
            job.close()
            job.accepted.set_exception(error)

    def _hand_out(self) -> None:
        for job, _, answer in self._running.values():
            if answer.fault:
                job.arrivals.put_nowait(answer.fault)
                job.close()
        arrived = [(number, *entry) for number, entry in self._running.items() if entry[2].pieces]
        self._count_step(len(arrived))
        for number, job, index, answer in arrived:
            token, stream = answer.pieces.popleft(), job.orders[index].text
            is_end = token in self._generator._end_tokens
            text = stream.add(token, answer.has_ended)
            ending = "stop" if is_end or stream.has_stopped else "length" if answer.has_ended else None
            job.arrivals.put_nowait(Piece(index, text, ending))
            if ending:
                self._drop(number)

    def _drop(self, number: int) -> None:
        self._generator._drop(number)
        del self._running[number]
