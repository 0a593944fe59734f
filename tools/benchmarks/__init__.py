"""The code of tools/benchmark. docs/benchmarks.md describes it."""
