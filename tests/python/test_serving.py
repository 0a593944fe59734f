import json
import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gates import needs
from manual import script_for, stage_checkout

HOST, PORT = "127.0.0.1", 8000


@pytest.fixture
def server(kiln, digits, build_folder):
    """Starts the manual's `serve run`, with Ray held to this machine, and gives its address."""
    # Without a cluster's file in its home folder, Ray asks the metadata services of three clouds where it runs.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "HOME": os.getcwd(),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it on the loopback.
    }
    socket.create_server((HOST, PORT)).close()  # Fails if another program would get the requests.
    stage_checkout(build_folder)
    kiln("build", digits, "-o", "model.plan", "--shape", "image=1x1x20x20:4x1x20x20:4x1x20x20", "--backend", "cpu")

    command = ["timeout", "600", *script_for(__file__).split()]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as serving:
        try:
            assert any(print(line, end="") or "is ready at" in line for line in serving.stderr)
            ThreadPoolExecutor(1).submit(serving.stderr.read)  # A full pipe would stall it.
            yield f"http://{HOST}:{PORT}/"
        finally:
            serving.send_signal(signal.SIGINT)


@needs("KILN_TEST_RAY")
def test_two_replicas_answer_each_request_with_its_own_result(server, pictures, read_digits):
    def ask(picture):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(server, json.dumps({"image": picture.tolist()}).encode(), timeout=120) as answer:
            return answer.headers["replica"], json.load(answer)["probabilities"]

    many = np.tile(pictures, (4, 1, 1, 1))
    with ThreadPoolExecutor(32) as pool:
        bad = pool.submit(ask, pictures[0, 0])
        replicas, answers = zip(*pool.map(ask, many), strict=True)
    np.testing.assert_allclose(answers, read_digits(many), atol=1e-5)
    assert len(set(replicas)) == 2
    assert isinstance(bad.exception(), urllib.error.HTTPError) and bad.exception().code == 400
