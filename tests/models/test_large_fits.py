"""Large fits use subsampled starting values and sparse products, which must not change the results."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.models.design import matrix
from dagwright.models.fitting import glm, newton

ROW_COUNT = 280_000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"v{k}": rng.normal(size=ROW_COUNT) for k in range(8)})
    table["court"], table["year"] = np.sort(rng.integers(0, 30, ROW_COUNT)), rng.integers(0, 9, ROW_COUNT)
    table["rare"] = np.arange(ROW_COUNT) % 20_000 == 7
    table["y"] = (table.v0 + rng.logistic(size=ROW_COUNT) > 0) | (table.court == 4)
    table["arm"] = np.array(list("pqr"))[np.digitize(table.v1 + rng.logistic(size=ROW_COUNT), [-1, 1])]
    return table.assign(w=rng.gamma(3, size=ROW_COUNT), n=rng.integers(1, 3, ROW_COUNT))


@pytest.fixture
def disable_optimizations(monkeypatch):
    def patch_thresholds():
        for module in (newton, glm):
            monkeypatch.setattr(module, "SAMPLE_ROW_COUNT", ROW_COUNT)
        monkeypatch.setattr(matrix, "_MIN_SPARSE_PRODUCT_SIZE", np.inf)

    return patch_thresholds


@pytest.mark.parametrize(
    ("family", "options"),
    [("probit", {"weights": "w", "counts": "n"}), ("logit", {"cluster": "court"}), ("poisson", {})],
)
def test_regressions_match_the_unoptimized_fit(data, disable_optimizations, family, options):
    def fit_model():
        formula = f"y ~ rare + {' + '.join(f'v{k}' for k in range(8))} | court + year"
        coefficients = dw.regress(data, formula, family, **options).coefficients
        return np.array([(coefficient.estimate, coefficient.se) for coefficient in coefficients.values()])

    optimized = fit_model()
    disable_optimizations()
    assert optimized == approx(fit_model(), rel=2e-9)


def test_multinomial_propensity_model_matches_the_unoptimized_fit(data, disable_optimizations):
    diagram = dw.parse_diagram("dag { arm [exposure] y [outcome] {v0 v1} -> {arm y} arm -> y }")
    optimized = dw.estimate(diagram, data, method="ipw", flexible=False)
    disable_optimizations()
    expected = dw.estimate(diagram, data, method="ipw", flexible=False)
    assert (optimized.estimate, optimized.se) == approx((expected.estimate, expected.se), rel=2e-9)


def test_separation_in_a_few_rows_is_detected(data):
    separated = data.y & (np.arange(ROW_COUNT) % 30_000 < 2)
    with pytest.raises(dw.DataError, match="dose predicts y perfectly"):
        dw.regress(data.assign(dose=separated * data.w), "y ~ v0 + dose")
