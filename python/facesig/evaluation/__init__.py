"""Benchmarks: protocols, metrics with their intervals, and tests between methods."""
