"""Factors with enough levels to be stored as codes are reported as dummy variables would be."""

import numpy as np
import pandas as pd
from pytest import approx

import dagwright as dw

UNIT, YEAR = np.divmod(np.arange(160), 10)
PANEL = pd.DataFrame({"unit": UNIT, "year": YEAR, "y": np.random.default_rng(0).normal(size=160)}).assign(
    region=UNIT // 2, since=YEAR - UNIT % 4
)


def test_coefficients_are_level_means_without_an_intercept():
    coefficients = dw.regress(PANEL, "y ~ C(unit) - 1").coefficients
    assert [c.estimate for c in coefficients.values()] == approx(list(PANEL.groupby("unit").y.mean()))


def test_nested_factor_is_dropped_as_collinear():
    fit = dw.regress(PANEL, "y ~ C(unit) + C(region)")
    assert not any("region" in term for term in fit.coefficients)
    assert "collinear" in fit.notes[0]


def test_unidentified_event_study_has_a_collinearity_note():
    assert "since are collinear" in dw.regress(PANEL, "y ~ C(since) | unit + year").notes[0]
    assert not dw.regress(PANEL, "y ~ C(since) + C(year)").notes
