"""The front-door estimator, against simulated truth and a reference implementation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from benchmarks.coverage import formulas as generators
from benchmarks.coverage.formulas import FRONT_DOOR, TWO_MEDIATOR_FRONT_DOOR
from tests.effects.test_formulas import simulate_table

CHAIN = dw.parse_diagram("dag { x [exposure] y [outcome] h [latent] h -> {x y} x -> m -> y }")


def simulate_chain(rng, n=20_000):
    h, *noise = rng.normal(size=(4, n))
    x = h + noise[0]
    m = 2 * x + noise[1]
    return {"x": x, "m": m, "y": 3 * m + h + noise[2]}


def test_latent_node_needs_no_column():
    result = dw.estimate(CHAIN, simulate_table(simulate_chain))
    assert (result.method, result.estimate) == ("front-door", approx(6, abs=0.08))
    assert result.unadjusted == approx(6.5, abs=0.08)
    assert result.se < 0.04


def test_linear_models_give_the_product_of_coefficients():
    table = simulate_table(simulate_chain, 500)
    first, second = (smf.ols(f, table).fit(cov_type="HC2") for f in ("m ~ x", "y ~ m + x"))
    a, b = first.params["x"], second.params["m"]
    sobel = np.hypot(a * second.bse["m"], b * first.bse["x"])
    for options in ({"flexible": False}, {"mediator_model": "m ~ x", "outcome_model": "y ~ m + x"}):
        result = dw.estimate(CHAIN, table, **options)
        assert (result.estimate, result.se) == (approx(a * b), approx(sobel, rel=0.06))


@pytest.mark.parametrize(
    ("diagram", "simulate", "options"),
    [
        (FRONT_DOOR, generators.simulate_front_door, {}),
        (TWO_MEDIATOR_FRONT_DOOR, generators.simulate_two_mediator_front_door, {}),
        (
            TWO_MEDIATOR_FRONT_DOOR,
            generators.simulate_two_mediator_front_door,
            {"mediator_model": ["k ~ x + m", "m ~ x"]},
        ),
        (FRONT_DOOR, generators.simulate_front_door_dose, {"contrast": (0, 1)}),
        (FRONT_DOOR, generators.binarize_outcome(generators.simulate_front_door_dose), {"contrast": (0, 1)}),
    ],
)
def test_means_match_simulated_interventions(diagram, simulate, options):
    result = dw.estimate(diagram, simulate_table(simulate, 25_000), **options)
    for x, mean in enumerate(result.means):
        expected = simulate(np.random.default_rng(1), 400_000, x=x)["y"].mean()
        assert mean.estimate == approx(expected, abs=3.3 * mean.se)
    assert result.unadjusted > result.interval[1]


def test_logit_mediator_is_summed_over_its_levels():
    table = simulate_table(generators.simulate_front_door_dose).assign(m=lambda t: (t["m"] > 0).astype(int))
    models = {"mediator_model": "m ~ x + a", "outcome_model": "y ~ x * m + a"}
    predict_mediator = smf.logit(models["mediator_model"], table).fit(disp=False).predict
    predict_outcome = smf.ols(models["outcome_model"], table).fit().predict
    difference = predict_outcome(table.assign(m=1)) - predict_outcome(table.assign(m=0))

    def compute_effect(low, high):
        return (difference * (predict_mediator(table.assign(x=high)) - predict_mediator(table.assign(x=low)))).mean()

    assert dw.estimate(FRONT_DOOR, table, contrast=(0, 1), **models).estimate == approx(compute_effect(0, 1))
    slope = compute_effect(table["x"] - 1e-4, table["x"] + 1e-4) / 2e-4
    assert dw.estimate(FRONT_DOOR, table, **models).estimate == approx(slope)


def test_three_level_exposure_matches_the_simulated_truth():
    rng = np.random.default_rng(0)
    h, *noise = rng.normal(size=(4, 20_000))
    x = np.digitize(h + noise[0], [-0.6, 0.6])
    m = np.array([0, 1, 0.5])[x] + noise[1]
    table = {"x": np.array(list("pqr"))[x], "m": m, "y": 2 * m + h + noise[2]}
    assert [c.estimate for c in dw.estimate(CHAIN, table).contrasts] == approx([2, 1], abs=0.1)


def test_mediator_determined_by_the_exposure_raises():
    table = pd.DataFrame({"x": [0, 0, 1, 1, 1, 1], "m": [0, 0, 0, 0, 1, 1], "y": [0, 1] * 3, "n": 50})
    with pytest.raises(dw.NoOverlapError, match="no row has x = 0 where m = 1"):
        dw.estimate(CHAIN, table, counts="n")
    with pytest.raises(dw.NoOverlapError, match=r"m = 1 and x = 0|x = 0 and m = 1"):
        dw.estimate(CHAIN, table, counts="n", method="formula")
    with pytest.raises(dw.DataError, match="cannot be separated from the other terms"):
        dw.estimate(CHAIN, simulate_table(simulate_chain, 500).assign(m=lambda t: 2 * t["x"]))


def test_missing_mediator_column_falls_back_to_another_mediator():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] x -> k -> m -> y x <-> y }")
    (default_mediator,) = dw.identify(diagram).mediators
    table = simulate_table(simulate_chain, 2_000).rename(columns={"m": "k" if default_mediator == "m" else "m"})
    result = dw.estimate(diagram, table)
    assert result.estimate == approx(6, abs=0.3)
    assert any(f"no column for {default_mediator}" in note for note in result.notes)
    with pytest.raises(dw.DataError, match="latent"):
        dw.estimate(diagram, table[["x", "y"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_model": "y ~ m + a"}, "outcome_model= must contain x"),
        ({"mediator_model": "m ~ x"}, "model of m does not identify"),
        ({"mediator_model": "m ~ a"}, "must contain x"),
        ({"mediator_model": "m ~ x + a + y"}, "cannot contain the outcome"),
        ({"mediator_model": "exp(m) ~ x + a"}, "untransformed name"),
        ({"mediator_model": "m ~ I(x > 0) + a"}, "is discontinuous"),
    ],
)
def test_invalid_models_raise(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(FRONT_DOOR, simulate_table(generators.simulate_front_door_dose, 200), **options)
