"""One build of Kiln, in a build folder, a bundle or an installation."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.programs import Cost, Row, cost_of, output_of, rows_of_python


@dataclass(frozen=True)
class Kiln:
    command: str
    backend: str
    settings: tuple[str, ...] = ()

    def with_settings(self, *settings: str) -> "Kiln":
        return replace(self, settings=self.settings + settings)

    def on_cpu(self, threads: int) -> "Kiln":
        return replace(self, backend="cpu").with_settings(f"threads={threads}")

    def with_kernel_cache(self, folder: Path | str) -> "Kiln":
        """An empty name means no cache."""
        return self.with_settings(f"cuda.cache-dir={folder}") if self.backend == "cuda" else self

    def words(self, *words: object) -> list[object]:
        return [self.command, *words, "--backend", self.backend, *(f"--set={each}" for each in self.settings)]

    def build(self, model: Path, plan: Path, *flags: object) -> Cost:
        return cost_of(*self.words("build", model, "-o", plan, *flags))

    def report(self, *words: object) -> Row:
        """What `kiln bench` or `kiln inspect` says."""
        report: Row = json.loads(output_of(*self.words(*words, "--json")))
        return report

    def beside(self, *places: str) -> list[Path]:
        folder = Path(shutil.which(self.command) or self.command).resolve().parent
        return [folder / place for place in places if (folder / place).exists()]

    def program(self, name: str) -> Path:
        """Another program of the same build."""
        for path in self.beside(name, f"{name}/{name}", f"../lib/kiln-tensorrt/{name}"):
            if path.is_file():
                return path
        raise ValueError(f"there is no {name} beside {self.command}; tools/bundle --benchmarks packs it")

    def run_timer(self, name: str, *words: object) -> list[Row]:
        """With this build's Python package. The command of an installed package has none beside it, and needs none."""
        packages = tuple(self.beside("python", "../python"))
        settings = (f"--set={each}" for each in self.settings)
        return rows_of_python("-m", f"benchmarks.timers.{name}", *words, *settings, folders=packages)
