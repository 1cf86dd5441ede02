"""Measurements on public corpora. docs/benchmarks.md says how to run them."""

from nextspan import runtime

runtime.set_environment()
