import random
from collections import Counter
from math import isclose

import pytest
import statsmodels.formula.api as smf

import dagwright as dw
from dagwright.examples import EXAMPLES_DIRECTORY
from tests.reasoning import oracle

VOTING = EXAMPLES_DIRECTORY / "voting-rights"


def build_formula(y, variables):
    return f"{y} ~ {' + '.join(variables)}"


def generate_models(count, **options):
    for seed in range(count):
        diagram, rng = oracle.build_random_diagram(seed, **options), random.Random(seed)
        nodes = sorted(oracle.list_measured_nodes(diagram), key=diagram.order.index)
        y = nodes.pop(-1 if rng.random() < 0.7 else rng.randrange(len(nodes)))
        yield diagram, y, rng.sample(nodes, rng.randint(1, min(4, len(nodes))))


def compute_true_verdict(model, diagram, x, y, others):
    """Compare the population coefficient with the effect that holds the mediators fixed."""
    given = [*others, *diagram.selected]
    mediators = set(diagram.descendants(x)) & set(diagram.ancestors(y))
    holding = sorted(mediators.intersection(given))
    coefficient, effect = model.compute_coefficient(x, y, given), model.compute_effect(x, y, holding)
    if not isclose(coefficient, effect, rel_tol=1e-8, abs_tol=1e-9):
        return "biased"
    return "direct" if holding else "total"


def test_verdicts_match_exact_linear_algebra():
    verdict_counts = Counter()
    for diagram, y, variables in generate_models(500, selected=0.08):
        model = oracle.LinearModel(diagram)
        for x, term in dw.audit(diagram, build_formula(y, variables)).terms.items():
            others = [name for name in variables if name != x]
            assert term.verdict == compute_true_verdict(model, diagram, x, y, others), (diagram, x)
            assert term.zero == (abs(model.compute_effect(x, y, term.holding)) < 1e-12)
            verdict_counts[term.verdict] += 1
    assert min(verdict_counts[verdict] for verdict in ("total", "direct", "biased")) > 50


def test_repairs_are_valid_and_minimum():
    for diagram, y, variables in generate_models(130, selected=0.05):
        model = oracle.LinearModel(diagram)
        for x, term in dw.audit(diagram, build_formula(y, variables)).terms.items():
            others = set(variables) - {x}
            min_changes = {}
            for controls in oracle.generate_subsets(oracle.list_measured_nodes(diagram, exclude=(x, y))):
                kind = compute_true_verdict(model, diagram, x, y, controls)
                min_changes[kind] = min(min_changes.get(kind, 99), len(others ^ set(controls)))
            for kind, repair in (("total", term.to_total), ("direct", term.to_direct)):
                size = repair and len(repair.add) + len(repair.drop)
                assert size == min_changes.get(kind), (diagram, y, variables, x, kind)
            repairs = term.to_total, term.to_direct, term.to_same_mediators
            for repair in filter(None, (*repairs, term.to_unmediated)):
                repaired_terms = dw.audit(diagram, repair.formula).terms
                assert (repaired_terms[x].verdict, repaired_terms[x].holding) == (repair.effect, repair.holding)
                assert set(repaired_terms) == set(variables) - set(repair.drop) | set(repair.add)
            if term.to_same_mediators:
                assert set(term.holding) <= set(term.to_same_mediators.holding)


def test_each_bias_has_a_witness_path():
    kinds = set()
    for diagram, y, variables in generate_models(600, selected=0.1):
        result = dw.audit(diagram, build_formula(y, variables))
        assert str(result)
        for x, term in result.terms.items():
            if term.verdict != "biased":
                assert (term.bias, term.open_path, term.add) == (None, None, ())
                continue
            path, given = term.open_path, {*variables, *diagram.selected} - {x}
            assert (path.nodes, path.marks) in oracle.list_paths(diagram, (x,), (y,))
            assert oracle.is_open(diagram, (path.nodes, path.marks), given)
            assert set(term.culprits) <= given
            if path.causal:
                descendants = set().union(*(oracle.find_descendants(diagram, n) for n in path.nodes[1:]))
                assert term.culprits[0] in descendants
            assert (term.bias in ("confounding", "reverse causation")) == (not term.culprits)
            kinds.add(term.bias)
    assert len(kinds) == 7


@pytest.mark.parametrize(
    ("edges", "others", "bias", "add", "drop"),
    [
        ("x <- c -> y", "", "confounding", ("c",), ()),
        ("x <-> k <-> y", "+ k", "collider", (), ("k",)),
        ("x -> m -> y m <-> y", "+ m", "mediator-outcome confounding", (), ("m",)),
        ("x -> m -> {y d}", "+ d", "mediator's descendant", (), ("d",)),
        ("y -> d", "+ d", "outcome's descendant", (), ("d",)),
        ("x -> s <- c -> y s [selected]", "", "selection", ("c",), ()),
        ("y -> s s [selected]", "", "selection", (), ()),
    ],
)
def test_bias_kind_and_repair_are_reported(edges, others, bias, add, drop):
    term = dw.audit(dw.parse_diagram(f"x -> y {edges}"), f"y ~ x {others}").terms["x"]
    assert (term.bias, term.add, term.drop) == (bias, add, drop)


