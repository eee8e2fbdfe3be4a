"""Fixed effects in the audit, and covariates for parallel trends, against simulated panels."""

from itertools import combinations

import numpy as np
import pytest

import dagwright as dw

PANEL = 'x [exposure] y [outcome] u [latent, constant_within="state"] {u year} -> {x y} x -> y '
WITHIN = "y ~ x | state + year"


@pytest.mark.parametrize(
    ("extra", "model", "expected"),
    [
        ("", WITHIN, None),
        ("", "regress y x i.state i.year", None),
        ("", "y ~ x | state^year", None),
        ("", "regress y x i.year if state == 3", None),
        ("", "y ~ x + state + C(year)", "confounding"),
        ("", "lmer(y ~ x + factor(year) + (1 | state))", "confounding"),
        ('state [constant_within="county"]', "y ~ x | county + year", None),
        ("w [latent] w -> {x y}", WITHIN, "confounding"),
        ("x -> x [lag=1]", WITHIN, None),
        ("y -> x [lag=1]", WITHIN, "feedback"),
        ("y -> w [lag=1] w -> x [lag=1]", WITHIN, "feedback"),
        ("x -> y [lag=1]", WITHIN, "carry-over"),
        ("w -> {x y} w -> w [lag=1]", "y ~ x + w | state + year", None),
        ("a [latent] b [latent] a -> {u x} b -> {u y}", WITHIN, "confounding"),
    ],
)
def test_audit_of_fixed_effects(extra, model, expected):
    assert dw.audit(dw.parse_diagram(PANEL + extra), model).terms["x"].bias == expected


@pytest.mark.parametrize(
    ("model", "expected"), [("reg D.y D.x i.year", "total"), ("reg y D.x i.year", "biased"), ("reg D.y D.x", "biased")]
)
def test_first_differences_block_what_fixed_effects_do(model, expected):
    assert dw.audit(dw.parse_diagram(PANEL), model).terms["D.x"].verdict == expected


def test_repair_adds_fixed_effects_unless_there_is_feedback():
    repair = dw.audit(dw.parse_diagram(PANEL), "regress y x i.year").terms["x"].repair
    assert repair.formula == "regress y x i.year i.state"
    assert dw.audit(dw.parse_diagram(PANEL + "y -> x [lag=1]"), "regress y x i.year").terms["x"].repair is None


def test_warning_and_suggestions():
    assert "staggered adoption" in " ".join(dw.audit(dw.parse_diagram(PANEL), WITHIN).notes)
    diagram = dw.parse_diagram("x [exposure] y [outcome] u [latent] state -> u -> {x y} x -> y")
    assert 'constant_within="state"' in " ".join(dw.audit(diagram, "y ~ x | state").notes)
    assert 'constant_within="state"' in dw.identify(diagram).explanation


def test_identify_mentions_the_design_only_if_it_applies():
    assert "difference-in-differences" in dw.identify(dw.parse_diagram(PANEL)).explanation
    assert "panel data can identify it" in dw.identify(dw.parse_diagram(PANEL)).verdict
    assert "adjusting for c" in dw.identify(dw.parse_diagram(PANEL + "c -> {x y}")).designs["did"]
    assert "did" not in dw.identify(dw.parse_diagram(PANEL + "x <-> y")).designs


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("c -> y", ()),
        ("u -> c -> y", ("c",)),
        ("u -> m x -> m -> y", ()),
        ("u -> c -> y c <-> y", ()),
        ("x -> x [lag=1] x -> y [lag=1] c -> x [lag=1] c -> y", ("c",)),
        ('shock [latent, constant_within="year"] shock -> {x y}', ()),
    ],
)
def test_choice_of_covariates(extra, expected):
    assert estimate_on_noise(extra).controls == expected


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ("w [latent] w -> {x y}", {}, "w is unmeasured"),
        ("x <-> y", {}, "constant_within"),
        ("y -> x [lag=1]", {}, "Earlier values of y"),
        ("c -> {x y} x -> c [lag=1]", {}, "x also affects it"),
        ("x -> m -> y", {"controls": ["m"]}, "x affects m"),
        ("u -> c -> {x y} c <-> y", {}, "parallel trends"),
    ],
)
def test_refusals(extra, options, message):
    with pytest.raises(dw.NotIdentifiedError, match=message):
        estimate_on_noise(extra, **options)


