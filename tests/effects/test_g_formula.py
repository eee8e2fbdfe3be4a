"""Sequential regression, against simulated truth and the same steps in statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from benchmarks.coverage import formulas as generators
from benchmarks.coverage.adjustment import draw_bernoulli, expit
from benchmarks.coverage.formulas import RECANTING, TIME_VARYING
from tests.effects.test_formulas import simulate_table

TWO_WAVES = dw.parse_diagram("dag { x1 [exposure] x2 [exposure] y [outcome] x1 -> {b x2 y} b -> {x2 y} x2 -> y }")


def test_exposure_induced_confounder_is_adjusted_for():
    result = dw.estimate(RECANTING, simulate_table(generators.simulate_recanting_witness, 40_000), holding="m")
    # Besides 1 + m, the exposure shifts b by 0.8, and so b + 0.4 b² by 1.056.
    assert [c.estimate for c in result.contrasts] == approx([2.056, 3.056], abs=0.07)
    assert result.variation[0].differences[0].estimate == approx(1, abs=0.07)
    assert (result.method, result.controls) == ("g-formula", ("a", "b"))


def test_continuous_exposure_and_mediator_match_the_simulated_truth():
    table = simulate_table(generators.simulate_recanting_witness_dose, 40_000)
    slopes = dw.estimate(RECANTING, table, holding={"m": [0, 1]}).contrasts
    assert [slope.estimate for slope in slopes] == approx([1.6, 2.1], abs=0.05)
    step = dw.estimate(RECANTING, table, holding={"m": 1}, contrast=(0, 1))
    assert step.estimate == approx(2.1 + 0.3 * 0.36, abs=0.06)


def test_three_period_risk_ratio_matches_the_simulated_truth():
    never, always = (
        simulate_table(lambda r, x=x: generators.simulate_time_varying_exposure(r, 300_000, x))["y"].mean()
        for x in (0, 1)
    )
    result = dw.estimate(TIME_VARYING, simulate_table(generators.simulate_time_varying_exposure, 10_000), scale="ratio")
    assert result.estimate == approx(always / never, abs=3 * result.se)
    assert result.unadjusted > result.interval[1]


def test_specified_models_match_statsmodels_and_the_bootstrap():
    table = simulate_table(generators.simulate_recanting_witness, 600).assign(w=lambda t: 1 + (t["y"] > 2))
    model = "y ~ x * m + a + b + I(b**2)"
    options = {"outcome_model": model, "flexible": False, "weights": "w", "bootstrap": 150}
    result = dw.estimate(RECANTING, table, holding={"m": 1}, **options)
    outcome, means = smf.wls(model, table, weights=table["w"]).fit(), []
    for x in (0, 1):
        later = table.assign(q=outcome.predict(table.assign(x=x, m=1)))
        earlier = smf.wls("q ~ x + a", later, weights=table["w"]).fit()
        means.append(np.average(earlier.predict(table.assign(x=x)), weights=table["w"]))
    assert [mean.estimate for mean in result.means] == approx(means)
    assert result.se == approx(result.bootstrap.se, rel=0.15)


def simulate_absorbing_treatment(rng, n=6_000):
    x1 = draw_bernoulli(rng, np.full(n, 0.4))
    b = x1 + rng.normal(size=n)
    x2 = np.maximum(x1, draw_bernoulli(rng, expit(b - 0.5)))
    return {"x1": x1, "b": b, "x2": x2, "y": x1 + x2 + b + rng.normal(size=n)}


def test_positivity_is_required_only_among_regime_followers():
    table = simulate_table(simulate_absorbing_treatment)
    result = dw.estimate(TWO_WAVES, table)
    assert result.estimate == approx(3, abs=0.15)
    assert result.overlap.share_without_counterpart < 0.01
    with pytest.raises(dw.NoOverlapError, match="No row has x1 = 1, x2 = 0"):
        dw.estimate(TWO_WAVES, table, contrast=((0, 0), (1, 0)))


def test_later_positivity_violation_raises_unless_extrapolating():
    table = simulate_table(generators.simulate_recanting_witness, 3_000)
    table["b"] = (table["b"] > 1).astype(int)
    table.loc[table["b"] == 1, "m"] = 1
    with pytest.raises(dw.NoOverlapError, match=r"population with x = 0 .* m = 0 where b = 1"):
        dw.estimate(RECANTING, table, holding={"m": 0})
    assert dw.estimate(RECANTING, table, holding={"m": 1}).overlap.lacking is None
    extrapolated = dw.estimate(RECANTING, table, holding={"m": 0}, method="regression")
    assert any("violates positivity" in note for note in extrapolated.notes)


def test_subgroups_require_a_baseline_variable():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] a -> {x b m y} x -> {b m y} b -> {m y} m -> y g -> y }")
    table = simulate_table(generators.simulate_recanting_witness, 20_000).assign(g=lambda t: t.index % 2)
    table["y"] += 2 * table["g"] * table["x"]
    result = dw.estimate(diagram, table, holding={"m": 0}, by="g")
    assert [group.estimate for group in result.groups] == approx([2.056, 4.056], abs=0.15)
    with pytest.raises(dw.NotIdentifiedError, match="condition on b"):
        dw.estimate(diagram, table, holding={"m": 0}, by="b")


def test_models_are_checked_against_the_diagram():
    query = RECANTING, simulate_table(generators.simulate_recanting_witness)
    with pytest.raises(dw.NotIdentifiedError, match="outcome_model= must contain b"):
        dw.estimate(*query, holding="m", outcome_model="y ~ x * m + a")
    with pytest.raises(dw.DagwrightError, match="not used by the g-formula"):
        dw.estimate(*query, holding="m", mediator_model="m ~ x + a + b")


def test_standard_error_of_weighted_sequential_regression_matches_the_jackknife():
    table = simulate_table(generators.simulate_recanting_witness, 3_000).assign(group=lambda t: t.index % 20)
    result = dw.estimate(RECANTING, table, holding={"m": 1}, cluster="group")
    assert "weighted by the inverse probability of x" in " ".join(result.models.values())
    subsamples = (table[table["group"] != group] for group in range(20))
    leave_one_out = [dw.estimate(RECANTING, subsample, holding={"m": 1}).estimate for subsample in subsamples]
    assert result.se == approx(np.std(leave_one_out) * 19**0.5, rel=0.1)


def test_outcome_model_may_include_a_redundant_node():
    diagram = dw.parse_diagram("dag { a -> {b y} b -> {d y} x -> {b d f h} {d f} -> y h -> {b f} i -> {b d f} }")
    rng, table = np.random.default_rng(0), {}
    for node in diagram.order:
        table[node] = sum(table[p] for p in diagram.parents(node)) + rng.normal(size=5_000)
    holding, model = dict.fromkeys("dfh", 0), "y ~ x + d + f + h + a + i + b"
    result = dw.estimate(diagram, table, "x", "y", holding=holding, outcome_model=model)
    assert result.estimate == approx(1, abs=3 * result.se)
