import math

import numpy as np
import pytest

import dagwright as dw
from dagwright import Linear, ProbabilityTable
from tests.simulation.example_models import build_exercise_model, build_model, build_random_discrete_model


def test_linear_counterfactual_is_determined_despite_latent_confounders():
    model = build_model("u -> x -> m -> y <- u [beta=2]; u [latent]; m <-> y [beta=0.3]")
    result = model.counterfactual({"x": 1, "y": 10}, {"x": 2}, "y")
    assert result.determined
    assert result.value == pytest.approx(14)


def test_deterministic_function_requires_consistent_evidence():
    assert build_exercise_model().counterfactual({"x": 1.5, "z": 1, "y": 2.5}, {"z": 0}).value == 1.5
    assert build_exercise_model().counterfactual({"x": 1.5}, {"x": -1}).value == -1
    with pytest.raises(dw.DagwrightError, match="impossible under the model"):
        build_exercise_model().counterfactual({"x": 1.5, "z": 1, "y": 9}, {"z": 0})
    with pytest.raises(dw.DagwrightError, match="impossible under the model"):
        build_exercise_model().counterfactual({"x": 1.5, "z": 0}, {"z": 1})
    with pytest.raises(dw.NotSupportedError, match="value of x"):
        build_exercise_model().counterfactual({"z": 1, "y": 2.5}, {"z": 0})


@pytest.mark.parametrize("sign", [1, -1])
def test_the_error_of_a_monotone_function_is_recovered(sign):
    model = build_model("x -> y", {"x": Linear(), "y": lambda x, noise: np.exp(x + sign * noise)})
    assert model.counterfactual({"x": 0, "y": 2}, {"x": 1}, "y").value == pytest.approx(2 * math.e)


def test_non_monotonic_function_is_rejected():
    model = build_model("x -> y", {"x": Linear(), "y": lambda x, noise: (x + noise) ** 2})
    with pytest.raises(dw.NotSupportedError, match="not monotonic"):
        model.counterfactual({"x": 0, "y": 2}, {"x": 1}, "y")


def test_unobserved_parent_is_weighted_by_evidence_density():
    model = build_model(
        "g -> y <- x",
        {"g": ProbabilityTable(0.5), "x": ProbabilityTable(0.5), "y": lambda g, x, noise: (1 + 2 * g) * noise + g * x},
    )
    result = model.counterfactual({"x": 0, "y": 0}, {"x": 1}, "y")
    assert not result.determined
    assert result.mean == pytest.approx(0.25, abs=0.01)
    assert list(result.probabilities.values()) == pytest.approx([0.75, 0.25], abs=0.01)


def test_probability_of_necessity_matches_closed_form():
    model = build_model("x -> y", {"x": ProbabilityTable(0.5), "y": ProbabilityTable({0: 0.2, 1: 0.8}, "x")})
    assert model.counterfactual({"x": 1, "y": 1}, {"x": 0}, "y").probabilities == pytest.approx(
        {0: 0.75, 1: 0.25}, abs=0.01
    )
    assert model.counterfactual({"x": 0, "y": 1}, {"x": 1}, "y").value == 1


@pytest.mark.parametrize("seed", range(5))
def test_counterfactual_mean_matches_conditional_potential_outcomes(seed):
    model, evidence = build_random_discrete_model(seed)[0], {"v1": 0, "v4": 1, "v5": 0}
    matching_outcomes = model.potential_outcomes(200_000, "v1", "v5").filter(**evidence)["v5(v1=1)"]
    result = model.counterfactual(evidence, {"v1": 1}, "v5")
    assert result.mean == pytest.approx(
        matching_outcomes.mean(), abs=4 * matching_outcomes.std() / len(matching_outcomes) ** 0.5 + 0.015
    )


def test_abduction_conditions_on_correlated_errors_and_selection():
    model = build_model("x [family=logit] y [family=probit] s [selected] x -> y -> s [beta=1] x <-> y [beta=0.7]")
    matching_outcomes = model.potential_outcomes(100_000, "x", "y").filter(x=1)["y(x=0)"]
    result = model.counterfactual({"x": 1}, {"x": 0}, "y")
    assert result.mean == pytest.approx(matching_outcomes.mean(), abs=0.012)


def test_natural_direct_slope_holds_mediator_at_factual_value():
    model = dw.StructuralModel(
        dw.parse_diagram("x -> m -> y; x -> y"),
        {"x": Linear(), "m": Linear({"x": 4}), "y": Linear({"x": 1, "x:m": 1, "m": 1})},
    )
    effect = model.effect("x", "y", holding="m")
    assert effect.value == pytest.approx(1, abs=4 * effect.monte_carlo_error)
