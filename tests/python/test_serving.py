import json
import os
import pkgutil
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gates import needs
from manual import ROOT, script_for


@pytest.fixture
def server(kiln, digits, monkeypatch):
    """The address of what the manual's `serve run` would start, here within the test, where Ray can be held in."""
    # Without a cluster's file in its home folder, Ray asks the metadata services of three clouds where it runs.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps it on the loopback.
    import ray
    from ray import serve

    kiln("build", digits, "-o", "model.plan", "--shape", "image=1x1x20x20:4x1x20x20:4x1x20x20", "--backend", "cpu")
    *command, folder, entry = [word for word in script_for(__file__).split() if "=" not in word]
    arguments = dict(word.split("=") for word in script_for(__file__).split() if "=" in word)
    assert command == ["serve", "run", "--app-dir"]
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{ROOT / folder}")
    monkeypatch.syspath_prepend(ROOT / folder)
    application = pkgutil.resolve_name(entry)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(application(arguments))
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
