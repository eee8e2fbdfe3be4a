"""The worked results of the two texts, and the classic paradoxes."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest

from dagwright import ProbabilityTable
from tests.simulation import example_models
from tests.simulation.example_models import build_exercise_model, build_model, build_sprinkler_model


def test_exercise_2_3_true_effect_is_1_and_naive_comparison_4_19():
    units = build_exercise_model().potential_outcomes(400_000)
    assert units["x"].var() == pytest.approx(4, rel=0.01)
    assert (units["y(z=1)"] - units["y(z=0)"]).to_numpy() == pytest.approx(1)
    untreated, treated = (units.filter(pl.col("z") == z)["y"].mean() for z in (0, 1))
    assert untreated == pytest.approx(-2 * math.sqrt(2 / math.pi), abs=0.01)
    assert treated - untreated == pytest.approx(4.19, abs=0.015)
    effect = build_exercise_model().effect(draws=100_000)
    assert effect.value == pytest.approx(1)
    assert effect.means == pytest.approx((0, 1), abs=0.03)


def test_randomization_removes_confounding_in_exercise_2_3():
    trial = build_exercise_model().randomize()
    means = dict(trial.sample(200_000).group_by("z").agg(pl.col("y").mean()).rows())
    assert means[1] - means[0] == pytest.approx(1, abs=0.04)
    assert trial.diagram.parents("z") == ()


def test_selection_induces_berksons_paradox():
    hospital = build_model(
        "{diabetes gallstones} -> admitted; admitted [selected]",
        {
            "diabetes": ProbabilityTable(0.2),
            "gallstones": ProbabilityTable(0.1),
            "admitted": lambda diabetes, gallstones: diabetes | gallstones,
        },
    )
    for diabetes, expected_among_admitted in ((0, 1), (1, 0.1)):
        query = {"gallstones": 1}, {"diabetes": diabetes}
        assert hospital.population().probability(*query) == pytest.approx(0.1)
        assert hospital.probability(*query) == pytest.approx(expected_among_admitted)
    patients = hospital.sample(20_000)
    assert len(patients) == 20_000
    assert patients["admitted"].min() == 1
    assert patients["gallstones"].mean() == pytest.approx(0.1 / 0.28, abs=0.015)
    assert hospital.effect("diabetes", "gallstones").value == pytest.approx(0, abs=1e-12)


def test_adjusting_for_collider_induces_m_bias():
    model = build_model("x <- a -> m <- b -> y [beta=1]; x -> y [beta=2]; a [latent] b [latent]")
    assert model.regression("y ~ x").terms["x"].bias == 0
    # cov(x, m) = cov(m, b) = 1, var(x) = 2 and var(m) = 3, so the bias is -1 / (2 * 3 - 1).
    assert model.regression("y ~ x + m").terms["x"].bias == pytest.approx(-0.2)
    data = model.sample(100_000)
    assert set(data.columns) == {"m", "x", "y"}
    assert np.linalg.lstsq(data["x", "m"].to_numpy(), data["y"])[0][0] == pytest.approx(1.8, abs=0.02)


def get_bernoulli_probability(table, parent_values, value):
    return table[parent_values] if value else 1 - table[parent_values]


def compute_factors(season, sprinkler, rain, wet, accident):
    return [
        example_models.SEASON[season],
        get_bernoulli_probability(example_models.SPRINKLER, season, sprinkler),
        get_bernoulli_probability(example_models.RAIN, season, rain),
        get_bernoulli_probability(example_models.WET, (sprinkler, rain), wet),
        get_bernoulli_probability(example_models.ACCIDENT, wet, accident),
    ]


NAMES = ["season", "sprinkler", "rain", "wet", "accident"]
CELLS = list(product(example_models.SEASON, *[(0, 1)] * 4))


def test_equation_4_the_joint_distribution_is_a_product():
    joint = build_sprinkler_model().distribution(NAMES)
    assert [joint[cell] for cell in CELLS] == pytest.approx([math.prod(compute_factors(*c)) for c in CELLS])


@pytest.mark.parametrize("index", range(5))
def test_equations_5_and_6_an_intervention_drops_one_factor(index):
    value = CELLS[-1][index]
    model = build_sprinkler_model().do({NAMES[index]: value})
    for cell in CELLS:
        remaining_factors = [factor for i, factor in enumerate(compute_factors(*cell)) if i != index]
        expected = math.prod(remaining_factors) if cell[index] == value else 0
        assert model.probability(dict(zip(NAMES, cell, strict=True))) == pytest.approx(expected)


def test_equations_7_and_8_give_the_interventional_distribution():
    expected = sum(
        math.prod(compute_factors(*cell)) / compute_factors(*cell)[1] for cell in CELLS if cell[1] and cell[4]
    )
    model = build_sprinkler_model()
    assert model.do(sprinkler=1).probability({"accident": 1}) == pytest.approx(expected)
    assert model.effect().means[1] == pytest.approx(expected)
    assert model.do(sprinkler=1).sample(100_000)["accident"].mean() == pytest.approx(expected, abs=0.005)
    assert model.probability({"accident": 1}, {"sprinkler": 1}) != pytest.approx(expected, abs=0.002)
    assert model.do(sprinkler=1).distribution(["season", "rain"]).probabilities == pytest.approx(
        model.distribution(["season", "rain"]).probabilities
    )
