"""Estimates are invariant to row and column order, names and units."""

import numpy as np
import pandas as pd
import pytest

import dagwright as dw

NAMES = {"x": "x", "y": "y", "age": "age", "dose": "dose", "town": "town"}
RENAMED = {"x": "zulu", "y": "alpha", "age": "years old", "dose": "größe", "town": "B"}


def simulate_frame(rng, n=400):
    age, dose = rng.integers(20, 80, n), rng.gamma(4, size=n)
    town = rng.integers(0, 3, n)
    x = rng.logistic(size=n) < (age - 50) / 40 + (town - 1) / 3
    y = x + np.sin(age / 15) + dose * (1 + x) / 4 + town + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y, "age": age, "dose": dose, "town": np.take([*"abc"], town)})


def estimate_effect(frame, method, names=NAMES):
    text = 'dag {{ {{"{age}" "{dose}" "{town}"}} -> {{{x} {y}}}  {x} -> {y} }}'.format(**names)
    result = dw.estimate(dw.parse_diagram(text), frame, names["x"], names["y"], method=method)
    return result.estimate, result.se


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["regression", "ipw", "aipw", "matching"])
def test_an_estimate_is_invariant_to_reordering_renaming_shifting_and_scaling(method, seed):
    rng = np.random.default_rng(seed)
    frame = simulate_frame(rng)
    scale, shift = 10 ** rng.uniform(-6, 6), rng.uniform(-1e3, 1e3)
    expected = pytest.approx(estimate_effect(frame, method), rel=1e-7)
    assert estimate_effect(frame.iloc[rng.permutation(len(frame))], method) == expected
    assert estimate_effect(frame[rng.permutation(frame.columns)], method) == expected
    assert estimate_effect(frame.rename(columns=RENAMED), method, RENAMED) == expected
    # Without an outcome model, the weak prior on a covariate's levels is centred on its reference level.
    relabelled = estimate_effect(frame.assign(town=frame.town.map({"a": "z", "b": "m", "c": "k"})), method)
    assert relabelled == pytest.approx(expected.expected, rel=1e-3 if method in ("ipw", "matching") else 1e-7)
    assert estimate_effect(frame.assign(dose=(frame.dose + shift) * scale), method) == expected
    assert estimate_effect(frame.assign(age=2027 - frame.age), method) == expected
