"""Reads the headline figures from docs/performance.md, so that the README's chart has no copy of its own."""

from collections.abc import Iterator
from itertools import groupby

from benchmarks.chart import Bar

Row = dict[str, str]


def tables_of(page: str) -> Iterator[list[Row]]:
    for is_table, lines in groupby(page.splitlines(), key=lambda line: line.startswith("|")):
        if is_table:
            header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
            yield [dict(zip(header, row, strict=True)) for row in rows]


def bars_of(page: str, label: str, columns: set[str], peer: str) -> list[Bar]:
    """From the first table that has the columns."""
    wanted = columns | {peer, "Kiln, ms", "Against it"}
    for rows in tables_of(page):
        if wanted <= rows[0].keys():
            return [
                Bar(label.format(**row), float(row["Against it"].rstrip("x")), float(row["Kiln, ms"]), float(row[peer]))
                for row in rows
            ]
    raise ValueError(f"the page has no table with the columns {sorted(wanted)}")


def headline_bars(page: str) -> dict[str, list[Bar]]:
    return {
        "One inference on an H100 in FP16, against the fastest PyTorch set-up": bars_of(
            page, "{Network}, batch {Batch}", {"Network", "Batch"}, "Best peer, ms"
        ),
        "One generated token on an H100, against tuned PyTorch with BF16 weights": bars_of(
            page, "Llama {Model} in {Weights}, batch {Batch}", {"Model", "Batch", "Weights"}, "Peer, ms"
        ),
    }
