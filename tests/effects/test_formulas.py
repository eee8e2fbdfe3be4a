"""Any identified formula, against exact populations and the jackknife."""

from collections import Counter
from random import Random

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from benchmarks.coverage import formulas as generators
from benchmarks.coverage.formulas import FRONT_DOOR, NAPKIN, RECANTING
from tests.reasoning.population import Population, build_random_admg


def simulate_table(simulate, *size, seed=0):
    return pd.DataFrame(simulate(np.random.default_rng(seed), *size))


def tabulate_population(population):
    table = pd.DataFrame(population.build_table())
    return table.assign(count=(table["count"] * 1e13).round())


def compute_true_effect(population, x, y, holding=(), given=()):
    low, high = (population.compute_probability({y: 1}, {x: v, **dict(holding)}, given) for v in (0, 1))
    return high - low


def generate_non_adjustment_queries(count):
    random = Random(5)
    while count:
        diagram = build_random_admg(random, 5, arrows=0.55, bidirected=0.25)
        x, *held, y = sorted(random.sample(diagram.nodes, random.choice([2, 3])), key=diagram.order.index)
        identification = dw.identify(diagram, x, y, held)
        if identification and identification.strategy != "adjustment":
            count -= 1
            yield diagram, x, y, dict.fromkeys(held, 1)


def test_every_strategy_is_exact_on_populations():
    methods = Counter()
    for seed, (diagram, x, y, holding) in enumerate(generate_non_adjustment_queries(45)):
        population = Population(diagram, seed)
        query = diagram, tabulate_population(population), x, y
        result = dw.estimate(*query, holding=holding, counts="count")
        plug_in = dw.estimate(*query, holding=holding, counts="count", method="formula")
        expected = compute_true_effect(population, x, y, holding)
        assert (result.estimate, plug_in.estimate) == approx((expected, expected), abs=1e-7)
        # Sequential regression and the plug-in estimator share no code for their standard errors.
        assert result.se == approx(plug_in.se, rel=1e-4, abs=1e-12)
        methods[result.method] += 1
    assert methods.keys() == {"front-door", "g-formula", "formula"}


def test_subgroup_effects_are_exact_on_populations_or_raise():
    estimated_count = 0
    for seed, (diagram, x, y, holding) in enumerate(generate_non_adjustment_queries(45)):
        population = Population(diagram, seed)
        for by in sorted(set(diagram.nodes) - {x, y, *holding})[:2]:
            try:
                result = dw.estimate(
                    diagram, tabulate_population(population), x, y, holding=holding, counts="count", by=by
                )
            except (dw.NotIdentifiedError, dw.NotSupportedError):
                continue
            expected = [compute_true_effect(population, x, y, holding, {by: value}) for value in (0, 1)]
            assert [group.estimate for group in result.groups] == approx(expected, abs=1e-7)
            assert result.estimate == approx(compute_true_effect(population, x, y, holding), abs=1e-7)
            estimated_count += 1
    assert estimated_count > 10


def test_att_and_atu_are_exact_or_raise():
    methods = Counter()
    for seed, (diagram, x, y, holding) in enumerate(generate_non_adjustment_queries(45)):
        population, side = Population(diagram, seed), seed % 2
        options = {"holding": holding, "counts": "count", "target": ("untreated", "treated")[side]}
        try:
            result = dw.estimate(diagram, tabulate_population(population), x, y, **options)
        except dw.DagwrightError:
            continue
        if set(holding).isdisjoint(diagram.ancestors(x)):
            # Intervening on x replaces only its equation, which still gives the natural value `side`.
            propensity = population.probability_tables[x][tuple(population.grid[c] for c in population.causes[x])]
            joints = [population.compute_joint({x: v, **holding}) * abs(1 - side - propensity) for v in (0, 1)]
            low, high = ((joint * population.grid[y]).sum() / joint.sum() for joint in joints)
            assert result.estimate == approx(high - low, abs=1e-7)
            methods[result.method] += 1
    assert methods.keys() == {"front-door", "g-formula"}


def test_napkin_formula_is_exact():
    diagram = dw.parse_diagram("dag { w -> z -> t -> r; w <-> t; w <-> r }")
    population = Population(diagram, 3)
    result = dw.estimate(diagram, tabulate_population(population), "t", "r", counts="count")
    assert (result.method, result.estimate) == ("formula", approx(compute_true_effect(population, "t", "r")))
    assert abs(result.estimate - result.unadjusted) > 1e-4
    assert "Σ" in repr(result)


def compute_napkin_effect(table):
    """The effect on a continuous outcome, with `w` as the weight of each row."""
    weights = table.groupby(["a", "b", "x"])["w"].sum()
    means = (table["w"] * table["y"]).groupby([table[n] for n in "abx"]).sum() / weights
    joint = weights / weights.groupby(["a", "b"]).transform("sum") * weights.groupby("a").transform("sum")
    within = (joint * means).groupby(["b", "x"]).sum() / joint.groupby(["b", "x"]).sum()
    return float(within.unstack().diff(axis=1)[1] @ weights.groupby("b").sum() / weights.sum())


