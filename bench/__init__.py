"""Benchmarks, and the check to run on a real GPU."""
