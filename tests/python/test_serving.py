import json
import os
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gates import needs

EXAMPLES = Path(__file__).resolve().parents[2] / "tools/python/scripts"


@pytest.fixture
def server(kiln, digits, monkeypatch):
    """The address of two local replicas."""
    # Without a cluster's file in its home folder, Ray asks the metadata services of three clouds where it runs.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps it on the loopback.
    import ray
    from ray import serve

    kiln("build", digits, "-o", "m.plan", "--shape", "image=1x1x20x20:4x1x20x20:4x1x20x20", "--backend", "cpu")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{EXAMPLES}")
    monkeypatch.syspath_prepend(EXAMPLES)
    from serving import application

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(application({"plan": "m.plan"}))
        yield f"http://127.0.0.1:{port}/"
    finally:
        serve.shutdown()
        ray.shutdown()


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
