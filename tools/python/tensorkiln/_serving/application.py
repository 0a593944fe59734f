"""The routes of the server."""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._building import LOG
from .._engine import Engine
from .._native import Error, version
from . import protocol
from .batching import Batcher
from .independence import largest_batch
from .protocol import Refusal, Tensors

#: For a whole request to arrive, so that stalled clients cannot keep the queue's places.
UPLOAD_SECONDS = 60
#: Work on more bytes than this would hold up the other clients, so it gets a thread.
QUICK_BYTES = 1 << 16
#: What nginx logs for a client that left. Nobody receives it.
CLIENT_LEFT = 499

Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class Limits:
    batch: int
    queue: int
    request_bytes: int
    key: str | None


class Server:
    def __init__(self, engines: Mapping[str, Engine], limits: Limits) -> None:
        self._limits = limits
        self._queued = 0
        self._metrics = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._metrics)
        common: dict[str, Any] = {"namespace": "kiln", "registry": self._metrics}
        self._answers = prometheus.Counter("requests", "Answered requests", ["model", "status"], **common)
        self._seconds = prometheus.Histogram("request_seconds", "Time to a result", ["model"], **common)
        joined = prometheus.Summary("batch_requests", "Requests in one run of an engine", ["model"], **common)
        prometheus.Gauge("queued_requests", "Requests that are not answered yet", **common).set_function(
            lambda: self._queued
        )
        self._batchers: dict[str, Batcher] = {}
        for name, engine in engines.items():
            for binding in engine.inputs + engine.outputs:
                if binding.dtype not in protocol.DATATYPES:
                    raise Error(f"'{binding.name}' of the model '{name}' is {binding.dtype}, which cannot be served")
            rows = min(limits.batch, largest_batch(engine)) if limits.batch > 1 else 1
            LOG.info(
                "%s runs on %s, %s", name, engine.backend, f"up to {rows} rows at once" if rows > 1 else "unbatched"
            )
            self._batchers[name] = Batcher(engine, rows, joined.labels(name).observe)

    def application(self) -> Starlette:
        routes = [Route(f"/v2/health/{state}", self._tell_health) for state in ("live", "ready")]
        routes += [Route("/v2", self._with_key(self._describe)), Route("/metrics", self._with_key(self._measure))]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/1"):
            routes += [
                Route(model, self._with_key(self._describe_model)),
                Route(f"{model}/ready", self._with_key(self._tell_health)),
                Route(f"{model}/infer", self._with_key(self._infer), methods=["POST"]),
            ]
        return Starlette(routes=routes, exception_handlers=dict.fromkeys([Refusal, HTTPException], refuse))

    def _with_key(self, handler: Handler) -> Handler:
        async def checked(request: Request) -> Response:
            given = request.headers.get("authorization", "").encode("latin-1")
            if self._limits.key and not hmac.compare_digest(given, f"Bearer {self._limits.key}".encode()):
                raise Refusal("this server needs the header 'Authorization: Bearer KEY'", 401)
            return await handler(request)

        return checked

    def _model_of(self, request: Request) -> str:
        if (name := request.path_params["name"]) not in self._batchers:
            raise Refusal(f"there is no model '{name}', but {[*self._batchers]}", 404)
        return name

    async def _tell_health(self, request: Request) -> Response:
        """The server only listens once its models are ready."""
        named = {"name": self._model_of(request)} if request.path_params else {}
        return JSONResponse({**named, request.url.path.rpartition("/")[2]: True})

    async def _describe(self, request: Request) -> Response:
        return JSONResponse({"name": "kiln", "version": version, "extensions": ["binary_tensor_data"]})

    async def _describe_model(self, request: Request) -> Response:
        name = self._model_of(request)
        return JSONResponse(protocol.metadata_of(name, self._batchers[name].engine))

    async def _measure(self, request: Request) -> Response:
        return Response(prometheus.generate_latest(self._metrics), media_type=prometheus.CONTENT_TYPE_LATEST)

    async def _infer(self, request: Request) -> Response:
        name, start, status = self._model_of(request), time.monotonic(), 500
        # Before the body is read, so that the queue's length also bounds its memory.
        self._queued += 1
        try:
            if self._queued > self._limits.queue:
                raise Refusal("the queue is full; try again later", 503)
            response = await self._answer(name, request)
            self._seconds.labels(name).observe(time.monotonic() - start)
            status = 200
            return response
        except Refusal as refusal:
            status = refusal.status
            raise
        finally:
            self._queued -= 1
            self._answers.labels(name, status).inc()

    async def _answer(self, name: str, request: Request) -> Response:
        batcher, body = self._batchers[name], await self._read(request)
        json_length = request.headers.get(protocol.JSON_LENGTH_HEADER)
        asked = await in_time(len(body), protocol.decode, body, json_length, batcher.engine)
        outputs = await unless_client_leaves(request, batcher.run(asked.inputs))
        size = sum(each.nbytes for each in outputs.values())
        content, headers = await in_time(size, protocol.encode, name, asked, outputs)
        return Response(content, headers=headers)

    async def _read(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal("compressed requests are not supported", 415)
        body, stated = bytearray(), int(request.headers.get("content-length", 0))
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for piece in request.stream():
                    body += piece
                    if max(stated, len(body)) > self._limits.request_bytes:
                        raise Refusal(f"a request may have at most {self._limits.request_bytes} bytes", 413)
        except TimeoutError:
            raise Refusal(f"the request did not arrive within {UPLOAD_SECONDS} seconds", 408) from None
        except ClientDisconnect:
            raise Refusal("the client left", CLIENT_LEFT) from None
        return bytes(body)


async def in_time(size: int, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments) if size <= QUICK_BYTES else await asyncio.to_thread(function, *arguments)


async def unless_client_leaves(request: Request, work: Awaitable[Tensors]) -> Tensors:
    # After the body, the only message that can come is that of a disconnection.
    running, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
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


async def refuse(request: Request, error: Any) -> Response:
    status, message = (error.status, str(error)) if isinstance(error, Refusal) else (error.status_code, error.detail)
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status)
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)
