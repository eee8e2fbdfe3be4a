"""Natural effects, against simulated truth, closed forms and exact populations."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from benchmarks.coverage import formulas as generators
from benchmarks.coverage.formulas import MEDIATED, RECANTING, TWO_MEDIATORS
from dagwright.cli.app import main
from tests.effects.test_formulas import simulate_table, tabulate_population
from tests.reasoning.population import Population, list_assignments

PARALLEL = dw.parse_diagram("dag { x [exposure] y [outcome] x -> {m1 m2 y} {m1 m2} -> y }")


def get_components(decomposition):
    return [decomposition.direct.estimate, decomposition.indirect.estimate, decomposition.total.estimate]


@pytest.mark.parametrize("is_binary", [False, True])
def test_every_mediator_is_used(is_binary):
    x, *noise = np.random.default_rng(0).normal(size=(4, 20_000))
    x = (x > 0) * 1.0 if is_binary else x
    m1, m2 = x + noise[0], 2 * x + noise[1]
    table = {"x": x, "m1": m1, "m2": m2, "y": x + m1 + m2 + noise[2]}
    both = dw.mediate(PARALLEL, table, mediator=["m1", "m2"])
    assert get_components(both) == approx([1, 3, 4], abs=0.12)
    assert both.proportion_mediated.estimate == approx(0.75, abs=0.03)
    assert get_components(dw.mediate(PARALLEL, table, mediator="m1")) == approx([3, 1, 4], abs=0.12)


@pytest.mark.parametrize(
    ("diagram", "simulate", "mediator"),
    [
        (MEDIATED, generators.simulate_mediation, "m"),
        (MEDIATED, generators.binarize_outcome(generators.simulate_mediation), "m"),
        (TWO_MEDIATORS, generators.simulate_two_mediators, ["m", "k"]),
        (generators.NONLINEAR_COMPOSITION, generators.simulate_nonlinear_composition, "m"),
    ],
)
def test_default_models_capture_nonlinearity_and_interactions(diagram, simulate, mediator):
    result = dw.mediate(diagram, simulate_table(simulate, 25_000), mediator=mediator)
    reference, cross_world, exposed = ({"x": x, "mediator_exposure": c} for x, c in ((0, 0), (1, 0), (1, 1)))
    for component, pair in ((result.direct, (reference, cross_world)), (result.indirect, (cross_world, exposed))):
        assert component.estimate == approx(
            generators.compute_true_effect(simulate, *pair, n=300_000), abs=3.3 * component.se
        )


def test_effects_are_exact_on_a_population_on_every_scale_and_by_subgroup():
    population = Population(TWO_MEDIATORS, 1)

    def compute_mean(outcome_exposure, mediator_exposure, given=()):
        return sum(
            population.compute_probability(cell, {"x": mediator_exposure}, given)
            * population.compute_probability({"y": 1}, cell | {"x": outcome_exposure})
            for cell in list_assignments("amk")
        )

    query = {"data": tabulate_population(population), "mediator": ["m", "k"], "counts": "count"}
    means = np.array([compute_mean(0, 0), compute_mean(1, 0), compute_mean(1, 1)])
    for scale, values in (("ratio", means), ("odds-ratio", means / (1 - means))):
        result = dw.mediate(TWO_MEDIATORS, **query, scale=scale)
        assert get_components(result) == approx(values[[1, 2, 2]] / values[[0, 1, 0]])
        proportion = (means[2] - means[1]) / (means[2] - means[0])
        assert result.proportion_mediated.estimate == approx(proportion)
    for group in dw.mediate(TWO_MEDIATORS, **query, by="a").groups:
        given = {"a": group.group}
        assert group.indirect.estimate == approx(compute_mean(1, 1, given) - compute_mean(1, 0, given))


def test_linear_models_match_the_closed_form_and_the_bootstrap():
    table = simulate_table(generators.simulate_mediation, 500)
    models = {"outcome_model": "y ~ x * m + a", "mediator_model": "m ~ x + a"}
    result = dw.mediate(MEDIATED, table, mediator="m", **models, bootstrap=200)
    y, m = (smf.ols(model, table).fit().params for model in models.values())
    direct = y["x"] + y["x:m"] * (m["Intercept"] + m["a"] * table["a"].mean())
    indirect = (y["m"] + y["x:m"]) * m["x"]
    assert get_components(result) == approx([direct, indirect, direct + indirect])
    assert result.indirect.se == approx(result.bootstrap.se, rel=0.15)
    nonparametric = dw.mediate(MEDIATED, table, mediator="m", outcome_model="y ~ x * m + a", flexible=False)
    assert (nonparametric.indirect.estimate, nonparametric.indirect.se) == approx((indirect, result.indirect.se), 1e-2)
    reverse = dw.mediate(MEDIATED, table, mediator="m", **models, contrast=(1, 0))
    assert reverse.indirect.estimate == approx(-y["m"] * m["x"])


def test_logit_mediator_and_probit_outcome_match_statsmodels():
    table = simulate_table(generators.binarize_outcome(generators.simulate_mediation)).assign(
        m=lambda t: (t["m"] > 0.3).astype(int)
    )
    models = {"outcome_model": "y ~ x * m + a", "mediator_model": "m ~ x + a"}
    predict_outcome = smf.probit(models["outcome_model"], table).fit(disp=False).predict
    predict_mediator = smf.logit(models["mediator_model"], table).fit(disp=False).predict
    difference = predict_outcome(table.assign(x=1, m=1)) - predict_outcome(table.assign(x=1, m=0))
    indirect = (difference * (predict_mediator(table.assign(x=1)) - predict_mediator(table.assign(x=0)))).mean()
    labelled = table.replace({"m": {0: "no", 1: "yes"}})
    result = dw.mediate(MEDIATED, labelled, mediator="m", family="probit", **models)
    assert result.indirect.estimate == approx(indirect)
    nonparametric = dw.mediate(MEDIATED, labelled, mediator="m", family="probit")
    assert nonparametric.indirect.estimate == approx(indirect, abs=result.indirect.se)


def test_positivity_is_required_only_for_the_reference_mediator_values():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] x -> {m y} m -> y }")
    cells = {"x": [0, 0, 1, 1, 1, 1], "m": [0, 0, 0, 0, 1, 1], "y": [0, 2, 1, 3, 5, 7]}
    query = {"data": pd.DataFrame(cells).assign(n=50), "mediator": "m", "counts": "n"}
    assert get_components(dw.mediate(diagram, **query)) == approx([1, 2, 3])
    with pytest.raises(dw.NoOverlapError, match="no row has x = 0 where m = 1"):
        dw.mediate(diagram, **query, contrast=(1, 0))


def test_proportion_mediated_is_unbounded_if_the_total_may_be_zero():
    table = simulate_table(generators.simulate_mediation).assign(y=lambda t: t["m"] - 0.8 * t["x"] + np.cos(t.index))
    result = dw.mediate(MEDIATED, table, mediator="m")
    assert result.to_dict()["proportion_mediated"]["interval"] == [None, None]
    assert "not informative" in " ".join(repr(result).split())


def test_recanting_witness_is_named_and_can_join_the_mediators():
    table = simulate_table(generators.simulate_recanting_witness)
    with pytest.raises(dw.NotIdentifiedError, match=r"recanting witness in b.*controlled direct"):
        dw.mediate(RECANTING, table, mediator="m")
    assert dw.mediate(RECANTING, table, mediator=["m", "b"]).mediators == ("b", "m")
    assert "cannot be split at m" in repr(dw.check_mediation(RECANTING, mediator="m"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mediator": None}, "at least one mediator"),
        ({"mediator": "a"}, "No causal path"),
        ({"controls": []}, "Adjust for a instead"),
        ({"by": "m"}, "m"),
        ({"outcome_model": "y ~ x + a"}, "must contain m"),
        ({"outcome_model": "y ~ x + m", "controls": "a"}, "variables of outcome_model"),
        ({"mediator_model": "m ~ x", "controls": "a"}, "model of m"),
        ({"mediator_model": ["m ~ x + a", "a ~ x"]}, "one formula for each"),
        ({"method": "ipw"}, "method must be"),
    ],
)
def test_invalid_queries_raise(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.mediate(MEDIATED, simulate_table(generators.simulate_mediation, 100), **({"mediator": "m"} | options))


def test_command_matches_the_library_and_sets_exit_codes(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulate_table(generators.simulate_recanting_witness)
    table.to_csv("d.csv", index=False)
    dw.write_diagram(RECANTING, "d.dag")
    command = ["mediate", "d.dag", "d.csv", "--mediator"]
    assert main([*command, "m,b", "--json", "-o", "table.md"]) == 0
    expected = dw.mediate(RECANTING, table, mediator=["m", "b"])
    assert json.loads(capsys.readouterr().out)["indirect"]["se"] == approx(expected.indirect.se)
    assert "indirect" in (tmp_path / "table.md").read_text()
    assert main([*command, "m"]) == 1
    assert "witness" in capsys.readouterr().err
    assert main(command[:-1]) == 2
