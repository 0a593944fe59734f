"""What a benchmark has measured, as data and as a table."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.chart import Bar
from benchmarks.kiln import Kiln
from benchmarks.programs import Row


@dataclass
class Result:
    case: str
    kiln_ms: float | None = None
    peers_ms: dict[str, float] = field(default_factory=dict)
    #: Whatever else this kind of benchmark measures.
    figures: Row = field(default_factory=dict)
    #: Continues a sentence that starts with the case's name.
    fault: str = ""
    #: The same case in another build of Kiln.
    baseline: "Result | None" = None

    @property
    def ratio(self) -> float | None:
        return min(self.peers_ms.values()) / self.kiln_ms if self.peers_ms and self.kiln_ms else None

    @property
    def baseline_ratio(self) -> float | None:
        baseline_ms = self.baseline.kiln_ms if self.baseline else None
        return baseline_ms / self.kiln_ms if baseline_ms and self.kiln_ms else None

    def as_data(self) -> Row:
        row: Row = {"case": self.case, "kiln_ms": self.kiln_ms, "peers_ms": self.peers_ms, "ratio": self.ratio}
        row |= self.figures | ({"fault": self.fault} if self.fault else {})
        if self.baseline:
            row |= {"baseline_ratio": self.baseline_ratio, "baseline": self.baseline.as_data()}
        return row


#: Measures one build of Kiln, with a folder for its files. Each call gives the same cases in the same order.
Measure = Callable[[Kiln, Path], list[Result]]


def failed(case: str, problem: object) -> Result:
    return Result(case, fault=f"failed: {problem}")


def bars_of(results: list[Result]) -> list[Bar]:
    """The speed of a wrong result is not drawn."""
    return [
        Bar(each.case, each.ratio, each.kiln_ms, min(each.peers_ms.values()))
        for each in results
        if each.ratio and each.kiln_ms and not each.fault
    ]


def cells_of(result: Result) -> dict[str, str]:
    times = {"kiln ms": result.kiln_ms, **result.peers_ms}
    ratios = {"vs best": result.ratio, "vs baseline": result.baseline_ratio}
    cells = {"case": result.case} | {label: f"{time:.3f}" for label, time in times.items() if time}
    cells |= {label: f"{ratio:.2f}x" for label, ratio in ratios.items() if ratio}
    for label, figure in result.figures.items():
        if isinstance(figure, int | float):
            cells[label] = f"{figure:.3g}" if abs(figure) < 100 else f"{figure:.0f}"
    return cells


def table_of(results: list[Result]) -> str:
    rows = []
    for result in results:
        rows.append(cells_of(result))
        if result.baseline:
            rows.append(cells_of(result.baseline) | {"case": "  baseline"})
    labels = list(dict.fromkeys(label for row in rows for label in row))
    table = [labels, *([row.get(label, "-") for label in labels] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
    if ratios := [bar.ratio for bar in bars_of(results)]:
        lines.append(f"geometric mean of {len(ratios)} against the best peer: {statistics.geometric_mean(ratios):.2f}x")
    return "\n".join(lines)
