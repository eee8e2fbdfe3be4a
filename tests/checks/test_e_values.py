"""Analyses of a published estimate: E-values, and the bias from a binary confounder."""

import json
import math
from itertools import product

import numpy as np
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from tests.pitfall_tables import TRIANGLE, build_binary_table


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((3.9, 1.8, 8.7), (7.263034, 3.0)),
        ((0.8, 0.71, 0.91), (1.809017, 1.428571)),
        ((1.06, 0.93, 1.22), (1.31219, 1.0)),
        ((1, 0.5, 2), (1, 1)),
    ],
)
def test_e_values_match_published_values(arguments, expected):
    result = dw.e_value(*arguments)
    assert (result.estimate, result.limit) == approx(expected, abs=1e-5)


def test_e_value_is_the_minimum_strength_that_explains_the_ratio():
    strength = dw.e_value(2.5).estimate
    prevalences = np.linspace(0, 1, 401)[1:]
    ratios = (1 + (strength - 1) * prevalences) / (1 + (strength - 1) * prevalences / strength)
    assert ratios.max() == approx(2.5)


@pytest.mark.parametrize(
    ("estimate", "scale", "options", "ratio"),
    [
        (4, "odds-ratio", {}, 2),
        (4, "odds-ratio", {"rare": True}, 4),
        (4, "odds-ratio", {"baseline": 0.2}, 2.5),
        (4, "hazard-ratio", {}, 0.75 / (1 - math.sqrt(0.5))),
        (-0.1, "difference", {"baseline": 0.4}, 0.75),
        (3, "difference", {"sd": 6}, math.exp(0.455)),
        (0.5, "standardised", {}, math.exp(0.455)),
    ],
)
def test_other_scales_convert_to_risk_ratios(estimate, scale, options, ratio):
    result = dw.e_value(estimate, scale=scale, **options)
    assert (result.risk_ratio, result.limit) == (approx(ratio), None)
    assert result.conversion in " ".join(str(result).split())


def test_binary_outcome_has_the_same_e_values_on_every_scale():
    expected, *others = (
        dw.sensitivity(dw.estimate(TRIANGLE, build_binary_table().assign(k=100), counts="k", scale=s)).e_value
        for s in ("ratio", "difference", "odds-ratio")
    )
    assert expected.risk_ratio == approx(0.7 / 0.3)
    for result in others:
        assert (result.estimate, result.limit) == approx((expected.estimate, expected.limit), rel=1e-3)


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_bias_formula_recovers_the_effect_in_an_exact_population(scale):
    def compute_risk(x, u):
        return 0.1 * 1.5**x * 3**u if scale == "ratio" else 0.1 + 0.05 * x + 0.3 * u

    prevalences, risks = (0.2, 0.6), [0, 0]
    for x, u in product((0, 1), repeat=2):
        risks[x] += compute_risk(x, u) * (prevalences[x] if u else 1 - prevalences[x])
    observed = risks[1] / risks[0] if scale == "ratio" else risks[1] - risks[0]
    truth, effect, null = (1.5, 3, 1) if scale == "ratio" else (0.05, 0.3, 0)
    arguments = observed, observed * 0.9, observed * 1.1, scale

    def correct_for(effect):
        return dw.binary_confounder(*arguments, prevalence=prevalences, confounder_effect=effect)

    assert correct_for(effect).estimate == approx(truth)
    assert correct_for(correct_for(effect).tipping_point).estimate == approx(null)
    assert correct_for(correct_for(effect).tipping_point_limit).interval[0] == approx(null)


def test_no_tipping_point_where_the_prevalences_are_too_close():
    result = dw.binary_confounder(3, prevalence=(0.3, 0.6))
    assert result.tipping_point is None
    assert "However strong" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((-1,), {}, "above 0"),
        ((math.nan,), {}, "above 0"),
        ((2, 3, 4), {}, "must contain the estimate"),
        ((2, None, 4), {}, "Give low"),
        ((2, 1, 4, "difference"), {}, "only with sd"),
        ((2,), {"rare": True}, "does not apply"),
        ((5, 1, 9, "difference"), {"baseline": 0.2}, "as proportions"),
        ((2, 1, 4, "logit"), {}, "scale must be"),
    ],
)
def test_invalid_estimates_raise_specific_errors(arguments, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.e_value(*arguments, **options)


def test_command_accepts_a_published_estimate(capsys):
    assert main(["sensitivity", "--ratio", "3.9", "--interval", "1.8", "8.7", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["limit"] == approx(3)
    assert main(["sensitivity", "--difference", "-2", "--prevalence", "0.1", "0.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tipping_point"] == approx(-5)
    for extra in (["--odds-ratio", "2"], ["--cluster", "g"], ["--benchmark", "age"]):
        assert main(["sensitivity", "--ratio", "3.9", *extra]) == 2
