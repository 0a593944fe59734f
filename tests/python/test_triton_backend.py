"""The back end in a real Triton Inference Server, that of the package nvidia-pytriton, on the loopback."""

import contextlib
import importlib.metadata
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from manual import ROOT, script_for, stage_checkout
from servers import GRAPHS, model_of

triton = pytest.importorskip("tritonclient.http")
try:
    PROGRAMS = importlib.metadata.distribution("nvidia-pytriton").locate_file("pytriton/tritonserver/bin")
except importlib.metadata.PackageNotFoundError:
    pytest.skip("needs `pip install --no-deps nvidia-pytriton`", allow_module_level=True)

ON_CPU = 'backend: "kiln" instance_group [{kind: KIND_CPU count: 2}] '
WAITING = ON_CPU + "dynamic_batching {max_queue_delay_microseconds: 20000} "
ACROSS_ROWS = "(float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }"
MODELS = {
    "lookup": (GRAPHS["lookup"], WAITING),
    "slow": (GRAPHS["slow"], ON_CPU),
    "sum": ("(float[n] x) => (float[n] y, float[n] z) { y = Add(x, x) z = Neg(x) }", WAITING),
    "mixing": (ACROSS_ROWS, ON_CPU),
    "mixing_batched": (ACROSS_ROWS, WAITING + "max_batch_size: 8"),
    "sparse": ("(float[n] x) => (int64[1, m] y, int64 count) { y = NonZero(x) count = Size(y) }", ON_CPU),
}
BROKEN = {
    'input [{name: "x" data_type: TYPE_INT32 dims: [-1, 2]}]': "the type TYPE_INT32, but the model has TYPE_FP32",
    'input [{name: "x" data_type: TYPE_FP32 dims: [-1, 3]}]': "the dims [-1, 3], but the model has [-1, 2]",
    'output [{name: "other" data_type: TYPE_FP32 dims: [1]}]': "no output 'other'",
    'parameters {key: "precision" value {string_value: "fp7"}}': "fp7",
    'default_model_filename: "absent.plan"': "has no absent.plan",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def await_listener(port):
    """Triton says that it has started before it listens."""
    deadline = time.monotonic() + 30
    while True:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def address(tmp_path_factory, build_folder):
    """Runs the manual's commands, with more models in the repository and on a free port."""
    folder, port = tmp_path_factory.mktemp("triton"), free_port()
    broken = {f"broken{number}": (ACROSS_ROWS, ON_CPU + config) for number, config in enumerate(BROKEN)}
    for name, (graph, config) in (MODELS | broken).items():
        (folder / "models" / name / "1").mkdir(parents=True)
        onnx.save(model_of(graph), folder / "models" / name / "1/model.onnx")
        (folder / "models" / name / "config.pbtxt").write_text(config)
    with contextlib.chdir(folder):
        stage_checkout(build_folder)
    shutil.copy(ROOT / "tools/digits/model.onnx", folder)
    script = script_for(__file__).strip().replace("tritonserver ", "exec tritonserver ")
    script += f" --http-port {port} --allow-grpc false --allow-metrics false --exit-on-error false"
    variables = {"PATH": f"{PROGRAMS}:{build_folder}/tools:{os.environ['PATH']}", "XDG_CACHE_HOME": str(folder)}
    command = ["bash", "-ec", script]
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(print(line, end="") or f"HTTPService at 127.0.0.1:{port}" in line for line in server.stderr)
            ThreadPoolExecutor(1).submit(server.stderr.read)  # A full pipe would stall it.
            await_listener(port)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture
def client(address):
    with triton.InferenceServerClient(address) as opened:
        yield opened


def infer(address, model, outputs=None, **inputs):
    tensors = [
        triton.InferInput(name, array.shape, triton.np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in inputs.items()
    ]
    with triton.InferenceServerClient(address) as client:
        result = client.infer(model, tensors, outputs=outputs and [*map(triton.InferRequestedOutput, outputs)])
    return {each["name"]: result.as_numpy(each["name"]) for each in result.get_response()["outputs"]}


def runs_and_rows(client, model):
    (counts,) = client.get_inference_statistics(model)["model_stats"]
    return counts["execution_count"], counts["inference_count"]


def test_the_plan_of_the_manual_fills_in_its_configuration(address, client, pictures, read_digits):
    config = client.get_model_config("digits")
    assert config["max_batch_size"] == 64 and "dynamic_batching" in config
    assert [(each["name"], each["data_type"], each["dims"]) for each in config["input"] + config["output"]] == [
        ("image", "TYPE_FP32", [1, 20, 20]),
        ("probabilities", "TYPE_FP32", [10]),
    ]
    np.testing.assert_allclose(
        infer(address, "digits", image=pictures)["probabilities"], read_digits(pictures), atol=1e-5
    )


def test_scalars_chosen_outputs_and_shapes_that_depend_on_data(address):
    assert infer(address, "slow", rounds=np.int64([3]), x=np.ones(64, "f"))["y"].tolist() == [-1] * 64
    outputs = infer(address, "sum", ["z"], x=np.float32([[1], [2]]))
    assert {name: each.tolist() for name, each in outputs.items()} == {"z": [[-1], [-2]]}
    outputs = infer(address, "sparse", x=np.float32([0, 5, 6]))
    assert (outputs["y"].tolist(), outputs["count"].tolist()) == ([[1, 2]], [2])
    assert infer(address, "sparse", x=np.float32([0]))["y"].shape == (1, 0)


def test_requests_share_runs_and_a_bad_one_fails_alone(address, client):
    def ask(number):
        i = np.random.default_rng(number).integers(0, 4, (1 + number % 3, 1 + number // 100))
        x = np.full((len(i), 1), number, "f")
        if number % 50 == 0:
            with pytest.raises(triton.InferenceServerException, match="out of range"):
                infer(address, "lookup", i=i + 4, x=x)
        else:
            assert np.array_equal(infer(address, "lookup", i=i, x=x)["y"], 10 * (i + 1) + x)

    with ThreadPoolExecutor(32) as pool:
        [*pool.map(ask, range(300))]
    assert runs_and_rows(client, "lookup")[0] < 294


def test_rows_that_depend_on_each_other_never_share_a_run(address, client):
    assert client.get_model_config("mixing")["max_batch_size"] == 0
    with ThreadPoolExecutor(8) as pool:
        results = [*pool.map(lambda _: infer(address, "mixing_batched", x=np.zeros((2, 2), "f"))["y"], range(16))]
    assert np.array_equal(results, np.full((16, 2, 2), 0.5))


def test_a_wrong_configuration_is_told_why(client):
    reasons = {each["name"]: each.get("reason", "") for each in client.get_model_repository_index()}
    for number, cause in enumerate(BROKEN.values()):
        assert cause in reasons[f"broken{number}"]
