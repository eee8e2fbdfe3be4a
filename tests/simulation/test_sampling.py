import json
import math

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr

import dagwright as dw
from dagwright import Linear, Logistic, ProbabilityTable, Probit, StructuralModel
from dagwright.simulation.equations import system
from tests.simulation.example_models import build_model, build_sprinkler_model

SINGLE_EDGE = "x -> y"


def test_seeded_sample_is_invariant_to_statement_order_and_block_size(monkeypatch):
    statements = ["a -> b [beta=1]", "b <-> c [beta=0.4]", "c -> s [beta=1]", "s [selected]"]
    baseline_sample = build_model(";".join(statements)).sample(3_000, seed=5)
    assert baseline_sample.equals(build_model(";".join(reversed(statements))).sample(3_000, seed=5))
    assert not baseline_sample.equals(build_model(";".join(statements)).sample(3_000, seed=6))
    monkeypatch.setattr(system, "MAX_BLOCK_SIZE", 300)
    assert baseline_sample.head(1_000).equals(build_model(";".join(statements)).sample(1_000, seed=5))


def test_error_stream_is_unchanged_by_other_nodes_and_interventions():
    model = build_model("a <-> b [beta=0.5]")
    assert model.sample(50)["b"].equals(model.do(a=3).sample(50)["b"])
    assert model.sample(50)["b"].equals(build_model("a <-> b [beta=0.5]; A").sample(50)["b"])
    trial = model.randomize("a", Linear())
    assert trial.diagram.bidirected == ()
    assert np.corrcoef(trial.sample(20_000).to_numpy().T)[0, 1] == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(("family", "inverse_link"), [(Logistic, expit), (Probit, ndtr)])
def test_binary_equations_support_levels_and_interactions(family, inverse_link):
    model = build_model(
        "{x g} -> y",
        {
            "x": ProbabilityTable({0: 0.5, 2: 0.5}),
            "g": ProbabilityTable({"east": 0.5, "west": 0.5}),
            "y": family({"x": 0.3, "g": {"west": -1}, "x:g": {"east": 0.2}}, intercept=-0.5),
        },
    )
    for x, g, mean in model.sample(80_000).group_by("x", "g").mean().rows():
        expected = inverse_link(-0.5 + 0.3 * x - (g == "west") + 0.2 * x * (g == "east"))
        assert mean == pytest.approx(expected, abs=0.015)
        assert model.probability({"y": 1}, {"x": x, "g": g}) == pytest.approx(expected)


def test_table_with_many_levels_matches_its_probabilities():
    probabilities = {level: level / 78 for level in range(1, 13)}
    sample = build_model("dag { c }", {"c": ProbabilityTable(probabilities)}).sample(100_000)
    assert dict(sample["c"].value_counts(normalize=True).rows()) == pytest.approx(probabilities, abs=0.005)


def test_functions_accept_text_non_identifier_names_and_uniform_errors():
    model = build_model(
        '"a b" -> y -> z',
        {
            "a b": lambda uniform: np.where(uniform < 0.25, "low", "high"),
            "y": lambda **parents: parents["a b"] == "low",
            "z": lambda y: 300 * y,
        },
    )
    assert model.sample(20_000)["z"].mean() == pytest.approx(75, abs=4)
    assert model.effect("a b", "z", draws=100).value == 300


def test_columns_of_one_node_may_depend_on_each_other():
    model = build_model(
        'case [columns="late, C(year)"] u [latent] {case u} -> y',
        {
            "late": lambda year: year > 2000,
            "year": ProbabilityTable({1999: 0.5, 2001: 0.5}),
            "u": Linear(),
            "y": Linear({"late": 2, "u": 1}),
        },
    )
    assert model.sample(5).columns == ["year", "late", "y"]
    assert "u" in model.sample(5, latent=True).columns
    assert model.do(year=2001).sample(5)["late"].to_list() == [1] * 5
    with pytest.raises(dw.DiagramError, match="several columns"):
        model.do(case=1)


def test_selection_keeps_only_the_specified_level():
    equations = {"x": ProbabilityTable({"a": 0.2, "b": 0.3, "c": 0.5})}
    sample = build_model("dag { x [selected] }", equations, keep={"x": "b"}).sample(9)
    assert sample["x"].to_list() == ["b"] * 9
    with pytest.raises(dw.DagwrightError, match="keep="):
        build_model("dag { x [selected] }", equations)


def test_negligible_selection_probability_is_rejected():
    with pytest.raises(dw.DagwrightError, match="Only 0 of"):
        build_model("dag { s [selected, intercept=-40] }").sample(10)


def test_node_attributes_define_equations():
    model = build_model(
        """t [probability=0.3]  s [columns="p, q"]  y [intercept=5, sd=0.5]  d [family=probit]
        t -> y [beta=2]  s -> y [beta="p: 1, q: -1"]  t -> d [beta=1]"""
    )
    assert model.covariance("y").means == pytest.approx((5.6,))
    assert model.covariance("y")["y", "y"] == pytest.approx(4 * 0.21 + 2 + 0.25)
    assert model.probability({"d": 1}, {"t": 1}) == pytest.approx(ndtr(1))


def test_standardized_covariances_match_dagitty():
    """impliedCovarianceMatrix of R's dagitty 0.3-4."""
    text = "a -> b [beta=0.5] b -> c [beta=0.4] a -> c [beta=-0.2] b <-> c [beta=0.25]"
    model = StructuralModel.from_betas(dw.parse_diagram(text), standardized=True)
    expected = [[1, 0.5, 0], [0.5, 1, 0.55], [0, 0.55, 1]]
    assert np.array(model.covariance().matrix) == pytest.approx(np.array(expected))


