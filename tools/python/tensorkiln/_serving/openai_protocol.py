"""The messages of OpenAI's routes for completions and chat."""

import json
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._native import Error
from .._text import TextStream
from .generating import Job, Order, Piece, Scheduler
from .protocol import Refusal, field, read_json

MOST_CHOICES = 128
MOST_STOPS = 16
#: More than any real text has. A longer prompt is refused unread, as the tokenizer would take seconds for it.
CHARACTERS_PER_TOKEN = 32
READ_KEYS = {"model", "n", "seed", "stop", "stream", "stream_options", "temperature", "top_k", "top_p"}
#: They say nothing about the answer.
IDLE_KEYS = {"metadata", "parallel_tool_calls", "prompt_cache_key", "safety_identifier", "service_tier", "user"}
#: Not supported, but clients send them with the values that ask for nothing.
NEUTRAL_VALUES: dict[str, list[object]] = {
    "best_of": [1],
    "echo": [False],
    "frequency_penalty": [0, 0.0],
    "logit_bias": [{}],
    "logprobs": [False],
    "min_p": [0, 0.0],
    "modalities": [["text"]],
    "presence_penalty": [0, 0.0],
    "repetition_penalty": [1, 1.0],
    "response_format": [{"type": "text"}],
    "store": [False],
    "suffix": [""],
    "tool_choice": ["auto", "none"],
    "tools": [[]],
    "top_logprobs": [0],
}


@dataclass
class Request:
    model: str
    is_chat: bool
    orders: list[Order]
    prompt_tokens: int
    is_streamed: bool
    streams_usage: bool


def decode(body: bytes, is_chat: bool, schedulers: Mapping[str, Scheduler]) -> Request:
    message = read_json(body)
    if (model := field(message, "model", str)) not in schedulers:
        raise Refusal(f"there is no language model '{model}', but {[*schedulers]}", 404)
    scheduler = schedulers[model]
    check_keys(message, {"messages", "max_tokens", "max_completion_tokens"} if is_chat else {"prompt", "max_tokens"})
    prompts = [conversation_in(message)] if is_chat else prompts_in(message)
    choices = integer(message, "n", 1)
    if not 1 <= choices * len(prompts) <= MOST_CHOICES:
        raise Refusal(f"a request may ask for 1 to {MOST_CHOICES} choices, not {choices * len(prompts)}")
    most = integer(message, "max_completion_tokens", integer(message, "max_tokens", None if is_chat else 16))
    sampling = {key: number(message, key, 1) for key in ("temperature", "top_p")}
    sampling["top_k"] = integer(message, "top_k", 0)
    # Clients ask for the likeliest token so.
    if sampling["top_p"] == 0:
        sampling |= {"top_p": 1, "top_k": 1}
    seed, stops = field(message, "seed", int, None), stops_in(message)
    encoded = [tokens_of(prompt, scheduler) for prompt in prompts]
    orders = [
        Order(
            tokens,
            # A reply starts afresh, while plain text goes on from its prompt.
            TextStream(scheduler.tokenizer, [] if is_chat else tokens, stops),
            None if seed is None else seed + choice,
            {**sampling, "max_tokens": max(scheduler.context - len(tokens), 1) if most is None else most},
        )
        for tokens in encoded
        for choice in range(choices)
    ]
    streams_usage = field(field(message, "stream_options", dict, {}), "include_usage", bool, False)
    return Request(model, is_chat, orders, sum(map(len, encoded)), field(message, "stream", bool, False), streams_usage)


def check_keys(message: dict[str, Any], own_keys: set[str]) -> None:
    for key in sorted(message.keys() - READ_KEYS - IDLE_KEYS - own_keys):
        value = message[key]
        if not any(type(value) is type(each) and value == each for each in [None, *NEUTRAL_VALUES.get(key, [])]):
            raise Refusal(f"the parameter '{key}' is not supported")


def integer(message: dict[str, Any], key: str, otherwise: int | None) -> Any:
    if (value := field(message, key, int, otherwise)) is not None and abs(value) >= 2**31:
        raise Refusal(f"'{key}' is out of range")
    return value


def number(message: dict[str, Any], key: str, otherwise: int) -> float:
    if type(message.get(key)) not in (int, float, type(None)):
        raise Refusal(f"'{key}' must be a number")
    return message[key] if type(message.get(key)) is float else integer(message, key, otherwise)


