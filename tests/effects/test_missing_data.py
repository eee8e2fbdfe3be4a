"""Imputation, weighting and pooling, against simulated truth and Rubin's rules by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dagwright as dw
from dagwright.effects.missing import imputation
from dagwright.models.inference.pooling import pool_estimates
from dagwright.models.inference.wald import build_wald_estimate

CONFOUNDED = "x [exposure] y [outcome] c -> {x y} x -> y"
DIAGRAM = dw.parse_diagram(CONFOUNDED)
DRAWN = dw.parse_diagram(f'{CONFOUNDED} R [observes="c"] {{x y}} -> R')


@pytest.fixture(autouse=True)
def use_few_imputations(monkeypatch):
    monkeypatch.setattr(imputation, "MAX_IMPUTATION_COUNT", 5)


def draw_binary(rng, log_odds):
    return 1 * (rng.logistic(size=len(log_odds)) < log_odds)


def simulate_tables(n, compute_outcome=lambda x, c: x + c, seed=0):
    """Return the full table, and a copy in which c is missing for exposed rows with a high outcome."""
    rng = np.random.default_rng(seed)
    c = rng.normal(size=n)
    x = draw_binary(rng, 0.7 * c)
    full = pd.DataFrame({"c": c, "x": x, "y": compute_outcome(x, c) + rng.normal(size=n)})
    return full, full.assign(c=full.c.mask(draw_binary(rng, -1.3 + 1.5 * x * np.tanh(full.y - 1)) == 1))


FULL, INCOMPLETE = simulate_tables(3_000)
SMALL = simulate_tables(300)[1]


def assert_recovers(effect, full_effect):
    assert abs(effect.estimate - full_effect.estimate) < 1.2 * effect.se
    assert abs(effect.missing_data.complete_cases.estimate - full_effect.estimate) > 2 * effect.se


@pytest.mark.parametrize("diagram", [DIAGRAM, DRAWN])
def test_imputation_is_the_default_and_is_stated_first(diagram):
    effect = dw.estimate(diagram, INCOMPLETE)
    assert_recovers(effect, dw.estimate(diagram, FULL))
    assert effect.n == 3_000
    assert effect.to_dict()["missing_data"]["missing"] == {"c": INCOMPLETE.c.isna().sum()}
    assert effect.missing_data.complete_cases.estimate == dw.estimate(DIAGRAM, INCOMPLETE.dropna()).estimate
    first_lines = " ".join(str(effect).splitlines()[:6])
    assert "imputed" in first_lines
    assert "complete cases" in first_lines


def test_imputation_retains_a_curve_and_an_interaction():
    full, incomplete = simulate_tables(3_000, lambda x, c: x * (1 + c) + c**2)
    assert_recovers(dw.estimate(DIAGRAM, incomplete), dw.estimate(DIAGRAM, full))


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_imputation_of_labels(edges):
    full, incomplete = simulate_tables(3_000, lambda x, c: x + 1.5 * (np.digitize(c, edges) == 1))
    labels = pd.Series(np.array(["low", "high", "top"])[np.digitize(full.c, edges)])
    effect = dw.estimate(DIAGRAM, incomplete.assign(c=labels.mask(incomplete.c.isna())))
    assert_recovers(effect, dw.estimate(DIAGRAM, full.assign(c=labels)))


@pytest.mark.parametrize("options", [{"missing_data": "weight"}, {"method": "matching"}, {"method": "ipw"}])
def test_other_methods_recover_the_effect(options):
    assert_recovers(dw.estimate(DRAWN, INCOMPLETE, **options), dw.estimate(DIAGRAM, FULL))


def test_complete_cases_are_used_for_few_missing_values_formulas_and_on_request():
    few = FULL.assign(c=FULL.c.mask(FULL.index % 25 == 0))
    assert dw.estimate(DIAGRAM, few).dropped == 120
    for options in {"missing_data": "complete-case"}, {"outcome_model": "y ~ x + c"}:
        assert dw.estimate(DIAGRAM, SMALL, **options).n == SMALL.c.count()


def test_the_diagram_refuses_biased_methods():
    with pytest.raises(dw.NotIdentifiedError, match=r'y -> R.*missing_data="impute"'):
        dw.estimate(DRAWN, SMALL, missing_data="complete-case")
    with pytest.raises(dw.NotIdentifiedError, match="not recoverable"):
        dw.estimate(dw.parse_diagram(f'{CONFOUNDED} R [observes="c"] {{c y}} -> R'), SMALL)


def test_a_confounder_that_causes_its_missingness_gets_complete_cases():
    table = FULL.assign(c=FULL.c.mask(FULL.c > 0.5))
    effect = dw.estimate(dw.parse_diagram(f'{CONFOUNDED} R [observes="c"] c -> R'), table)
    assert effect.missing_data.method == "complete-case"
    assert effect.population
    assert effect.estimate == dw.estimate(DIAGRAM, table.dropna()).estimate


def test_auxiliary_variables_are_included_unless_they_open_a_path():
    rng = np.random.default_rng(0)
    table = SMALL.assign(proxy=rng.normal(size=300), collider=rng.normal(size=300))
    text = f'{CONFOUNDED} R [observes="c"] y -> R c -> {{proxy collider}} collider <-> R'
    assert dw.estimate(dw.parse_diagram(text), table).missing_data.auxiliary == ("proxy",)


def test_seed_row_order_and_counts():
    effect = dw.estimate(DIAGRAM, SMALL)
    assert dw.estimate(DIAGRAM, SMALL.sample(frac=1, random_state=0)).estimate == pytest.approx(effect.estimate)
    assert 0 < abs(dw.estimate(DIAGRAM, SMALL, seed=1).estimate - effect.estimate) < 0.7 * effect.se
    table = SMALL.assign(c=np.sign(SMALL.c), y=SMALL.y > 0.5)
    counted = table.value_counts(dropna=False).reset_index()
    assert dw.estimate(DIAGRAM, counted, counts="count").se == pytest.approx(dw.estimate(DIAGRAM, table).se)


def test_a_cluster_level_column_is_imputed_once_for_each_cluster():
    rng, site = np.random.default_rng(0), np.arange(400) // 10
    c = rng.normal(size=40)[site]
    x = draw_binary(rng, c)
    table = {"c": np.where((site < 8) | (rng.random(400) < 0.1), np.nan, c), "x": x, "y": x + c + rng.normal(size=400)}
    block = dw.estimate(DIAGRAM, table | {"site": site}, cluster="site")._analysis.rows.block
    assert (pd.Series(block.values["c"]).groupby(block.clusters).nunique() == 1).all()


def test_a_table_past_the_limit_is_sampled_unless_imputation_is_requested(monkeypatch):
    monkeypatch.setattr(imputation, "MAX_DEFAULT_OBSERVATIONS", 200)
    effect = dw.estimate(DIAGRAM, SMALL)
    assert effect.n == 200
    assert "random sample of 200 of the 300" in effect.notes[0]
    assert dw.estimate(DIAGRAM, SMALL, missing_data="impute").n == 300


def test_mediation_curves_and_distributions_are_pooled():
    mediated = dw.parse_diagram("x [exposure] y [outcome] x -> {c y} c -> y")
    dose = dw.parse_diagram("z [exposure] y [outcome] c -> {z y} z -> y")
    results = (
        dw.mediate(mediated, SMALL, mediator="c"),
        dw.dose_response(dose, SMALL.assign(z=np.random.default_rng(1).normal(size=300)), doses=[0, 1]),
        dw.distribution(DIAGRAM, SMALL.assign(y=np.digitize(SMALL.y, [0, 1]))),
    )
    assert all(result.n == 300 and "imputed 5 times" in str(result) for result in results)


def test_tipping_points_match_a_known_shift_of_the_outcome():
    table = FULL[:600].assign(y=FULL.y.mask(FULL.index % 2 == 0))
    effect = dw.estimate(DIAGRAM, table, missing_data="impute", method="regression", flexible=False)
    result = dw.sensitivity(pickle.loads(pickle.dumps(effect)))
    exposed, everyone = result.tipping_points
    assert exposed.to_null == pytest.approx(
        -effect.estimate / (table.y[table.x == 1].isna().mean() * table.y.std()), 0.05
    )
    assert exposed.to_null < exposed.to_limit < 0
    assert everyone.to_null is None
    assert "Tipping points" in str(result)
    assert "missing at random" in dw.plot(result, "tipping-point").description


def build_imputed_tables():
    rng, original = np.random.default_rng(0), SMALL.assign(id=SMALL.index + 1)
    copies = [original.assign(c=original.c.fillna(pd.Series(rng.normal(size=300)))) for _ in range(4)]
    long = pd.concat([each.assign(m=m) for m, each in enumerate([original, *copies])])
    stata = long.rename(columns={"m": "_mi_m", "id": "_mi_id"})
    mice = long.rename(columns={"m": ".imp", "id": ".id"})
    return copies, {
        "mice": mice,
        "mice without the original": mice[mice[".imp"] > 0],
        "flong": stata,
        "mlong": stata[(stata._mi_m == 0) | stata._mi_id.isin(original.id[original.c.isna()])],
        "wide": SMALL.assign(**{f"_{m}_c": each.c for m, each in enumerate(copies, 1)}),
    }


COPIES, IMPUTED_TABLES = build_imputed_tables()


def pool_by_hand(estimates, complete_df):
    values, count = np.array([each.estimate for each in estimates]), len(estimates)
    between = (1 + 1 / count) * values.var(ddof=1)
    variance = np.mean([each.se**2 for each in estimates]) + between
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - between / variance)
    df = 1 / ((between / variance) ** 2 / (count - 1) + 1 / observed_df)
    return values.mean(), variance**0.5, values.mean() + stats.t.ppf(0.975, df) * variance**0.5


@pytest.mark.parametrize("layout", IMPUTED_TABLES)
def test_imputed_tables_are_pooled_by_rubins_rules(layout):
    table = IMPUTED_TABLES[layout].sample(frac=1, random_state=0)
    expected = pool_by_hand([dw.regress(each, "y ~ x + c", errors="model").coefficients["x"] for each in COPIES], 297)
    actual = dw.regress(table, "y ~ x + c", errors="model").coefficients["x"]
    assert (actual.estimate, actual.se, actual.interval[1]) == pytest.approx(expected, rel=1e-5)
    effect = dw.estimate(DIAGRAM, table, flexible=False)
    expected = pool_by_hand([dw.estimate(DIAGRAM, each, flexible=False) for each in COPIES], 297)
    assert (effect.n, effect.estimate, effect.se) == pytest.approx((300, *expected[:2]))


def test_other_analyses_refuse_stacked_imputations():
    with pytest.raises(dw.DataError, match="stacks several imputations"):
        dw.falsify(dw.parse_diagram("c -> x -> y"), IMPUTED_TABLES["mice"])


@pytest.mark.parametrize(("attribute", "options"), [('time="t"', {"horizon": 1}), ('person_time="t"', {})])
def test_an_outcome_with_a_follow_up_time_enters_the_imputation_model(attribute, options):
    rng, full = np.random.default_rng(0), FULL[:1_500]
    times = rng.exponential(size=1_500) / (0.5 * np.exp(full.c))
    full = full.assign(t=np.minimum(times, 2), y=1 * (times < 2))
    incomplete = full.assign(c=full.c.mask(draw_binary(rng, 2.5 * full.x * full.y - 2) == 1))
    diagram = dw.parse_diagram(f"{CONFOUNDED} y [{attribute}]")
    effects = (dw.estimate(diagram, each, scale="ratio", flexible=False, **options) for each in (incomplete, full))
    assert_recovers(*effects)


@pytest.mark.parametrize(("complete_df", "expected_df"), [(2, 2), (4, 3)])
def test_pooling_keeps_the_few_degrees_of_freedom_of_a_small_sample(complete_df, expected_df):
    pooled = pool_estimates([build_wald_estimate(value, 1, complete_df) for value in np.linspace(-1, 1, 20)])
    assert pooled.interval[1] == pytest.approx(stats.t.ppf(0.975, expected_df) * pooled.se)
