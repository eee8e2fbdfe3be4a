from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from dagwright.errors import FormulaError
from dagwright.formula.read import read_formula
from dagwright.formula.write import regenerate_text

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.integers(1, [3, 9, 6, 4], (80, 4)), columns=["y", "x", "g", "w"])
DATA["y"] -= 1


def read_options(fit):
    formula = read_formula(fit)
    return formula.text, formula.family, formula.errors, formula.cluster, formula.weights, formula.counts


def test_statsmodels_specification_is_read():
    clustered = smf.ols("y ~ x", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA.g.values})
    assert read_options(clustered) == ("y ~ x", "linear", "robust", "g", None, None)
    probit = sm.families.Binomial(sm.families.links.Probit())
    frequency_weighted = smf.glm("y ~ x", DATA, family=probit, freq_weights=DATA.w).fit()
    assert read_options(frequency_weighted) == ("y ~ x", "probit", "model", None, None, "w")
    incomplete = DATA.assign(x=DATA.x.where(DATA.index > 3))
    weighted = smf.wls("y ~ x", incomplete, weights=incomplete.w).fit(cov_type="HC3")
    assert read_options(weighted) == ("y ~ x", "linear", "hc3", None, "w", None)
    without_formula = sm.Logit(DATA.y, sm.add_constant(DATA[["x", "g"]])).fit(disp=0)
    assert read_options(without_formula)[:2] == ("y ~ x + g", "logit")


def test_statsmodels_options_are_not_dropped():
    exposed = smf.poisson("y ~ x", DATA, exposure=DATA.w).fit(disp=0)
    assert regenerate_text(read_formula(exposed)).text == "y ~ x + offset(log(w))"
    assert read_formula(smf.ols("y ~ x + g", DATA, drop_cols=["g"]).fit()).variables == ("x",)
    subset = smf.ols("y ~ x", DATA, subset=DATA.g > 2).fit()
    assert read_formula(subset).reference_fit.row_count == (DATA.g > 2).sum()
    two_way = smf.ols("y ~ x", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA[["g", "w"]].values})
    assert read_formula(two_way).extra_clusters == ("w",)
    assert "fit_regularized" in read_formula(smf.ols("y ~ x", DATA).fit_regularized(alpha=1)).refit_obstacles[0]
    assert "fit_constrained" in read_formula(smf.glm("y ~ x + g", DATA).fit_constrained("x = g")).refit_obstacles[0]


def test_unsupported_statsmodels_fits_are_rejected():
    with pytest.raises(FormulaError, match="offset"):
        read_formula(smf.poisson("y ~ x", DATA, exposure=DATA.w + 0.5).fit(disp=0))
    with pytest.raises(FormulaError, match="not a column"):
        read_formula(smf.wls("y ~ x", DATA, weights=1 / DATA.w).fit())


def test_pyfixest_specification_is_read():
    # The attributes of a pyfixest 0.60 fit.
    fit = SimpleNamespace(_fml="y~x | g", _method="fepois", _is_iv=False, _is_clustered=True)
    vars(fit).update(_clustervar=["g"], _vcov_type_detail="CRV1")
    vars(fit).update(_weights_name="w", _weights_type="aweights")
    vars(fit).update(_N_rows=80, _drop_singletons=True, _drop_intercept=False)
    vars(fit).update(coef=lambda: pd.Series({"x": 0.5}), se=lambda: pd.Series({"x": 0.1}))
    assert read_options(fit) == ("y~x | g", "poisson", "robust", "g", "w", None)
    assert read_formula(fit).reference_fit.coefficients == (("x", 0.5, 0.1),)
    fit._sample_split_var = "g"
    with pytest.raises(FormulaError, match="one part"):
        read_formula(fit)


def test_installed_pyfixest_specification_is_read():
    pyfixest = pytest.importorskip("pyfixest")
    formula = read_formula(pyfixest.feols("y ~ 1 + [x ~ w] | g", DATA, vcov={"CRV1": "g"}))
    assert (regenerate_text(formula).text, formula.cluster) == ("y ~ 1 | g | x ~ w", "g")
