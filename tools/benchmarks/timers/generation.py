"""Times tensorkiln.Generator on one plan, and prints a JSON line for each batch."""

import argparse
import json
import statistics
import time
from typing import Any

import numpy as np
import tensorkiln

TIMED_TOKENS = 64
REQUEST_TOKENS = 128
CHECKED_TOKENS = 32
PAGE_TOKENS = 16


class Session:
    """A loaded plan, and prompts that it has never seen."""

    def __init__(self, engine: tensorkiln.Engine, vocabulary: int, cache_tokens: int) -> None:
        self.generator = tensorkiln.Generator(engine, cache_tokens=cache_tokens)
        self.vocabulary = vocabulary
        self.random = np.random.default_rng(1)

    def prompts(self, count: int, length: int) -> Any:
        return self.random.integers(self.vocabulary, size=(count, length)).tolist()

    def seconds(self, prompts: Any, tokens: int) -> float:
        start = time.perf_counter()
        self.generator.generate(prompts, max_tokens=tokens)
        return time.perf_counter() - start

    def token_ms(self, batch: int, context: int) -> float:
        """The prompts stay in the cache, and what it takes to start on them again is subtracted."""
        prompts = self.prompts(batch, context - TIMED_TOKENS // 2)
        self.seconds(prompts, TIMED_TOKENS + 1)
        whole, start = ([self.seconds(prompts, tokens) for _ in range(3)] for tokens in (TIMED_TOKENS + 1, 1))
        return (statistics.median(whole) - statistics.median(start)) / TIMED_TOKENS * 1000

    def first_token_ms(self, length: int) -> float:
        return statistics.median(self.seconds(self.prompts(1, length), 1) for _ in range(7)) * 1000

    def tokens_per_second(self, requests: int) -> float:
        return requests * REQUEST_TOKENS / self.seconds(self.prompts(requests, REQUEST_TOKENS), REQUEST_TOKENS)

    def agreement(self, batch: int) -> float:
        """The share of decoded tokens that also come out when all before them are fed as prompts, in other kernels."""
        prompts = self.prompts(batch, 100)
        decoded = self.generator.generate(prompts, max_tokens=CHECKED_TOKENS)[0]
        again = self.generator.generate([prompts[0] + decoded[:count] for count in range(CHECKED_TOKENS)], max_tokens=1)
        return statistics.mean([token] == other for token, other in zip(decoded, again, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan")
    parser.add_argument("batches", nargs="+", type=int)
    parser.add_argument("--set", action="append", default=[])
    for size in ("vocabulary", "context", "long-prompt", "requests"):
        parser.add_argument(f"--{size}", type=int, required=True)
    args = parser.parse_args()
    if args.context <= TIMED_TOKENS // 2:
        parser.error(f"--context must be above {TIMED_TOKENS // 2}")

    start = time.perf_counter()
    engine = tensorkiln.load(args.plan, settings=dict(setting.split("=", 1) for setting in args.set))
    common = {"load_seconds": time.perf_counter() - start}
    decoding = max(args.batches) * (args.context + 2 * TIMED_TOKENS)
    cache_tokens = max(args.requests * (2 * REQUEST_TOKENS + PAGE_TOKENS), decoding, args.long_prompt + 1)
    session = Session(engine, args.vocabulary, cache_tokens)
    rows = [{"token_ms": session.token_ms(n, args.context), "agreement": session.agreement(n)} for n in args.batches]
    common["first_token_ms"] = session.first_token_ms(args.long_prompt)
    common["tokens_per_second"] = session.tokens_per_second(args.requests)
    for row in rows:
        print(json.dumps(row | common))


if __name__ == "__main__":
    main()
