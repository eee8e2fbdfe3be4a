"""Student's t, on both sides of the degrees of freedom at which a transform replaces SciPy."""

import pytest
from pytest import approx
from scipy import stats

from dagwright.models.inference.wald import compute_critical_value, compute_two_sided_p_value


@pytest.mark.parametrize("df", [1, 2.5, 99, 100, 450.5, 1e6, float("inf")])
def test_matches_scipy(df):
    assert compute_critical_value(df) == approx(stats.t.ppf(0.975, df), rel=2e-5)
    for statistic in (0, 0.3, -2, 3.5):
        assert compute_two_sided_p_value(statistic, df) == approx(2 * stats.t.sf(abs(statistic), df), rel=5e-4)