def estimate_on_noise(extra, **options):
    state, year = np.divmod(np.arange(300), 3)
    data = dict(zip("cmy", np.random.default_rng(0).normal(size=(3, 300)), strict=True))
    data |= {"state": state, "year": year, "x": 1 * (year > state % 3)}
    return dw.difference_in_differences(dw.parse_diagram(PANEL + extra), data, unit="state", period="year", **options)


def simulate_random_panel(rng, unit_count=4_000, period_count=4):
    """Return a random diagram, a panel from it, and the effect on the treated.

    Each covariate is measured or not, and unit-level or autocorrelated. The effects of unit-level nodes on y grow over
    time, unless they are declared constant or descend from such a node, as the method assumes.
    """
    order, lines = (
        ["u", "a", "b", "c", "d", "x", "m", "y"],
        ['x [exposure] y [outcome] u [latent, constant_within="id"]'],
    )
    edges = {pair: rng.choice([-0.7, 0.7]) for pair in combinations(order, 2) if rng.random() < 0.4}
    edges |= {("u", "x"): 0.7, ("u", "y"): 1.0, ("x", "y"): 1.0}
    latent = [name for name in "abcdm" if rng.random() < 0.2]
    lines += [f"{name} [latent]" for name in latent] + [f"{tail} -> {head}" for tail, head in edges]
    diagram, values = dw.parse_diagram("\n".join([*order, *lines])), {}
    periods, constant = np.arange(period_count), {"u", *diagram.descendants("u")}
    for node in order:
        parents = {tail: weight for (tail, head), weight in edges.items() if head == node}
        is_unit_level = node == "u" or (node in "ab" and all(values[tail].shape[1] == 1 for tail in parents))
        noise = rng.normal(size=(unit_count, 1 if is_unit_level else period_count)).cumsum(axis=1) / 2
        grows = {t: node == "y" and values[t].shape[1] == 1 and t not in constant for t in parents}
        mean = sum((w * values[t] * (1 + periods if grows[t] else 1) for t, w in parents.items()), 0 * noise)
        values[node] = mean + noise
        if node == "x":
            adopts = rng.logistic(size=(unit_count, period_count)) < mean - 1.5
            values[node] = np.maximum.accumulate(adopts & (periods > 0), axis=1) * 1.0
    data = {n: np.broadcast_to(v, (unit_count, period_count)).ravel() for n, v in values.items() if n not in latent}
    data["id"], data["t"] = np.divmod(np.arange(unit_count * period_count), period_count)
    return diagram, data, 1 + edges.get(("x", "m"), 0) * edges.get(("m", "y"), 0)


def test_chosen_covariates_remove_the_bias_in_random_diagrams():
    chosen_errors, unadjusted_errors = [], []
    for seed in range(60):
        diagram, data, expected = simulate_random_panel(np.random.default_rng(seed))
        try:
            result = dw.difference_in_differences(diagram, data, unit="id", period="t")
        except dw.NotIdentifiedError:
            result = None
        else:
            chosen_errors.append((result.estimate - expected) / result.se)
        if result is None or result.controls:
            unadjusted = dw.difference_in_differences(dw.parse_diagram("x -> y"), data, "x", "y", unit="id", period="t")
            unadjusted_errors.append((unadjusted.estimate - expected) / unadjusted.se)
    assert len(chosen_errors) > 40
    assert np.abs(chosen_errors).max() < 3.5
    assert np.mean(np.abs(unadjusted_errors) > 3.5) > 0.4
