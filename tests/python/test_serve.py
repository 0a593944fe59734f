"""`python -m tensorkiln serve`, through real sockets on the loopback."""

import asyncio
import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from manual import ROOT
from servers import COMMAND, GRAPHS, model_of, serving

tensorkiln = pytest.importorskip("tensorkiln")
pytest.importorskip("uvicorn")

from tensorkiln._serving.batching import Batcher  # noqa: E402


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    onnx.save(model_of(GRAPHS["lookup"]), folder / "lookup.onnx")
    tensorkiln.build(model_of(GRAPHS["slow"]), backend="cpu", effort=0).save(folder / "loop.plan")
    return [folder / "lookup.onnx", f"slow={folder}/loop.plan"]


@pytest.fixture(scope="module")
def server(models):
    with serving(*models, "--max-request-mib", "1") as running:
        yield running


def tensor(name, datatype, data):
    return {"name": name, "datatype": datatype, "shape": np.shape(data), "data": np.ravel(data).tolist()}


def lookup(i=((0, 3),), x=((0.5,),), **changes):
    return {"inputs": [tensor("i", "INT64", i) | changes, tensor("x", "FP32", x)]}


LOOKUP = "/v2/models/lookup/infer"


def test_json(server):
    status, text = server.ask("/v2/models/lookup/versions/1/infer", lookup(data=[[0, 3]]) | {"id": "mine"})
    outputs = [tensor("y", "FP32", [[10.5, 40.5]]), tensor("sign", "BOOL", [[False]])]
    expected = {"model_name": "lookup", "model_version": "1", "id": "mine", "outputs": outputs}
    assert (status, json.loads(text)) == (200, json.loads(json.dumps(expected)))
    assert [server.ask(path)[0] for path in ("/v2/models/other", "/v2/models/slow/versions/2", LOOKUP)] == [
        404,
        404,
        405,
    ]


def test_the_client_of_triton(server):
    triton = pytest.importorskip("tritonclient.http")
    client = triton.InferenceServerClient(server.address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("slow")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_metadata("lookup")["inputs"][0] == {"name": "i", "datatype": "INT64", "shape": [-1, -1]}
    for is_binary in (True, False):
        inputs = [
            triton.InferInput("x", [2, 1], "FP32").set_data_from_numpy(np.float32([[-1], [2]]), is_binary),
            triton.InferInput("i", [2, 3], "INT64").set_data_from_numpy(np.int64([[0, 1, 2], [3, 3, 0]])),
        ]
        result = client.infer(
            "lookup", inputs, outputs=None if is_binary else [triton.InferRequestedOutput("y", False)]
        )
        assert result.as_numpy("y").tolist() == [[9, 19, 29], [42, 42, 12]]
        assert np.array_equal(result.as_numpy("sign"), [[True], [False]] if is_binary else None)
    client.close()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "cannot be read"),
        pytest.param("[" * 100000, "cannot be read", id="deep"),
        ("[]", "expected a JSON object"),
        ({"inputs": lookup()["inputs"][:1]}, "['x'] are missing"),
        ({"inputs": lookup()["inputs"] * 2}, "given twice"),
        (lookup(name="j"), "no input 'j'"),
        (lookup() | {"outputs": [{"name": "z"}]}, "no output 'z'"),
        (lookup() | {"outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "'classification'"),
        (lookup(datatype="INT32"), "it is INT32"),
        (lookup(shape=[2]), "the shape [2]"),
        (lookup(shape=[1, -1]), "the shape [1, -1]"),
        (lookup(shape=[1, 10**30]), "does not fill"),
        (lookup(data=[[0], [3]]), "does not fill"),
        (lookup(data=[0, 1.5]), "other than INT64"),
        (lookup(data=[0, "1"]), "other than INT64"),
        (lookup(data=[0, 2**63]), "does not fit INT64"),
        (lookup(x=[[1e39]]), "does not fit FP32"),
        (lookup(parameters={"binary_data_size": 16}), "has 0 left"),
        (lookup(x=[[1], [2]]), "input 'x'"),
        (lookup(i=[[4]]), "index 4 is out of range"),
    ],
)
def test_a_bad_request_is_told_why(server, body, cause):
    status, text = server.ask(LOOKUP, body)
    assert status == 400 and cause in json.loads(text)["error"]


def test_a_request_that_is_too_large_is_refused_before_it_has_arrived(server):
    with server.start_request(LOOKUP, "{", unsent=1 << 20) as connection:
        assert b" 413 " in connection.recv(100)


