"""Benchmarks of polytangle against its peers: run `python -m benchmarks --help`."""
