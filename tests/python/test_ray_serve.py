"""The manual's `serve run`. Ray asks the metadata services of clouds where it runs, so it gets no network."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from checkpoints import config_of, write_checkpoint, write_tokenizer
from gates import needs
from manual import script_for
from servers import Client

IS_ISOLATED = [name for _, name in socket.if_nameindex()] == ["lo"]
KEY = {"Authorization": "Bearer secret"}


@pytest.fixture
def server(kiln, digits):
    variables = {
        "KILN_API_KEY": "secret",
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it on the loopback.
    }
    kiln("build", digits, "-o", "model.plan", "--backend", "cpu")
    write_tokenizer(write_checkpoint("tiny", config_of("mistral", vocab_size=258)))
    script = script_for(__file__).replace("models=model.plan", f"models=model.plan,{Path('tiny').resolve()}")
    command = ["timeout", "600", *script.split()]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as serving:
        try:
            assert any(print(line, end="") or "is ready at" in line for line in serving.stderr)
            ThreadPoolExecutor(1).submit(serving.stderr.read)  # A full pipe would stall it.
            yield Client("127.0.0.1:8000")
        finally:
            serving.send_signal(signal.SIGINT)


@needs("KILN_TEST_RAY")
@pytest.mark.skipif(IS_ISOLATED, reason="this is the namespace")
def test_in_a_namespace_that_has_only_the_loopback():
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    report = subprocess.run([*isolated, sys.executable, "-m", "pytest", __file__], capture_output=True, text=True)
    assert report.returncode == 0 and "1 passed" in report.stdout, report.stdout + report.stderr


@needs("KILN_TEST_RAY")
@pytest.mark.skipif(not IS_ISOLATED, reason="the test above runs it without a network")
def test_two_replicas_serve_both_protocols(server, pictures, read_digits):
    def classify(picture):
        image = {"name": "image", "datatype": "FP32", "shape": [1, *picture.shape], "data": picture.ravel().tolist()}
        return json.loads(server.ask("/v2/models/model/infer", {"inputs": [image]}, KEY)[1])["outputs"][0]["data"]

    def start_time(_):
        return next(line for line in server.ask("/metrics", None, KEY)[1].splitlines() if "_created{" in line)

    many = np.tile(pictures, (4, 1, 1, 1))
    with ThreadPoolExecutor(32) as pool:
        np.testing.assert_allclose([*pool.map(classify, many)], read_digits(many), atol=1e-5)
        assert len(set(pool.map(start_time, range(64)))) == 2
    assert [server.ask("/v2/models/model/infer", {}, headers)[0] for headers in ({}, KEY)] == [401, 400]

    asked = {"model": "tiny", "prompt": "ab", "temperature": 0, "stream": True}
    *events, last, _ = server.ask("/v1/completions", asked, KEY)[1].split("\n\n")
    text = "".join(json.loads(event.removeprefix("data: "))["choices"][0]["text"] for event in events)
    expected = pytest.importorskip("tensorkiln").Generator("tiny", backend="cpu").generate("ab", max_tokens=16)
    assert (text, last) == (expected, "data: [DONE]")