def test_many_clients_lose_and_mix_up_nothing(server):
    def client(number):
        lots = np.random.default_rng(number)
        i, x = lots.integers(0, 4, (1 + number % 3, 1 + number % 2)), np.full((1 + number % 3, 1), number)
        if number % 11 == 0:
            server.start_request(LOOKUP, json.dumps(lookup(i, x)), unsent=number % 2).close()
        elif number % 13 == 0:
            assert server.ask(LOOKUP, lookup(i + 4, x))[0] == 400
        else:
            found = json.loads(server.ask(LOOKUP, lookup(i, x))[1])["outputs"][0]
            assert np.array_equal(np.reshape(found["data"], found["shape"]), 10 * (i + 1) + x)

    with ThreadPoolExecutor(64) as pool:
        [*pool.map(client, range(1000))]
    server.await_queue(0)


def test_waiting_requests_share_a_run_unless_they_differ_or_have_left():
    engine, runs = tensorkiln.build(model_of(GRAPHS["lookup"]), backend="cpu", effort=0), []

    async def ask():
        batcher = Batcher(engine, 4, runs.append)
        shapes = [(1, 2), (2, 2), (1, 3), (1, 2), (2, 2), (1, 5)]
        inputs = [{"i": np.zeros(shape, int), "x": np.full((shape[0], 1), n, "f")} for n, shape in enumerate(shapes)]
        tasks = [asyncio.create_task(batcher.run(each)) for each in inputs]
        await asyncio.sleep(0)
        tasks.pop().cancel()
        return [np.unique(each["y"]).tolist() for each in await asyncio.gather(*tasks)]

    assert asyncio.run(ask()) == [[10], [11], [12], [13], [14]] and runs == [3, 1, 1]


@pytest.mark.parametrize(
    ("body", "is_batched"),
    [
        ("y = Softmax<axis = 1>(x)", True),
        ("y = Softmax<axis = 0>(x)", False),
        ("k = Constant<value_int = 0>() y = CumSum(x, k)", False),
        ("n = Size(x) k = Cast<to = 1>(n) y = Div(x, k)", False),
        ("k = Constant<value_int = 64>() n = Size(x) d = Div(n, k) c = Cast<to = 1>(d) y = Add(x, c)", False),
        ("k = Constant<value_int = 512>() n = Size(x) d = Div(n, k) c = Cast<to = 1>(d) y = Add(x, c)", False),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", False),
        ("y = Concat<axis = 0>(x, x)", False),
        ("k = Constant<value_float = 255.0>() m = ReduceMax(x) d = Max(m, k) y = Div(x, d)", False),
    ],
)
def test_only_rows_that_are_independent_are_batched(body, is_batched):
    engine = tensorkiln.build(model_of(f"(float[n, 16] x) => (float[m, 16] y) {{ {body} }}"), backend="cpu", effort=0)
    assert engine._native.largest_shared_batch(32) == (32 if is_batched else 1)


def test_overload_and_shutdown(models):
    with serving(models[1], "--max-queue", "2") as server:
        path = "/v2/models/slow/infer"
        body = json.dumps({"inputs": [tensor("rounds", "INT64", 1001), tensor("x", "FP32", [1.0] * 64)]})
        leaving, staying = (server.start_request(path, body[:-1], unsent=1) for _ in range(2))
        server.await_queue(2)
        assert server.ask(path, body)[0] == 503
        leaving.close()
        server.await_queue(1)
        assert server.metric('kiln_requests_total{model="slow",status="503"}') == 1
        server.process.send_signal(signal.SIGTERM)
        threading.Timer(0.5, staying.sendall, [b"}"]).start()
        with staying, staying.makefile() as answer:
            assert "-1.0, -1.0" in answer.read()
        server.process.wait(30)


def test_a_key_guards_all_but_health(models):
    with serving(models[1], KILN_API_KEY="secret") as server:
        for path, body in (("/v2", None), ("/metrics", None), ("/v2/models/slow", None), ("/v2/models/slow/infer", "")):
            statuses = [server.ask(path, body, {"Authorization": f"Bearer {key}"})[0] for key in ("sécret", "secret")]
            assert [server.ask(path, body)[0], *statuses] == [401, 401, 200 if body is None else 400]
        assert server.ask("/v2/health/ready")[0] == 200


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.plan"], "absent.plan"),
        (["a/b=x"], "has a slash"),
        ([ROOT / "tools/digits/model.onnx", "--set", "effort=much"], "'much'"),
    ],
)
def test_a_bad_start_is_told_why(words, cause):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
