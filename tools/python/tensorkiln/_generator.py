"""Text generation: Python's side of kiln/sdk/generator.h."""

import collections
import operator
import os
import re
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from . import _native
from ._building import build, load
from ._engine import Engine
from ._text import Conversation, TextStream, Tokenizer, end_tokens, is_text, package, token_ids

Prompt = str | Sequence[int] | Conversation

TOKENIZER_FILES = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
MODEL_FILES = [*TOKENIZER_FILES, "model*.safetensors", "model.safetensors.index.json"]


class Sampling(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    stop: str | Sequence[str] | None
    stop_tokens: Sequence[int] | None


def is_hub_name(model: str) -> bool:
    return not os.path.exists(model) and re.fullmatch(r"\w[\w-]*/[\w.-]+(?<!\.plan)", model) is not None


def locate(model: str | os.PathLike[str], files: list[str]) -> Path:
    """What is not on disk but is spelled like "owner/name" comes from the Hugging Face Hub."""
    if isinstance(model, str) and is_hub_name(model):
        return Path(package("huggingface_hub").snapshot_download(model, allow_patterns=files))
    if not os.path.exists(model):
        raise _native.Error(f"there is no folder or plan '{model}'")
    return Path(model)


class Answer:
    """What one sequence has generated and its caller has not yet taken."""

    def __init__(self, text: TextStream | None) -> None:
        self.text = text
        self.pieces: collections.deque[Any] = collections.deque()
        self.has_ended = False
        self.fault: Exception | None = None

    def add(self, token: int, is_last: bool) -> None:
        if token < 0:
            self.fault = _native.Error("the model's logits are NaN: its weights are damaged, or it overflows fp16")
        elif self.text is None:
            self.pieces.append(token)
        elif piece := self.text.add(token, is_last):
            self.pieces.append(piece)
        self.has_ended = is_last or (self.text is not None and self.text.has_stopped)


class Generator:
    """Generates with a language model: a Hugging Face folder, a name on the Hub, or the plan of one.

    The other keywords are those of `build`, or for a plan those of `load`. A plan holds no tokenizer, so for text give
    the model's folder or name as `tokenizer`. Threads may share a generator, and their sequences then share its steps.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Engine,
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        cache_tokens: int | None = None,
        step_tokens: int | None = None,
        **keywords: Any,
    ) -> None:
        folder = None if tokenizer is None else locate(tokenizer, TOKENIZER_FILES)
        if isinstance(model, Engine):
            if keywords:
                raise TypeError(f"{', '.join(keywords)} cannot change an engine that has been built")
            self.engine = model
        elif (path := locate(model, MODEL_FILES)).is_dir():
            self.engine, folder = build(path, **keywords), folder or path
        else:
            self.engine = load(path, **keywords)
        self.tokenizer = Tokenizer(folder)
        #: The tokens that the steps so far have given, for all callers.
        self.generated_tokens = 0
        self._end_tokens = end_tokens(folder) if folder else []
        self._native = _native.Generator(self.engine._native, cache_tokens, step_tokens)
        self._lock = threading.Lock()
        self._answers: dict[int, Answer] = {}
        # The garbage collector may close a stream while this thread holds the lock, so cancelling takes none.
        self._cancelled: collections.deque[int] = collections.deque()

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        *,
        seed: int | Sequence[int] | None = None,
        **sampling: Unpack[Sampling],
    ) -> Any:
        """Answers one prompt, or each of a list. Token ids give the new ids; text or a list of messages gives text.

        It takes `max_tokens` (256), `temperature` (0, for the likeliest token), `top_k` (0, for all), `top_p` (1),
        `stop` strings, which end the text before them, and `stop_tokens` (the model's own), which end the ids with
        them. `seed` is one for all prompts or one for each; without it, each is random.
        """
        batch: Any = prompts
        is_single = is_text(batch) or (len(batch) > 0 and not isinstance(batch[0], Iterable))
        batch = [batch] if is_single else batch
        seeds: Any = seed if isinstance(seed, Iterable) else [seed] * len(batch)
        if len(seeds) != len(batch):
            raise ValueError(f"there are {len(seeds)} seeds for {len(batch)} prompts")
        submitted: list[tuple[int, Answer]] = []
        try:
            for prompt, own_seed in zip(batch, seeds, strict=True):
                submitted.append(self._submit(prompt, own_seed, **sampling))
            results = [("".join if answer.text else list)(self._pieces(answer)) for _, answer in submitted]
        finally:
            self._cancelled.extend(number for number, answer in submitted if not answer.has_ended)
        return results[0] if is_single else results

    def stream(self, prompt: Prompt, *, seed: int | None = None, **sampling: Unpack[Sampling]) -> Iterator[Any]:
        """As `generate` for one prompt, but yields ids or pieces of text as they come. Closing it cancels the rest."""
        number, answer = self._submit(prompt, seed, **sampling)
        try:
            yield from self._pieces(answer)
        finally:
            self._cancelled.append(number)

    def _submit(
        self,
        prompt: Any,
        seed: int | None,
        *,
        max_tokens: int = 256,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        stop: str | Sequence[str] | None = None,
        stop_tokens: Sequence[int] | None = None,
    ) -> tuple[int, Answer]:
        stops = [stop] if isinstance(stop, str) else list(stop or ())
        if "" in stops or (stops and not is_text(prompt)):
            raise ValueError("a stop string cannot be empty, and needs a prompt of text; for ids, give stop_tokens")
        ids = self.tokenizer.encode(prompt) if is_text(prompt) else token_ids(prompt)
        # A reply starts afresh, while plain text goes on from its prompt.
        answer = Answer(
            TextStream(self.tokenizer, ids if isinstance(prompt, str) else [], stops) if is_text(prompt) else None
        )
        seed = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
        ends = token_ids(self._end_tokens if stop_tokens is None else stop_tokens)
        with self._lock:
            number = self._native.submit(ids, max_tokens, temperature, top_k, top_p, seed, ends)
            self._answers[number] = answer
        return number, answer

    def _pieces(self, answer: Answer) -> Iterator[Any]:
        while not answer.has_ended or answer.pieces:
            if answer.pieces:
                yield answer.pieces.popleft()
                continue
            with self._lock:
                if not answer.has_ended and not answer.pieces:
                    self._step()
        if answer.fault:
            raise answer.fault

    def _step(self) -> None:
        while self._cancelled:
            self._drop(self._cancelled.popleft())
        for number, token, is_last in self._native.step():
            self.generated_tokens += 1
            self._answers[number].add(token, is_last)
            if self._answers[number].has_ended:
                self._drop(number)

    def _drop(self, number: int) -> None:
        self._native.cancel(number)
        self._answers.pop(number, None)
