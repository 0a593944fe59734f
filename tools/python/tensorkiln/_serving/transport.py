"""Reads requests and writes streams, for clients that may stall or leave."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from .._native import Error
from .protocol import Refusal

#: For a whole request to arrive, or a client to take an event, so that stalled clients cannot keep the queue's places.
PATIENCE_SECONDS = 60
#: Work on more bytes than this would hold up the other clients, so it gets a thread.
QUICK_BYTES = 1 << 16
#: What nginx logs for a client that left. Nobody receives it.
CLIENT_LEFT = 499

Result = TypeVar("Result")


async def read_body(request: Request, most_bytes: int) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise Refusal("compressed requests are not supported", 415)
    body, stated = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for piece in request.stream():
                body += piece
                if max(stated, len(body)) > most_bytes:
                    raise Refusal(f"a request may have at most {most_bytes} bytes", 413)
    except TimeoutError:
        raise Refusal(f"the request did not arrive within {PATIENCE_SECONDS} seconds", 408) from None
    except ClientDisconnect:
        raise Refusal("the client left", CLIENT_LEFT) from None
    return bytes(body)


async def in_time(size: int, function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments) if size <= QUICK_BYTES else await asyncio.to_thread(function, *arguments)


async def unless_client_leaves(receive: Receive, work: Awaitable[Result]) -> Result:
    # After the body, the only message that can come is that of a disconnection.
    running, leaving = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([running, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not running.done():
            raise Refusal("the client left", CLIENT_LEFT)
        return running.result()
    except Error as error:
        raise Refusal(str(error)) from None
    finally:
        running.cancel()
        leaving.cancel()


class EventStream(StreamingResponse):
    """Server-sent events. It keeps what `held` holds until they end, or the client leaves."""

    def __init__(self, events: AsyncIterator[str], held: contextlib.ExitStack) -> None:
        lines = (f"data: {event}\n\n" async for event in events)
        super().__init__(lines, headers={"cache-control": "no-cache"}, media_type="text/event-stream")
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            try:
                await asyncio.wait_for(send(message), PATIENCE_SECONDS)
            except OSError:
                raise Refusal("the client left", CLIENT_LEFT) from None

        with contextlib.suppress(Refusal), self._held:
            await unless_client_leaves(receive, self.stream_response(send_in_time))
