"""The timing harness: one task, run by Dagwright and by peer libraries on the same machine."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

MIN_MEASUREMENT_SECONDS = 0.6
MAX_REPEAT_COUNT = 2_000


@dataclass(frozen=True)
class TimedResult:
    """A runner's return value and duration. Runners that time themselves, such as R scripts, return one."""

    value: Any
    seconds: float


def is_close(actual: Any, expected: Any, tolerance: float = 1e-4) -> bool:
    return bool(np.allclose(actual, expected, rtol=tolerance, atol=1e-9))


@dataclass(frozen=True)
class Benchmark:
    """Each runner returns its result, or a `TimedResult`. If `peers` is empty, `runner` is only timed."""

    label: str
    runner: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    target_speedup: float | None = None
    """The target ratio of the fastest peer's duration to Dagwright's."""
    results_match: Callable[[Any, Any], bool] = is_close


def measure_runner(runner: Callable[[], Any]) -> TimedResult:
    """Return the median duration of repeated calls, excluding a warm-up call; for a slow runner, the minimum."""
    durations: list[float] = []
    while len(durations) < 4 or (sum(durations[1:]) < MIN_MEASUREMENT_SECONDS and len(durations) < MAX_REPEAT_COUNT):
        start = time.perf_counter()
        value = runner()
        durations.append(time.perf_counter() - start)
        if isinstance(value, TimedResult):
            return value
        if durations[-1] > 8 or (len(durations) > 1 and durations[-1] > 1.5):
            return TimedResult(value, min(durations))
    return TimedResult(value, statistics.median(durations[1:]))


def run_command(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def run_dagwright_command(*arguments: object) -> str:
    return run_command(Path(sys.executable).with_name("dagwright"), *arguments)


def run_rscript(code: str, *arguments: object) -> str:
    """Run R code with the Rscript on PATH, or the executable in the environment variable RSCRIPT."""
    executable = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if executable is None:
        raise FileNotFoundError("Rscript was not found; see docs/performance.md.")
    return run_command(executable, "-e", code, *arguments)
