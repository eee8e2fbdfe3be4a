"""Exact results, compared with brute force and large samples."""

import math
from itertools import product

import numpy as np
import pytest

import dagwright as dw
from dagwright import Linear, Logistic, ProbabilityTable, Probit
from tests.simulation.example_models import build_exercise_model, build_model, build_random_discrete_model


def enumerate_cells(parents, tables, interventions):
    levels = [next(iter(table.values())) for table in tables.values()]
    for values in product(*levels):
        cell = dict(zip(tables, values, strict=True))
        yield (
            cell,
            math.prod(
                value == interventions[name]
                if name in interventions
                else tables[name][tuple(cell[p] for p in parents[name])][value]
                for name, value in cell.items()
            ),
        )


@pytest.mark.parametrize("seed", range(25))
def test_elimination_matches_enumeration(seed):
    model, parents, tables = build_random_discrete_model(seed)
    a, b, observed_name, intervened_name = map(str, np.random.default_rng(seed).permutation(list(tables))[:4])
    cells = [(c, p) for c, p in enumerate_cells(parents, tables, {intervened_name: 1}) if c[observed_name] == 0]
    total = sum(p for _, p in cells)
    distribution = model.do({intervened_name: 1}).distribution([a, b], {observed_name: 0})
    for values in distribution.values:
        expected = sum(p for c, p in cells if (c[a], c[b]) == values) / total
        assert distribution[values] == pytest.approx(expected)
    event = dict(zip((a, b), distribution.values[0], strict=True))
    assert model.do({intervened_name: 1}).probability(event, {observed_name: 0}) == pytest.approx(
        distribution.probabilities[0]
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("target", ["all", "treated", "untreated"])
def test_exact_effects_match_potential_outcomes(seed, target):
    model = build_random_discrete_model(seed)[0]
    units = model.potential_outcomes(40_000, "v2", "v5", levels=[0, 1])
    if target != "all":
        units = units.filter(v2=int(target == "treated"))
    unit_effects = units["v5(v2=1)"] - units["v5(v2=0)"]
    effect = model.effect("v2", "v5", contrast=(0, 1), target=target)
    assert effect.draws == 0
    assert effect.value == pytest.approx(unit_effects.mean(), abs=4 * unit_effects.std() / len(units) ** 0.5 + 1e-3)


def test_correlated_discrete_pair_matches_sample():
    model = build_model(
        "c -> {x y}; x -> y; x <-> y",
        {"c": ProbabilityTable(0.4), "x": Logistic({"c": 1}), "y": Probit({"c": -1, "x": 0.5})},
        correlations={("y", "x"): 0.6},
    )
    exact = model.distribution(["c", "x", "y"])
    for *cell, count in model.sample(200_000).group_by("c", "x", "y").len().rows():
        assert count / 200_000 == pytest.approx(exact[tuple(cell)], abs=0.004)
    treated = model.potential_outcomes(200_000, "x", "y").filter(x=1)
    assert model.effect("x", "y", target="treated").means == pytest.approx(
        (treated["y(x=0)"].mean(), treated["y(x=1)"].mean()), abs=0.006
    )
    orthant = build_model("a [family=probit] b [family=logit] a <-> b [beta=0.5]")
    assert orthant.probability({"a": 1, "b": 1}) == pytest.approx(1 / 3)


def test_many_observed_variables_do_not_underflow():
    leaves = [f"e{i}" for i in range(1_200)]
    leaf_equations = {name: ProbabilityTable({0: 0.1, 1: 0.1}, given="h") for name in leaves}
    model = build_model(f"h -> {{{' '.join(leaves)}}}", {"h": ProbabilityTable(0.3), **leaf_equations})
    assert model.probability({"h": 1}, dict.fromkeys(leaves, 1)) == pytest.approx(0.3)


def test_exact_probabilities_reject_unsupported_queries():
    with pytest.raises(dw.NotSupportedError, match="large sample"):
        build_exercise_model().probability({"z": 1})
    roots = " ".join(f"r{i} [probability=0.5] r{i} -> y [beta=1]" for i in range(30))
    with pytest.raises(dw.NotSupportedError, match="cells"):
        build_model(f"{roots} y [family=logit]").probability({"y": 1})
    with pytest.raises(dw.DagwrightError, match="probability 0"):
        build_model("a [probability=0] a -> b [beta=1] b [family=logit]").distribution("b", {"a": 1})


@pytest.mark.parametrize("seed", range(15))
def test_linear_moments_match_matrix_algebra(seed):
    rng, names = np.random.default_rng(seed), list("abcdef")
    slopes = np.tril(rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.6), -1)
    sd, intercepts = rng.uniform(0.5, 2, 6), rng.normal(size=6)
    error_covariance = np.diag(sd**2)
    error_covariance[1, 5] = error_covariance[5, 1] = 0.2
    text = [f"{n} [sd={s}, intercept={i}]" for n, s, i in zip(names, sd, intercepts, strict=True)]
    text += [f"{names[j]} -> {names[i]} [beta={slopes[i, j]}]" for i, j in np.argwhere(slopes)]
    model = build_model(" ".join([*text, "b <-> f [beta=0.2]"]))
    total_effects = np.linalg.inv(np.eye(6) - slopes)
    covariance = total_effects @ error_covariance @ total_effects.T
    assert np.array(model.covariance(names).matrix) == pytest.approx(covariance)
    assert model.covariance(names).means == pytest.approx(total_effects @ intercepts)
    scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    sample_covariance = np.cov(model.sample(30_000)[names].to_numpy().T)
    assert sample_covariance / scale == pytest.approx(covariance / scale, abs=0.04)

    term = model.regression("f ~ b + d").terms["b"]
    regressor_indices = np.ix_([1, 3], [1, 3])
    assert term.coefficient == pytest.approx(np.linalg.solve(covariance[regressor_indices], covariance[[1, 3], 5])[0])
    assert term.total_effect == pytest.approx(total_effects[5, 1])
    slopes[3] = 0
    assert term.direct_effect == pytest.approx(np.linalg.inv(np.eye(6) - slopes)[5, 1])
    assert model.effect("b", "f", holding={"d": 7}).value == pytest.approx(term.direct_effect)
    assert model.effect("b", "f", contrast=(1, 4)).value == pytest.approx(3 * total_effects[5, 1])


