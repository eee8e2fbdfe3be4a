"""Which exposure level the targets "treated" and "untreated" refer to."""

import numpy as np
import pytest

import dagwright as dw

DIAGRAM = dw.parse_diagram("x [exposure]; y [outcome]; c -> {x -> y}")


def build_table(treated, untreated):
    """The effect is 1 in one stratum and 5 in the other, so the ATT is 4 and the ATU is 2."""
    c, x = np.repeat([[0, 0, 1, 1], [1, 0, 1, 0]], [20, 60, 60, 20], axis=1)
    y = x * (1 + 4 * c) + np.tile([-1, 1], 80)
    return {"c": c, "x": [treated if is_treated else untreated for is_treated in x], "y": y}


@pytest.mark.parametrize(
    ("treated", "untreated"),
    [
        ("treated", "untreated"),
        ("Drug", "Placebo"),
        ("case", "control"),
        ("1. Coaching", "2. Control group"),
        ("Current smoker", "Non-smoker"),
        ("insured", "uninsured"),
        ("intervention", "leaflet"),
        ("aspirin", "no aspirin"),
        ("early surgery", "usual care"),
        ("ja", "nein"),
        (True, False),
        (-5, 0),
        (1, -1),
    ],
)
def test_labels_identify_the_treated_level(treated, untreated):
    for target, expected, level in (("treated", 4, treated), ("untreated", 2, untreated)):
        effect = dw.estimate(DIAGRAM, build_table(treated, untreated), target=target)
        assert effect.estimate == pytest.approx(expected)
        assert f"among those whose x is {level}" in " ".join(str(effect).split())


@pytest.mark.parametrize("levels", [("A", "B"), (1, 2), ("drug", "surgery"), ("placebo", "no drug"), ("f", "m")])
def test_uninformative_labels_need_a_contrast(levels):
    table = build_table(*levels)
    with pytest.raises(dw.DagwrightError, match=r"which level of x is the treatment.*contrast="):
        dw.estimate(DIAGRAM, table, target="treated")
    assert dw.estimate(DIAGRAM, table, target="treated", contrast=levels[::-1]).estimate == pytest.approx(4)


def test_true_effect_uses_the_same_treated_level():
    model = dw.StructuralModel.fit(DIAGRAM, build_table("drug", "placebo"), formulas="y ~ x * c")
    assert model.effect(target="treated").value == pytest.approx(4, abs=0.02)


def test_categorical_node_and_control_equal_a_categorical_column():
    rng = np.random.default_rng(0)
    c = rng.integers(6, size=600)
    x = rng.random(600) < 0.3 + 0.4 * (c % 2)
    table = {"c": c, "x": x, "y": x + 3 * (c % 2) + rng.normal(size=600)}
    marked, declared = (dw.parse_diagram(f"{DIAGRAM.source}; c [{a}]") for a in ("categorical", 'columns="C(c)"'))
    expected = dw.estimate(declared, table, flexible=False).estimate
    assert dw.estimate(marked, table, flexible=False).estimate == expected
    assert dw.estimate(DIAGRAM, table, controls="C(c)", flexible=False).estimate == expected
    report = dw.report(DIAGRAM, table, controls=["C(c)"], flexible=False)
    assert (report.results["effect"].estimate, report.missing) == (expected, {})
    assert "--controls 'C(c)'" in report.command
