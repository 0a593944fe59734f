"""The routes of the server."""

import asyncio
import contextlib
import hmac
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._building import LOG
from .._engine import Engine
from .._generator import Generator
from .._native import Error, version
from . import openai_protocol, protocol
from .batching import Batcher
from .generating import Scheduler
from .protocol import Refusal
from .transport import EventStream, in_time, read_body, unless_client_leaves

Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class Limits:
    batch: int
    queue: int
    request_bytes: int
    key: str | None


@dataclass
class Ticket:
    """A request's place in the queue. OpenAI's requests name their model in the body, so it may come later."""

    model: str = ""


class Server:
    def __init__(self, models: Mapping[str, Engine | Generator], limits: Limits) -> None:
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
        self._schedulers: dict[str, Scheduler] = {}
        for name, model in models.items():
            if isinstance(model, Generator):
                LOG.info("%s generates on %s", name, model.engine.backend)
                self._schedulers[name] = Scheduler(model, joined.labels(name).observe)
            else:
                self._batchers[name] = Batcher(model, self._most_rows(name, model), joined.labels(name).observe)

    def _most_rows(self, name: str, engine: Engine) -> int:
        for binding in engine.inputs + engine.outputs:
            if binding.dtype not in protocol.DATATYPES:
                raise Error(f"'{binding.name}' of the model '{name}' is {binding.dtype}, which cannot be served")
        rows = engine._native.largest_shared_batch(self._limits.batch)
        LOG.info("%s runs on %s, %s", name, engine.backend, f"up to {rows} rows at once" if rows > 1 else "unbatched")
        return rows

    def application(self) -> Starlette:
        routes = [Route(f"/v2/health/{state}", self._tell_health) for state in ("live", "ready")]
        routes += [Route("/v2", self._with_key(self._describe)), Route("/metrics", self._with_key(self._measure))]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/1"):
            routes += [
                Route(model, self._with_key(self._describe_model)),
                Route(f"{model}/ready", self._with_key(self._tell_health)),
                Route(f"{model}/infer", self._with_key(self._infer), methods=["POST"]),
            ]
        routes += [
            Route("/v1/models", self._with_key(self._list_generators)),
            Route("/v1/models/{name:path}", self._with_key(self._describe_generator)),
            Route("/v1/completions", self._with_key(self._complete), methods=["POST"]),
            Route("/v1/chat/completions", self._with_key(self._complete), methods=["POST"]),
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
        served = self._schedulers if is_for_openai(request) else self._batchers
        if (name := request.path_params["name"]) not in served:
            raise Refusal(f"there is no model '{name}' on this route, but {[*served]}", 404)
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

    async def _list_generators(self, request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [*map(openai_protocol.description_of, self._schedulers)]})

    async def _describe_generator(self, request: Request) -> Response:
        return JSONResponse(openai_protocol.description_of(self._model_of(request)))

    @contextlib.contextmanager
    def _admitted(self, ticket: Ticket) -> Iterator[Ticket]:
        """Comes before the body is read, so that the queue's length also bounds its memory."""
        start, status = time.monotonic(), 500
        self._queued += 1
        try:
            if self._queued > self._limits.queue:
                raise Refusal("the queue is full; try again later", 503)
            yield ticket
            self._seconds.labels(ticket.model).observe(time.monotonic() - start)
            status = 200
        except Refusal as refusal:
            status = refusal.status
            raise
        finally:
            self._queued -= 1
            self._answers.labels(ticket.model, status).inc()

    async def _infer(self, request: Request) -> Response:
        with self._admitted(Ticket(name := self._model_of(request))):
            batcher, body = self._batchers[name], await read_body(request, self._limits.request_bytes)
            json_length = request.headers.get(protocol.JSON_LENGTH_HEADER)
            asked = await in_time(len(body), protocol.decode, body, json_length, batcher.engine)
            outputs = await unless_client_leaves(request.receive, batcher.run(asked.inputs))
            size = sum(each.nbytes for each in outputs.values())
            content, headers = await in_time(size, protocol.encode, name, asked, outputs)
            return Response(content, headers=headers)

    async def _complete(self, request: Request) -> Response:
        with contextlib.ExitStack() as held:
            ticket = held.enter_context(self._admitted(Ticket()))
            body = await read_body(request, self._limits.request_bytes)
            is_chat = request.url.path.endswith("/chat/completions")
            asked = await asyncio.to_thread(openai_protocol.decode, body, is_chat, self._schedulers)
            ticket.model = asked.model
            job = self._schedulers[asked.model].start(asked.orders)
            held.callback(job.close)
            await unless_client_leaves(request.receive, job.accepted)
            reply = openai_protocol.Reply(asked, job)
            if asked.is_streamed:
                return EventStream(reply.events(), held.pop_all())
            return JSONResponse(await unless_client_leaves(request.receive, reply.whole()))


def is_for_openai(request: Request) -> bool:
    return request.url.path.removeprefix(request.scope.get("root_path", "")).startswith("/v1/")


async def refuse(request: Request, error: Any) -> Response:
    status, message = (error.status, str(error)) if isinstance(error, Refusal) else (error.status_code, error.detail)
    message = message.encode(errors="replace").decode()
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status)
    body = openai_protocol.error_of(message, status) if is_for_openai(request) else {"error": message}
    return JSONResponse(body, status, headers)
