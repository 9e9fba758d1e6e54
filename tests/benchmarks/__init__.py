"""Measures ccwatch against its targets. docs/benchmarks.md gives the methods.

Each module in ``subjects`` has ``measure(box)``, which yields figures and gets a home of its own.
"""
