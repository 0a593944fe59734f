"""What the tests of the servers share."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time

import onnx

COMMAND = [sys.executable, "-m", "tensorkiln", "serve", "--backend", "cpu", "--port", "0"]
GRAPHS = {
    "lookup": """(int64[n, length] i, float[n, 1] x) => (float[n, length] y, bool[n, 1] sign)
        <float[4] table = {10, 20, 30, 40}, float zero = {0}>
        { t = Gather(table, i) y = Add(t, x) sign = Less(x, zero) }""",
    "slow": """(int64 rounds, float[64] x) => (float[64] y) { y = Loop(rounds, , x)
        <body = b (int64 i, bool c, float[64] v) => (bool d, float[64] o) { d = Identity(c) o = Neg(v) }> }""",
}


def model_of(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> graph ' + graph)


class Client:
    def __init__(self, address, process=None):
        self.address = address
        self.process = process
        assert self.address.startswith("127.0.0.1:")

    def ask(self, path, body=None, headers=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def start_request(self, path, body, unsent=0):
        connection = socket.create_connection(self.address.split(":"))
        head = f"POST {path} HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body) + unsent}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def metric(self, name):
        return next(float(line.split()[-1]) for line in self.ask("/metrics")[1].splitlines() if line.startswith(name))

    def await_queue(self, length):
        deadline = time.monotonic() + 30
        while self.metric("kiln_queued_requests") != length:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@contextlib.contextmanager
def serving(*words, **variables):
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            yield Client(process.stdout.readline().removeprefix("Serving at http://").strip(), process)
        finally:
            process.kill()
