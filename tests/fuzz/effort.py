"""How hard the fuzzers try. ``FUZZ=30`` gives each 30 times the examples, and a new seed."""

import os

from hypothesis import HealthCheck, settings

_TIMES = int(os.environ.get("FUZZ", "0"))


def fuzz(examples):
    return settings(
        max_examples=examples * max(_TIMES, 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
