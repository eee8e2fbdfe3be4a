import runpy

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import dagwright as dw
from dagwright import Linear, Logistic, ProbabilityTable, StructuralModel
from dagwright.examples import EXAMPLES_DIRECTORY
from tests.simulation.example_models import build_model


def test_tables_fitted_to_counts_give_the_adjustment_formula():
    diagram = dw.read_diagram(EXAMPLES_DIRECTORY / "kidney-stones/kidney-stones.dag")
    model = StructuralModel.fit(diagram, EXAMPLES_DIRECTORY / "kidney-stones/kidney-stones.csv", counts="patients")
    expected = 357 / 700 * (81 / 87 - 234 / 270) + 343 / 700 * (192 / 263 - 55 / 80)
    assert abs(model.effect().value) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_fits_match_statsmodels(family):
    true_model = build_model(
        "{g a} -> {x y}; x -> y",
        {
            "g": ProbabilityTable(dict.fromkeys("pqrstuvw", 1 / 8)),
            "a": Linear(intercept=500, sd=3),
            "x": Logistic({"a": 0.2, "g": {"q": 1}}, intercept=-100),
            "y": Linear({"a": 1, "x": 2, "g": {"w": -1}}),
        },
    )
    data = true_model.sample(2_000)
    equations = StructuralModel.fit(true_model.diagram, data, family=family).equations
    frame = data.to_pandas()
    for name, reference_fit in (
        ("x", getattr(smf, family)("x ~ a + g", frame).fit(disp=0)),
        ("y", smf.ols("y ~ a + g + x", frame).fit()),
    ):
        coefficients = {"Intercept": equations[name].intercept}
        for term in equations[name].terms:
            labels = [f"g[T.{level}]" for level in term.levels] or term.names
            coefficients |= zip(labels, term.coefficients, strict=True)
        assert coefficients == pytest.approx(dict(reference_fit.params), rel=1e-5)
    assert equations["y"].sd == pytest.approx(reference_fit.scale**0.5)


def test_formulas_and_categories_recover_a_nonlinear_model():
    true_model = build_model(
        "a -> {g y}; g -> y",
        {
            "a": Linear(),
            "g": lambda a, noise: np.select([a + noise > 1, a + noise > 0], ["high", "mid"], "low"),
            "y": lambda a, g, noise: a**2 + (g == "high") * (2 + a) + noise,
        },
    )
    data = true_model.sample(8_000)
    model = StructuralModel.fit(true_model.diagram, data, formulas="y ~ g * a + I(a**2)")
    effect = model.effect("g", "y", contrast=("low", "high"), draws=20_000)
    assert effect.value == pytest.approx(2, abs=0.15)
    actual_means, expected_means = (
        sample.group_by("g").mean().sort("g")["a"] for sample in (model.sample(20_000), data)
    )
    assert actual_means.to_list() == pytest.approx(expected_means.to_list(), abs=0.06)


@pytest.mark.parametrize("families", [("linear", "linear"), ("linear", "probit"), ("logit", "probit")])
def test_correlated_errors_are_recovered(families):
    true_model = build_model("a [family={}] b [family={}] a <- c -> b [beta=0.7] a <-> b [beta=-0.6]".format(*families))
    fitted = StructuralModel.fit(true_model.diagram, true_model.sample(15_000))
    assert fitted.correlations["a", "b"] == pytest.approx(-0.6, abs=0.035)


def test_a_latent_common_cause_becomes_correlated_errors():
    true_model = build_model("a <- u -> b [beta=1] u [latent]")
    fitted = StructuralModel.fit(true_model.diagram, true_model.sample(10_000))
    assert np.array(fitted.covariance().matrix) == pytest.approx(np.array([[2, 1], [1, 2]]), abs=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [("x -> y; x <- u -> y; u [latent]", "unmeasured confounder"), ("x -> y; y [selected]", "selected")],
)
def test_fit_rejects_confounding_and_selection(text, message):
    with pytest.raises(dw.NotSupportedError, match=message):
        StructuralModel.fit(dw.parse_diagram(text), pl.DataFrame({"x": [1, 2], "y": [0, 1]}))


@pytest.fixture(scope="module")
def simulation_script():
    return runpy.run_path(EXAMPLES_DIRECTORY / "voting-rights/voting-rights-simulation.py")


def test_bundled_voting_data_match_simulation_script(simulation_script):
    votes = (
        simulation_script["model"]
        .sample(simulation_script["VOTE_COUNT"], seed=simulation_script["SEED"])
        .select(simulation_script["COLUMNS"])
    )
    assert votes.equals(pl.read_csv(EXAMPLES_DIRECTORY / "voting-rights/voting-rights.csv"))


def test_fit_preserves_within_node_associations_as_non_causal(simulation_script):
    model = StructuralModel.fit(simulation_script["diagram"], EXAMPLES_DIRECTORY / "voting-rights/voting-rights.csv")
    votes = model.sample(3_000)
    assert (votes["after_1994"] == (votes["year"] > 1994)).all()
    assert votes["decision"].mean() == pytest.approx(0.36, abs=0.05)
    with pytest.raises(dw.NotSupportedError, match="whether ivy causes"):
        model.effect("ivy")
    assert abs(model.effect("ivy", holding=["elite_law", "clerk"], draws=2_000).value) < 0.15


@pytest.mark.parametrize("transform", [lambda a: 2 * a, lambda a: a // 2], ids=["multiple", "nested"])
def test_effects_of_collinear_parents_are_rejected(transform):
    a = np.arange(320) % 16
    data = pl.DataFrame({"a": a, "b": transform(a), "y": a + np.sin(np.arange(320))})
    attributes = 'a [columns="C(a)"] b [columns="C(b)"]' if data["b"].max() < 16 else ""
    model = StructuralModel.fit(dw.parse_diagram(f"{{a b}} -> y {attributes}"), data)
    with pytest.raises(dw.NotSupportedError, match="a and b are collinear"):
        model.effect("b", "y", contrast=(0, 2))
