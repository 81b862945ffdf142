"""Benchmarks and studies. Run one with `python -m benchmarks.NAME --help`."""
