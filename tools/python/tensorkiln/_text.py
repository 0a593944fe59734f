"""Between text and token ids: a model's tokenizer, its chat template, and text that arrives a token at a time."""

import datetime
import functools
import importlib
import json
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ._native import Error

Conversation = Sequence[Mapping[str, Any]]


def package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {name}: pip install 'tensorkiln[generate]'") from error


def is_text(prompt: Any) -> bool:
    if isinstance(prompt, bytes | bytearray | Mapping) or not isinstance(prompt, Collection):
        raise TypeError(f"a prompt is a str, a list of messages or a list of token ids, not {type(prompt).__name__}")
    return isinstance(prompt, str) or isinstance(next(iter(prompt), None), Mapping)


def token_ids(tokens: Iterable[Any]) -> list[int]:
    ids = [operator.index(token) for token in tokens]
    if huge := [token for token in ids if abs(token) >= 2**31]:
        raise Error(f"the token id {huge[0]} is out of range")
    return ids


def settings_in(path: Path) -> dict[str, Any]:
    """Empty when there is no such file."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise Error(f"'{path}' is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise Error(f"'{path}' is no JSON object")
    return settings


def end_tokens(folder: Path) -> list[int]:
    for name in ("generation_config.json", "config.json"):
        if (tokens := settings_in(folder / name).get("eos_token_id")) is not None:
            return tokens if isinstance(tokens, list) else [tokens]
    return []


class Tokenizer:
    """It reads its files when it first needs them, so that token ids need neither those nor more packages."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def encode(self, prompt: str | Conversation) -> list[int]:
        # A template writes the special tokens itself.
        text = prompt if isinstance(prompt, str) else self._render(prompt)
        return self._library.encode(text, add_special_tokens=isinstance(prompt, str)).ids

    def decode(self, tokens: list[int]) -> str:
        return self._library.decode(tokens, skip_special_tokens=True)

    @functools.cached_property
    def chat_template(self) -> str | None:
        if (path := self._path("chat_template.jinja")).exists():
            return path.read_text(encoding="utf-8-sig")
        template = self._settings.get("chat_template")
        if isinstance(template, list):
            return next((each["template"] for each in template if each["name"] == "default"), None)
        return template

    def _path(self, name: str) -> Path:
        if self._folder is None:
            raise Error("a plan holds no tokenizer: give token ids, or the model's folder or name as `tokenizer`")
        return self._folder / name

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return settings_in(self._path("special_tokens_map.json")) | settings_in(self._path("tokenizer_config.json"))

    @functools.cached_property
    def _library(self) -> Any:
        path = self._path("tokenizer.json")
        tokenizers = package("tokenizers")
        try:
            tokenizer = tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        except Exception as error:  # The library raises no narrower class.
            raise Error(f"cannot read the tokenizer '{path}': {error}") from None
        # A file keeps these from its last use, and they would cut or pad a prompt.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def _render(self, messages: Conversation) -> str:
        if self.chat_template is None:
            raise Error(f"'{self._folder}' has no chat template: give text instead of messages")
        special_tokens = {
            key: token["content"] if isinstance(token, dict) else token
            for key, token in self._settings.items()
            if key.endswith("_token") and isinstance(token, str | dict)
        }
        sandbox = template_sandbox()
        try:
            return sandbox.from_string(self.chat_template).render(
                messages=messages, tools=None, documents=None, add_generation_prompt=True, **special_tokens
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise Error(f"the chat template of '{self._folder}' failed: {error}") from None


def template_sandbox() -> Any:
    """With what templates expect of transformers."""

    def raise_exception(message: str) -> NoReturn:
        raise ValueError(message)

    class Generation(package("jinja2.ext").Extension):  # type: ignore[misc]
        """The tag marks the assistant's words for training, and changes no text."""

        tags = frozenset(["generation"])

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    sandbox = package("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", Generation]
    )
    sandbox.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    sandbox.globals["raise_exception"] = raise_exception
    sandbox.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    return sandbox


class TextStream:
    """Gives the text of new tokens once it is final: whole characters that are not the start of a stop string."""

    def __init__(self, tokenizer: Tokenizer, prompt: list[int], stops: Sequence[str]) -> None:
        self.has_stopped = False
        self._tokenizer = tokenizer
        self._stops = stops
        # A token's text depends on those before it. Any shorter end of the prompt could start amid a character.
        self._context = prompt
        self._undecoded: list[int] = []
        self._held = ""

    def add(self, token: int, is_last: bool) -> str:
        self._undecoded.append(token)
        known = self._tokenizer.decode(self._context)
        joined = self._tokenizer.decode(self._context + self._undecoded)
        # Where bytes are tokens, an unfinished character spoils all those in the same run of bytes.
        decoded = joined[len(known) :] if joined.startswith(known) else self._tokenizer.decode(self._undecoded)
        if is_last or (decoded and not decoded.endswith("\N{REPLACEMENT CHARACTER}")):
            self._held += decoded
            self._context, self._undecoded = self._undecoded, []
        starts = [self._held.index(stop) for stop in self._stops if stop in self._held]
        self.has_stopped = bool(starts)
        end = min(starts) if starts else len(self._held) if is_last else self._start_of_possible_stop()
        final, self._held = self._held[:end], self._held[end:]
        return final

    def _start_of_possible_stop(self) -> int:
        starts = range(len(self._held))
        return next((at for at in starts if any(s.startswith(self._held[at:]) for s in self._stops)), len(self._held))
