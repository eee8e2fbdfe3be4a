import json
from itertools import product

import numpy as np
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from tests.pitfall_tables import build_binary_table, build_continuous_table

DIAGRAM_TEXT = "dag { x [exposure] y [outcome] x -> y x <-> y }"
CONFOUNDED = dw.parse_diagram(DIAGRAM_TEXT)


@pytest.mark.parametrize("target", ["all", "treated", "untreated"])
def test_bounds_are_the_extremes_over_unobserved_potential_outcomes(target):
    x, y, w = [0, 0, 0, 1, 1, 1], [0, 1, None, 1, 1, 0], [1, 2, 1, 3, 1, 2]
    target_weights = {"all": 1, "treated": np.array(x), "untreated": 1 - np.array(x)}[target] * np.array(w)
    differences = [
        [b - a for a, b in product((0, 1), repeat=2) if observed in (None, (a, b)[arm])]
        for arm, observed in zip(x, y, strict=True)
    ]
    effects = [np.average(combination, weights=target_weights) for combination in product(*differences)]
    for name in ("counts", "weights"):
        result = dw.effect_bounds(CONFOUNDED, {"x": x, "y": y, "w": w}, target=target, **{name: "w"})
        assert (result.low, result.high) == approx((min(effects), max(effects)))
        assert -1 <= result.interval[0] <= result.low < result.high <= result.interval[1] <= 1


def test_interval_is_one_sided_at_each_end_of_wide_bounds():
    result = dw.effect_bounds(CONFOUNDED, build_binary_table().assign(k=100), counts="k")
    se = np.sqrt(0.7 * 0.3 / 4000)
    assert (result.low, result.high) == approx((-0.3, 0.7))
    assert result.interval == approx((-0.3 - 1.645 * se, 0.7 + 1.645 * se), abs=1e-4)


def test_continuous_outcome_requires_limits():
    with pytest.raises(dw.DataError, match="give limits"):
        dw.effect_bounds(CONFOUNDED, build_continuous_table())
    result = dw.effect_bounds(CONFOUNDED, build_continuous_table(), limits=(0, 20))
    assert result.high - result.low == approx(20)


def test_command_gives_bounds_where_the_effect_is_not_identified(tmp_path, capsys):
    diagram, data = tmp_path / "d.dag", tmp_path / "d.csv"
    diagram.write_text(DIAGRAM_TEXT)
    build_binary_table().to_csv(data, index=False)
    assert main(["sensitivity", str(diagram), str(data), "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["high"] == approx(0.7)
    assert output.err
    build_continuous_table().to_csv(data, index=False)
    assert main(["sensitivity", str(diagram), str(data)]) == 1
    assert main(["sensitivity", str(diagram), str(data), "--limits", "0", "20"]) == 0
    assert "With no assumption" in capsys.readouterr().out
