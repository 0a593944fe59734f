"""Sends a server many requests at once, and checks each answer against Engine.run. Prints one JSON line."""

import argparse
import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorkiln
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

from benchmarks import servers
from benchmarks.arrays import Arrays, relative_error
from benchmarks.programs import Row

JSON_LENGTH = "Inference-Header-Content-Length"
DIFFERENT_REQUESTS = 400
#: In a mixed load, this share of the requests is cut short, as many have bad indices, and as many are left.
FAULTY_SHARE = 0.025
#: The server's memory is read after each.
ROUNDS = 5
VERDICTS = ("right", "wrong", "refused", "left", "turned_away")


@dataclass(frozen=True)
class Request:
    body: bytes
    json_length: int
    #: None for one that must be refused.
    expected: Arrays | None


def request_for(engine: tensorkiln.Engine, inputs: Arrays) -> Request:
    tensors = [
        InferInput(name, each.shape, np_to_triton_dtype(each.dtype)).set_data_from_numpy(each)
        for name, each in inputs.items()
    ]
    body, json_length = InferenceServerClient.generate_request_body(tensors)
    try:
        return Request(body, json_length, engine.run(inputs))
    except tensorkiln.Error:
        return Request(body, json_length, None)


def mixed_request(engine: tensorkiln.Engine, sample: Arrays, random: np.random.Generator) -> Request:
    """Keeps a random choice of the sample's positions on each axis that varies."""
    inputs, kept = dict(sample), {}
    for binding in engine.inputs:
        for axis, length in enumerate(sample[binding.name].shape):
            if binding.shape[axis] == -1:
                if (axis, length) not in kept:
                    kept[axis, length] = random.permutation(length)[: random.integers(length) + 1]
                inputs[binding.name] = inputs[binding.name].take(kept[axis, length], axis)
    lot = random.random()
    if lot < FAULTY_SHARE:
        inputs = {name: each + 10**9 if each.dtype == np.int64 else each for name, each in inputs.items()}
    request = request_for(engine, inputs)
    return Request(request.body[:-1], request.json_length, None) if lot > 1 - FAULTY_SHARE else request


@dataclass(frozen=True)
class Load:
    port: int
    requests: list[Request]
    #: For each client in each round.
    count: int
    leaving_share: float
    #: Another batch may take other kernels, which round differently.
    tolerance: float

    def verdict_on(self, answer: http.client.HTTPResponse, body: bytes, expected: Arrays | None) -> str:
        if answer.status in (429, 503):
            return "turned_away"
        if expected is None or answer.status != 200:
            return "refused" if expected is None and answer.status == 400 else "wrong"
        result = InferenceServerClient.parse_response_body(body, header_length=int(answer.headers[JSON_LENGTH]))
        errors = (relative_error(result.as_numpy(name), wanted) for name, wanted in expected.items())
        return "right" if max(errors) <= self.tolerance else "wrong"

    def run_client(self, seed: int) -> list[tuple[str, float]]:
        """The verdict on each request, and its milliseconds."""
        random, outcomes = np.random.default_rng(seed), []
        with contextlib.closing(http.client.HTTPConnection(servers.HOST, self.port, timeout=120)) as connection:
            for index in random.integers(len(self.requests), size=self.count):
                request, start = self.requests[index], time.perf_counter()
                headers = {JSON_LENGTH: str(request.json_length)}
                connection.request("POST", f"/v2/models/{servers.MODEL}/infer", request.body, headers)
                if random.random() < self.leaving_share:
                    connection.close()
                    outcomes.append(("left", 0.0))
                    continue
                answer = connection.getresponse()
                body, ms = answer.read(), 1000 * (time.perf_counter() - start)
                outcomes.append((self.verdict_on(answer, body, request.expected), ms))
        return outcomes


def run_rounds(load: Load, clients: int, server: servers.Server) -> Row:
    times: dict[str, list[float]] = {verdict: [] for verdict in VERDICTS}
    memory, start = [], time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        for first_seed in range(0, ROUNDS * clients, clients):
            for outcomes in pool.map(load.run_client, range(first_seed, first_seed + clients)):
                for verdict, ms in outcomes:
                    times[verdict].append(ms)
            memory.append(server.resident_mib())
    row: Row = {"per_second": len(times["right"]) / (time.perf_counter() - start)}
    if times["right"]:
        row["median_ms"], row["p99_ms"] = np.percentile(times["right"], [50, 99])
    if times["turned_away"]:
        row["turned_away_p99_ms"] = np.percentile(times["turned_away"], 99)
    counts = {verdict: len(each) for verdict, each in times.items()}
    return row | counts | {"first_mib": memory[0], "last_mib": memory[-1], "resident_mib": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("inputs")
    parser.add_argument("--mixed", action="store_true")
    parser.add_argument("--triton", nargs=2, metavar=("PROGRAM", "BACKENDS"))
    parser.add_argument("--tolerance", type=float, required=True)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--max-queue", type=int)
    for size in ("clients", "requests"):
        parser.add_argument(f"--{size}", type=int, required=True)
    args = parser.parse_args()

    settings = dict(setting.split("=", 1) for setting in args.set)
    engine, sample = tensorkiln.load(args.plan, settings=settings), dict(np.load(args.inputs))
    requests = [request_for(engine, sample)]
    if args.mixed:
        random = np.random.default_rng(0)
        requests = [mixed_request(engine, sample, random) for _ in range(DIFFERENT_REQUESTS)]
    count = -(-args.requests // (ROUNDS * args.clients))
    with servers.started(servers.Service(args.plan, settings, args.max_queue), args.triton) as server:
        load = Load(server.port, requests, count, FAULTY_SHARE if args.mixed else 0, args.tolerance)
        print(json.dumps(run_rounds(load, args.clients, server)))


if __name__ == "__main__":
    main()
