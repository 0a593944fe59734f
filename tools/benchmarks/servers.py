"""Starts a server for one plan, on the loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
MODEL = "model"


@dataclass(frozen=True)
class Server:
    port: int
    process_id: int

    def resident_mib(self) -> int:
        return int(Path(f"/proc/{self.process_id}/status").read_text().partition("VmRSS:")[2].split()[0]) >> 10


@dataclass(frozen=True)
class Service:
    plan: Path
    settings: dict[str, str]
    #: None leaves it to the server.
    max_queue: int | None

    def serve_command(self, port: int) -> list[str]:
        options = [f"--host={HOST}", f"--port={port}", *([f"--max-queue={self.max_queue}"] if self.max_queue else [])]
        options += [f"--set={key}={value}" for key, value in self.settings.items()]
        return [sys.executable, "-m", "tensorkiln", "serve", f"{MODEL}={self.plan}", *options]

    def triton_command(self, port: int, repository: Path, program: str, backends: str) -> list[str]:
        (repository / MODEL / "1").mkdir(parents=True)
        (repository / MODEL / "1/model.plan").symlink_to(self.plan.resolve())
        lines = ['backend: "kiln"']
        if self.max_queue:
            lines.append(f"dynamic_batching {{default_queue_policy {{max_queue_size: {self.max_queue}}}}}")
        for key, value in self.settings.items():
            lines.append(f"parameters {{key: {json.dumps(key)} value {{string_value: {json.dumps(value)}}}}}")
        (repository / MODEL / "config.pbtxt").write_text("\n".join(lines))
        folders = [f"--model-repository={repository}", f"--backend-directory={backends}"]
        network = [f"--http-address={HOST}", f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false"]
        return [program, *folders, *network, "--log-info=false"]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def started(service: Service, triton: tuple[str, str] | None) -> Iterator[Server]:
    """`triton` is its program and Kiln's folder of back ends. Without it, the server is `serve`."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = service.triton_command(port, Path(folder), *triton) if triton else service.serve_command(port)
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            try:
                while not is_listening(port):
                    if process.poll() is not None:
                        sys.exit("the server did not start")
                    time.sleep(0.1)
                yield Server(port, process.pid)
            finally:
                process.terminate()