def test_weights_and_clusters_match_the_jackknife():
    table = simulate_table(generators.add_clusters(generators.simulate_napkin))
    table["w"] = 1 + table["a"] + (table["y"] > 1)
    result = dw.estimate(NAPKIN, table, weights="w", cluster="group")
    leave_one_out = [compute_napkin_effect(table[table["group"] != group]) for group in range(50)]
    assert result.estimate == approx(compute_napkin_effect(table))
    assert result.se == approx(np.std(leave_one_out) * 49**0.5, rel=0.04)


def test_estimate_is_equivariant_to_outcome_origin_and_units():
    table = simulate_table(generators.simulate_napkin)
    original, transformed = (dw.estimate(NAPKIN, t) for t in (table, table.assign(y=1e6 - 3 * table["y"])))
    assert (transformed.estimate, transformed.se) == approx((-3 * original.estimate, 3 * original.se))


def test_required_empty_cell_is_named():
    table = simulate_table(generators.simulate_napkin).replace({"a": {0: "low", 1: "high"}})
    with pytest.raises(dw.NoOverlapError, match=r"a = 'low' and b = 1"):
        dw.estimate(NAPKIN, table.query("not (a == 'low' and b == 1)"))


def test_sparse_cells_are_named():
    assert "under 5 observations: (a = 0, b = 1, x = 0)" in " ".join(
        dw.estimate(NAPKIN, simulate_table(generators.simulate_napkin, 60)).notes
    )


def test_node_of_several_columns_is_one_variable():
    table = simulate_table(generators.simulate_napkin, 2_000).assign(c=lambda t: t.index % 2)
    split = dw.parse_diagram('dag { x [exposure] y [outcome] a [columns="a, c"] a -> b -> x -> y a <-> x a <-> y }')
    merged = table.assign(a=table["a"].astype(str) + "/" + table["c"].astype(str))
    assert dw.estimate(split, table).estimate == approx(dw.estimate(NAPKIN, merged).estimate)


@pytest.mark.parametrize(
    ("diagram", "simulate", "holding"),
    [
        (NAPKIN, generators.simulate_napkin, None),
        (FRONT_DOOR, generators.simulate_front_door, None),
        (RECANTING, generators.simulate_recanting_witness, {"m": 1}),
    ],
)
def test_counts_equal_shuffled_rows_and_probabilities_sum_to_one(diagram, simulate, holding):
    table = simulate_table(simulate, 800).assign(times=lambda t: 1 + t.index % 3)
    counted = dw.estimate(diagram, table, holding=holding, counts="times")
    shuffled = table.loc[table.index.repeat(table["times"])].sample(frac=1, random_state=0)
    repeated = dw.estimate(diagram, shuffled, holding=holding)
    assert (counted.estimate, counted.se) == approx((repeated.estimate, repeated.se), rel=1e-7)
    ordinal = table.assign(y=pd.qcut(table["y"], 3, labels=["a", "b", "c"]))
    levels = dw.distribution(diagram, ordinal, holding=holding).levels
    assert sum(level.chances[1].estimate for level in levels) == approx(1)
    assert levels[0].contrasts[0].estimate < 0 < levels[2].contrasts[0].estimate


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "treated"}, dw.DagwrightError, "option target"),
        ({"exposure_model": "x ~ b"}, dw.DagwrightError, "option exposure_model"),
        ({"outcome_model": "y ~ x"}, dw.DagwrightError, "option outcome_model"),
        ({"flexible": False}, dw.DagwrightError, "option flexible"),
        ({"method": "ipw"}, dw.NotIdentifiedError, "a formula does"),
        ({"by": "y"}, dw.NotIdentifiedError, "does not precede the exposure"),
    ],
)
def test_unsupported_options_raise(options, error, message):
    with pytest.raises(error, match=message):
        dw.estimate(NAPKIN, simulate_table(generators.simulate_napkin), **options)


def test_continuous_variable_in_a_general_formula_is_named():
    table = simulate_table(generators.simulate_napkin).assign(a=np.linspace(0, 1, 400))
    with pytest.raises(dw.NotSupportedError, match="a is continuous"):
        dw.estimate(NAPKIN, table)


@pytest.mark.parametrize("simulate", [generators.simulate_napkin, generators.simulate_front_door_dose])
def test_effect_with_no_causal_path_is_zero(simulate):
    result = dw.estimate(dw.parse_diagram("dag { x <-> y }"), simulate_table(simulate), "x", "y")
    assert (result.estimate, result.se) == approx((0, 0))
    assert "no causal path" in " ".join(result.notes)


def test_partitioned_data_match_in_memory_results():
    def compute_estimates(prepare):
        tables = [
            prepare(simulate_table(simulate, 400))
            for simulate in (
                generators.simulate_napkin,
                generators.simulate_front_door,
                generators.simulate_recanting_witness,
            )
        ]
        results = [
            dw.estimate(NAPKIN, tables[0]),
            dw.estimate(FRONT_DOOR, tables[1]),
            dw.estimate(RECANTING, tables[2], holding={"m": 1}),
        ]
        return [value for result in results for value in (result.estimate, result.se)]

    partitioned = compute_estimates(lambda table: dd.from_pandas(table, npartitions=2))
    assert partitioned == approx(compute_estimates(lambda table: table), rel=1e-7)
