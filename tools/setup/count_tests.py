"""Sums up test runs, each given as JUNIT_REPORT=EXIT_STATUS. Exits with 1 when anything failed."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags or case.get("status") == "notrun" else "passed"


def count(report: Path, status: int) -> Counter[str]:
    counts = Counter(map(outcome, ElementTree.parse(report).iter("testcase"))) if report.exists() else Counter()
    if status != 0:  # A crash outside any test case is in no report.
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main() -> None:
    total: Counter[str] = Counter()
    for run in sys.argv[1:]:
        report, _, status = run.rpartition("=")
        total += count(Path(report), int(status))
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    sys.exit(total["failed"] > 0)


if __name__ == "__main__":
    main()
