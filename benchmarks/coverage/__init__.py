"""Bias and confidence interval coverage on simulated data. Each module has a `generate_scenarios()` generator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import dagwright as dw


@dataclass(frozen=True)
class Scenario:
    estimator: str
    process: str
    """A description of the data-generating process and the sample size."""
    true_effect: float
    run_replicate: Callable[[np.random.Generator], dw.Estimate]
    """Draws one sample and returns its estimate."""


def expit(values):
    return 1 / (1 + np.exp(-values))