def test_case_control_sampling_leaves_only_logit_unbiased():
    diagram = dw.parse_diagram("c -> {x y} x -> y -> s s [selected]")
    logit = dw.audit(diagram, "logit y x c").terms["x"]
    assert (logit.verdict, logit.odds_ratio_only) == ("total", True)
    assert dw.audit(diagram, "probit y x c").terms["x"].bias == "selection"
    assert dw.audit(diagram, "y ~ x", family="logit").terms["x"].add == ("c",)


def test_the_back_door_conditions_are_stricter():
    diagram = dw.parse_diagram("x -> {m y} m -> n -> y n <-> y")
    assert dw.audit(diagram, "y ~ x + m").terms["x"].backdoor
    term = dw.audit(diagram, "y ~ x + m + n").terms["x"]
    assert (term.verdict, term.backdoor) == ("direct", False)


MULTI_COLUMN_DIAGRAM = dw.parse_diagram('case [columns="south, C(year)"] case -> {x y} x -> y')


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        ("y ~ x + case", "total"),
        ("y ~ x + south + C(year)", "total"),
        ("y ~ log(x) * south | year", "total"),
        ("y ~ x | south^year", "total"),
        ("y ~ x + x:south | year", "total"),
        ("probit y x south i.year, vce(cluster judge)", "total"),
        ("reghdfe y c.x##c.x south, absorb(year)", "total"),
        ("y ~ x + south", "biased"),
        ("y ~ x + south + I(year > 1994)", "biased"),
        ("reg y x south, cluster(year)", "biased"),
    ],
)
def test_a_node_blocks_only_with_all_its_columns(model, verdict):
    assert dw.audit(MULTI_COLUMN_DIAGRAM, model).terms["x"].verdict == verdict


def test_partially_included_collider_opens_a_path():
    diagram = dw.parse_diagram('k [columns="a, b"] x -> y x <-> k <-> y')
    term = dw.audit(diagram, "y ~ x + a").terms["x"]
    assert (term.bias, term.drop, term.repair.formula) == ("collider", ("k",), "y ~ x")


def test_only_a_related_fixed_effect_absorbs_a_main_effect():
    edges, model = "z -> {x y} x -> y g -> y", "y ~ x + x:z | g"
    assert dw.audit(dw.parse_diagram(edges), model).terms["x"].add == ("z",)
    assert dw.audit(dw.parse_diagram(f"{edges} g -> z"), model).terms["x"].verdict == "total"


def test_audit_accepts_a_fitted_model():
    data = dw.StructuralModel(dw.parse_diagram("south -> x -> y [beta=1]")).sample(30).to_pandas()
    fit = smf.ols("y ~ x + south", data).fit()
    assert dw.audit(MULTI_COLUMN_DIAGRAM, fit).terms["x"].verdict == "biased"
    grid = dw.audit(MULTI_COLUMN_DIAGRAM, {"fitted": fit, "typed": "y ~ x"}, columns={"case": ["south"]})
    assert [grid[name].terms["x"].verdict for name in ("fitted", "typed")] == ["total", "biased"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ x + suoth", "Did you mean 'south'"),
        (["y ~ x", "y ~ w"], r"Model \(2\)"),
        ("south ~ x + year", "outcome's node"),
        ("y ~ 1", "no variable on its right"),
    ],
)
def test_model_inconsistent_with_diagram_is_rejected(model, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.audit(MULTI_COLUMN_DIAGRAM, model)


def test_model_over_the_node_limit_is_rejected():
    names = [f"v{k}" for k in range(2_001)]
    with pytest.raises(dw.FormulaError, match="2,000 nodes"):
        dw.audit(dw.parse_diagram(f"{{{' '.join(names)}}} -> y"), build_formula("y", names))


def test_verdicts_match_published_section_6_1():
    figures = {1: VOTING / "voting-rights-simple.dag", 2: VOTING / "voting-rights.dag"}
    grid = dw.audit(figures, VOTING / "voting-rights-models.txt")
    assert len(grid.audits) == 14
    for audit in grid:
        expected = "total" if audit.diagram == "1" else "biased"
        assert {term.verdict for term in audit.terms.values()} == {expected}
    background = ("age", "education", "gender", "race")
    assert grid["Table 1 (2)", "2"].terms["democrat"].add == background
    assert grid["Table 2 (4)", "2"].terms["state_court"].add == background
    race = grid["Table 2 (1)", "2"].terms["black"]
    assert race.to_total.drop == ("ideology",)
    assert race.to_direct.add == ("age", "education")
    assert race.to_direct.holding == ("education", "ideology")