def stops_in(message: dict[str, Any]) -> list[str]:
    stops = [message["stop"]] if type(message.get("stop")) is str else field(message, "stop", list, [])
    if len(stops) > MOST_STOPS or not all(type(each) is str and each for each in stops):
        raise Refusal(f"'stop' must be up to {MOST_STOPS} strings that are not empty")
    return stops


def is_ids(prompt: Any) -> bool:
    return type(prompt) is list and all(type(each) is int for each in prompt)


def prompts_in(message: dict[str, Any]) -> list[Any]:
    given = message.get("prompt")
    prompts = given if type(given) is list and not is_ids(given) else [given]
    if not all(type(each) is str or is_ids(each) for each in prompts):
        raise Refusal("'prompt' must be given, as text, token ids, or a list of either")
    return prompts


def conversation_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    def plain(turn: Any) -> dict[str, Any]:
        role = field(turn, "role", str)
        if turn.get("tool_calls") or role not in ("system", "developer", "user", "assistant"):
            raise Refusal("a message's role must be system, developer, user or assistant; tools are not supported")
        parts = turn["content"] if type(turn.get("content")) is list else None
        if parts and any(field(part, "type", str) != "text" for part in parts):
            raise Refusal("a message may only hold text")
        texts = [field(turn, "content", str)] if parts is None else [field(part, "text", str) for part in parts]
        return {"role": "system" if role == "developer" else role, "content": "\n".join(texts)}

    if not (turns := field(message, "messages", list)):
        raise Refusal("'messages' is empty")
    return [plain(turn) for turn in turns]


def tokens_of(prompt: Any, scheduler: Scheduler) -> list[int]:
    if is_ids(prompt):
        if len(prompt) > scheduler.context:
            raise Refusal(f"a prompt of {len(prompt)} tokens cannot fit the context of {scheduler.context}")
        return prompt
    text = prompt if type(prompt) is str else " ".join(turn["content"] for turn in prompt)
    if len(text) > CHARACTERS_PER_TOKEN * scheduler.context:
        raise Refusal(f"a prompt of {len(text)} characters cannot fit the context of {scheduler.context} tokens")
    try:
        text.encode()
        return scheduler.tokenizer.encode(prompt)
    except (Error, UnicodeError) as error:
        raise Refusal(str(error)) from None


def error_of(message: str, status: int) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def description_of(model: str) -> dict[str, Any]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "kiln"}


class Reply:
    def __init__(self, request: Request, job: Job) -> None:
        self._request = request
        self._job = job
        self._new_tokens = 0
        kind = "chat.completion.chunk" if request.is_streamed else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if request.is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": kind if request.is_chat else "text_completion",
            "created": int(time.time()),
            "model": request.model,
        }

    async def whole(self) -> dict[str, Any]:
        choices = [Piece(index, "", None) for index in range(len(self._request.orders))]
        async for piece in self._pieces():
            choices[piece.index].text += piece.text
            choices[piece.index].ending = piece.ending
        return {**self._head, "choices": [self._choice(each, "message", True) for each in choices], **self._usage()}

    async def events(self) -> AsyncIterator[str]:
        begun: set[int] = set()
        try:
            async for piece in self._pieces():
                if piece.text or piece.ending:
                    yield json.dumps(
                        {**self._head, "choices": [self._choice(piece, "delta", piece.index not in begun)]}
                    )
                    begun.add(piece.index)
        except Refusal as refusal:
            # The status has been sent.
            yield json.dumps(error_of(str(refusal), refusal.status))
            raise
        if self._request.streams_usage:
            yield json.dumps({**self._head, "choices": [], **self._usage()})
        yield "[DONE]"

    async def _pieces(self) -> AsyncIterator[Piece]:
        try:
            async for piece in self._job.pieces():
                self._new_tokens += 1
                yield piece
        except Exception as error:
            raise Refusal(f"a step of the model failed: {error}", 500) from None

    def _choice(self, piece: Piece, chat_key: str, names_role: bool) -> dict[str, Any]:
        turn = {"role": "assistant", "content": piece.text} if names_role else {"content": piece.text}
        content: dict[str, Any] = {chat_key: turn} if self._request.is_chat else {"text": piece.text}
        return {"index": piece.index, **content, "logprobs": None, "finish_reason": piece.ending}

    def _usage(self) -> dict[str, Any]:
        given, new = self._request.prompt_tokens, self._new_tokens
        return {"usage": {"prompt_tokens": given, "completion_tokens": new, "total_tokens": given + new}}