def test_missing_beta_is_rejected_or_reported_as_default():
    diagram = dw.parse_diagram("a -> b [beta=1]; b -> c")
    with pytest.raises(dw.DiagramError, match="no beta on b -> c"):
        StructuralModel(diagram)
    model = StructuralModel.from_betas(diagram, default_beta=0.25)
    assert model.effect("a", "c").value == 0.25
    assert "b -> c" in str(model.do(a=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x -> y [beta="0,5"]', "must be a number"),
        ("x -> y [beta=nan]", "must be a number"),
        ("x -> y [beta=1] y [intercpt=2]", "Use intercept"),
        ("x -> y [beta=1] y [mean=2]", "Use intercept"),
        ("x -> y [beta=1] y [family=logit, sd=2]", "linear node"),
        ("x -> y [beta=1] y [family=gamma]", "linear, logit or probit"),
        ("x -> y [beta=1] y [probability=0.2]", "no parents"),
        ("x <-> y [beta=1]", "covariance"),
        ("x <-> y <-> z <-> x [beta=-0.9]", "positive definite"),
        ('x [columns="C(year)"] x -> y [beta=1]', "categories"),
        ('x [columns="a, b"] x -> y [beta="a: 1"]', "each of a and b"),
        ("x -> y [beta=1, lag=1]", "Unroll"),
    ],
)
def test_invalid_attributes_are_rejected(text, message):
    with pytest.raises(dw.DagwrightError, match=message):
        build_model(text)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (Linear(), "No equation uses x -> y"),
        (Linear({"x": 1, "xx": 1}), "Did you mean 'x'"),
        (lambda x, error: x + error, "noise or uniform"),
        (lambda x, noise, uniform: x, "not both"),
        (lambda x: 1 if x > 0 else 0, "np.where"),
        (lambda x: math.exp(x), "np.exp"),
        (lambda x: x + np.random.default_rng().normal(size=len(x)), "different values"),
        (lambda x: x - x.mean(), "different values"),
        (lambda x: np.log(x), "not a number"),
        (lambda x: x[:3], "for each unit"),
        (ProbabilityTable({0: 0.5, 1: 0.2}, given="x"), "no row for x"),
        (Linear, "not an equation"),
    ],
)
def test_invalid_equations_are_rejected(equation, message):
    with pytest.raises(dw.DagwrightError, match=message):
        build_model(SINGLE_EDGE, {"x": Linear(), "y": equation}).sample(10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_model(SINGLE_EDGE, {"x": Linear()}), "no equation for y"),
        (lambda: build_model(SINGLE_EDGE, {"x": lambda y: y, "y": lambda x: x}), "not a parent"),
        (lambda: build_model("x <-> y", {"x": Linear(), "y": Linear()}), "correlations="),
        (lambda: build_model(f"{SINGLE_EDGE} [beta=1]", correlations={("x", "y"): 0.2}), "needs x <-> y"),
        (lambda: ProbabilityTable({0: 0.5, 1: 0.2}), "sum to 0.7"),
        (lambda: ProbabilityTable({"a": 0.5, 1: 0.5}), "mixes text"),
        (lambda: ProbabilityTable(1.5), "between 0 and 1"),
        (lambda: Linear(sd=-1), "negative"),
        (lambda: build_sprinkler_model().do(season="Dry"), "never 'Dry'"),
        (lambda: build_sprinkler_model().do(sprinler=1), "Did you mean"),
        (lambda: build_sprinkler_model().replace({"rain": Logistic({"season": {"Dry": 1}})}), "never 'Dry'"),
        (lambda: build_sprinkler_model().replace({"rain": Logistic({"season": 1})}).sample(1), "each level"),
        (lambda: build_sprinkler_model().randomize("season", 0.5), "never 0"),
        (lambda: build_sprinkler_model().sample(0), "integer of at least 1"),
        (lambda: build_sprinkler_model().sample(5, seed=-1), "seed"),
    ],
)
def test_invalid_models_are_rejected(call, message):
    with pytest.raises(dw.DagwrightError, match=message):
        call()


def test_function_cannot_mutate_parent_values():
    def mutate_parent(x):
        x += 100
        return x

    assert build_model(SINGLE_EDGE, {"x": Linear(), "y": mutate_parent}).sample(100)["x"].max() < 10


def test_a_long_chain_needs_no_recursion():
    model = build_model(" -> ".join(f"v{i}" for i in range(2_000)) + " [beta=1]")
    assert model.effect("v0", "v1999").value == 1
    assert model.sample(3).shape == (3, 2_000)


def test_results_format_as_text_and_serialize_to_json():
    linear, discrete = build_model(f"{SINGLE_EDGE} [beta=2]"), build_sprinkler_model()
    results = {
        "2 x + normal error": linear,
        "covariances": linear.covariance(),
        "Total effect": linear.regression("y ~ x"),
        "slope of 2": linear.effect("x", "y"),
        "It is exact": discrete.effect(),
        "given wet = 1": discrete.distribution("rain", {"wet": 1}),
        "would have been 5": linear.counterfactual({"x": 0, "y": 3}, {"x": 1}, "y"),
        "keeps its rank": discrete.counterfactual({"accident": 1}, {"sprinkler": 0}),
    }
    for phrase, result in results.items():
        assert phrase in " ".join(str(result).split())
        assert json.dumps(result.to_dict(), allow_nan=False)
    assert isinstance(linear.covariance().to_frame(), pl.DataFrame)