def test_linear_moments_reject_nonlinear_or_collinear_models():
    with pytest.raises(dw.NotSupportedError, match="Linear"):
        build_exercise_model().covariance()
    with pytest.raises(dw.NotSupportedError, match="population"):
        build_model("x -> s [beta=1] s [selected]").covariance("x")
    with pytest.raises(dw.NotSupportedError, match="untransformed variables"):
        build_model("x -> y [beta=1]").regression("y ~ log(x)")
    with pytest.raises(dw.DagwrightError, match="collinear with"):
        build_model("x -> m -> y [beta=1] m [sd=0]").regression("y ~ x + m")


def build_interaction_model():
    return build_model(
        "x -> m -> y <- x; x [exposure] y [outcome]",
        {"x": ProbabilityTable(0.5), "m": Linear({"x": 2}, intercept=1), "y": Linear({"x": 1, "m": 3, "x:m": 0.5})},
    )


def test_total_controlled_and_natural_direct_effects_match_closed_form():
    for holding, expected in ((None, 8.5), ({"m": 4}, 3), ("m", 1.5)):
        effect = build_interaction_model().effect(holding=holding, draws=50_000)
        assert effect.value == pytest.approx(expected, abs=4 * effect.monte_carlo_error + 1e-9)
        assert effect.monte_carlo_error < 0.003


def test_effects_in_treated_and_selected_targets_match_closed_form():
    model = build_model(
        "c -> {x y s}; x -> y; s [selected] x [exposure] y [outcome]",
        {"c": Linear(), "x": lambda c: c > 0, "s": lambda c: c < 0, "y": lambda c, x: c * x},
    )
    half_normal_mean = math.sqrt(2 / math.pi)
    for target, expected in {"all": 0, "treated": half_normal_mean, "selected": -half_normal_mean}.items():
        assert model.effect(target=target, draws=100_000).value == pytest.approx(expected, abs=0.012)


def test_slope_odds_ratio_and_monte_carlo_error_are_accurate():
    model = build_model("x -> y [beta=1] c -> y [beta=1] y [family=probit]")
    slope = 1 / math.sqrt(2 * math.pi * 3)
    assert model.effect("x", "y", draws=100_000).value == pytest.approx(slope, abs=0.002)
    ratios = [model.effect("x", "y", contrast=(0, 1), scale="odds-ratio", draws=500, seed=seed) for seed in range(150)]
    risk = (1 + math.erf(0.5)) / 2
    assert np.mean([r.value for r in ratios]) == pytest.approx(risk / (1 - risk), abs=0.02)
    assert np.std([r.value for r in ratios]) == pytest.approx(ratios[0].monte_carlo_error, rel=0.25)


def test_binary_threshold_functions_have_exact_probabilities():
    equations = {"x": lambda noise: noise > 1, "y": lambda x, uniform: uniform < 0.2 + 0.3 * x}
    model = build_model("x -> y", equations)
    exposure_probability = math.erfc(1 / math.sqrt(2)) / 2
    assert model.probability({"y": 1}) == pytest.approx(0.2 + 0.3 * exposure_probability, abs=1e-12)
    effect = model.effect("x", "y")
    assert (effect.value, effect.draws) == (pytest.approx(0.3, abs=1e-12), 0)
    for half_width in (0.01, 0.4):
        non_monotonic_model = model.replace(
            {"x": lambda uniform, half_width=half_width: abs(uniform - 0.45) < half_width}
        )
        with pytest.raises(dw.NotSupportedError, match="by a threshold"):
            non_monotonic_model.probability({"y": 1})


def test_finite_differences_preserve_positive_and_integer_exposures():
    log_model = build_model("x -> y", {"x": lambda noise: np.exp(noise), "y": lambda x: np.log(x)})
    assert log_model.effect("x", "y", draws=200_000).value == pytest.approx(math.exp(0.5), rel=0.01)
    doses = ProbabilityTable({1: 0.5, 2: 0.25, 3: 0.25})
    integer_equations = {"d": doses, "x": lambda d: d, "y": lambda x: np.array([0, 1, 4, 9, 16])[x]}
    assert build_model("d -> x -> y", integer_equations).effect("x", "y").value == pytest.approx(3.5, rel=0.01)
