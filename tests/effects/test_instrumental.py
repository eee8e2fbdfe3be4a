import json
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import dagwright as dw
from dagwright.cli.app import main

ONE_INSTRUMENT = dw.parse_diagram("dag { x [exposure] y [outcome] z -> x -> y x <-> y }")
DIAGRAM_TEXT = "dag { x [exposure] y [outcome] c -> {z x y} {z v} -> x -> y x <-> y }"
TWO_INSTRUMENTS = dw.parse_diagram(DIAGRAM_TEXT)


def simulate_data(n=4_000, strength=1.0, seed=0):
    rng = np.random.default_rng(seed)
    c, v, unmeasured = rng.normal(size=(3, n))
    z = c + rng.normal(size=n)
    x = strength * (z + 0.5 * v) + c + unmeasured + rng.normal(size=n)
    y = 2 * x + c + unmeasured + rng.normal(size=n) * (1 + abs(v))
    extras = {"w": rng.integers(1, 4, n), "g": rng.integers(0, 200, n)}
    return pd.DataFrame({"c": c, "v": v, "z": z, "x": x, "y": y, **extras})


def estimate_iv(diagram, data, **options):
    return dw.estimate(diagram, data, method="iv", **{"flexible": False} | options)


def flatten_text(result):
    return " ".join(str(result).split())


def compute_reference_2sls(data, outcome, columns, instruments, weights, clusters):
    """Two-stage least squares and its sandwich, from the textbook matrix formulas."""
    x, z = (data.assign(one=1)[[*names, "c", "one"]].to_numpy() for names in (columns, instruments))
    w = np.ones((len(data), 1)) if weights is None else data[[weights]].to_numpy()
    fitted = w * z @ np.linalg.solve(z.T @ (w * z), z.T @ (w * x))
    bread = np.linalg.inv(fitted.T @ x)
    slopes = bread @ fitted.T @ outcome
    residuals, root = np.array(outcome - x @ slopes), np.sqrt(w)
    basis = np.linalg.qr(root * z)[0]
    if clusters:  # CR2
        for rows in data.groupby(clusters).indices.values():
            values, vectors = np.linalg.eigh(np.eye(len(rows)) - basis[rows] @ basis[rows].T)
            residuals[rows] = vectors * values**-0.5 @ vectors.T @ (root[rows, 0] * residuals[rows]) / root[rows, 0]
    else:  # HC2
        residuals /= np.sqrt(1 - (basis**2).sum(axis=1))
    scores = pd.DataFrame(fitted * residuals[:, None])
    scores = scores.groupby(data[clusters] if clusters else data.index).sum().to_numpy()
    covariance = bread @ scores.T @ scores @ bread.T
    return slopes[: len(columns)], covariance[: len(columns), : len(columns)]


@pytest.mark.parametrize("names", [["z"], ["v", "z"]], ids=str)
@pytest.mark.parametrize(("weights", "cluster"), [(None, None), ("w", None), ("w", "g")])
def test_all_statistics_match_the_matrix_formulas(names, weights, cluster):
    data = simulate_data()
    result = estimate_iv(TWO_INSTRUMENTS, data, instruments=names, weights=weights, cluster=cluster)

    def compute_wald(outcome):
        slopes, covariance = compute_reference_2sls(data, outcome, names, names, weights, cluster)
        return slopes @ np.linalg.solve(covariance, slopes)

    (slope,), covariance = compute_reference_2sls(data, data.y, ["x"], names, weights, cluster)
    assert result.estimate == approx(slope)
    assert result.se == approx(math.sqrt(covariance[0, 0]), rel=2e-3)
    assert result.details.f == approx(compute_wald(data.x) / len(names), rel=2e-3)
    ((low, high),) = result.details.anderson_rubin
    critical = stats.chi2.ppf(0.95, len(names))
    assert compute_wald(data.y - low * data.x) == approx(compute_wald(data.y - high * data.x), rel=1e-4)
    assert 0.999 * critical <= compute_wald(data.y - low * data.x) < 1.12 * critical


def test_two_stages_have_an_intercept():
    data = {"z": [0, 0, 1, 1], "x": [1, 3, 3, 5], "y": [13, 19, 17, 23]}
    result = dw.estimate(ONE_INSTRUMENT, data, method="iv")
    assert (result.estimate, result.unadjusted) == approx((2, 2.5))


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ("z -> {x y}", {}, "has no instrument"),
        ("z -> {x y}", {"instruments": "z"}, "z -> y is open"),
        ("c -> {z y} z -> x", {"controls": []}, "It would with c as covariates"),
        ("z -> x", {"controls": ["z"]}, "both instrument and covariate"),
    ],
)
def test_invalid_instrument_raises_with_the_reason(edges, options, message):
    diagram = dw.parse_diagram(f"dag {{ x [exposure] y [outcome] x -> y x <-> y {edges} }}")
    with pytest.raises(dw.NotIdentifiedError, match=message):
        estimate_iv(diagram, simulate_data(50), **options)


def test_descendant_of_the_exposure_is_an_instrument_only_on_request():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] x -> {y z} }")
    with pytest.raises(dw.NotIdentifiedError, match="x itself affects z"):
        estimate_iv(diagram, simulate_data(200))
    assert "only if every effect" in flatten_text(estimate_iv(diagram, simulate_data(200), instruments="z"))


def test_default_uses_every_available_instrument():
    result = estimate_iv(TWO_INSTRUMENTS, simulate_data())
    assert (result.details.instruments, result.controls) == (("v", "z"), ("c",))
    assert result.details.agreement_p > 0.05
    fewer = estimate_iv(TWO_INSTRUMENTS, simulate_data().drop(columns="z"))
    assert (fewer.details.instruments, fewer.controls) == (("v",), ())
    assert "Not used as instruments" in flatten_text(fewer)


@pytest.mark.parametrize("names", [["z"], ["v", "z"]], ids=str)
def test_weak_instrument_confidence_sets_keep_coverage(names):
    results = [estimate_iv(TWO_INSTRUMENTS, simulate_data(300, 0.01, seed), instruments=names) for seed in range(40)]
    assert sum(result.interval[0] <= 2 <= result.interval[1] for result in results) >= 36
    assert sum(result.interval == (-math.inf, math.inf) for result in results) >= 32
    assert any(len(result.details.anderson_rubin) > 1 for result in results)
    assert all((result.p < 0.05) >= (result.interval[0] > 0) for result in results)
    assert flatten_text(results[0]).startswith("The instrument is too weak to give a point estimate")
    json.dumps(results[0].to_dict(), allow_nan=False)


def test_failed_overidentification_test_is_reported():
    data = simulate_data()
    result = estimate_iv(TWO_INSTRUMENTS, data.assign(y=data.y + data.v))
    assert (result.details.anderson_rubin, result.details.agreement_p < 1e-6) == ((), True)
    assert result.interval == result.details.wald
    assert "The instruments disagree" in flatten_text(result)


def test_complier_effects_are_exact_on_both_scales():
    # 20% are never-takers and 30% always-takers; the compliers' risk goes from 0.2 to 0.6.
    cells = [(0, 0, 1, 15), (0, 0, 0, 55), (0, 1, 1, 27), (0, 1, 0, 3)]
    cells += [(1, 0, 1, 5), (1, 0, 0, 15), (1, 1, 1, 57), (1, 1, 0, 23)]
    data = pd.DataFrame(cells, columns=["z", "x", "y", "k"])
    result = estimate_iv(ONE_INSTRUMENT, data, counts="k")
    assert (result.estimate, result.details.compliers) == approx((0.4, 0.5))
    assert "(about 50% of all)" in flatten_text(result)
    ratio = estimate_iv(ONE_INSTRUMENT, data, counts="k", scale="ratio")
    assert ratio.estimate == approx(3)
    assert 1 < ratio.interval[0] < 3 < ratio.interval[1]
    assert estimate_iv(ONE_INSTRUMENT, data, counts="k", scale="ratio", contrast=(1, 0)).estimate == approx(1 / 3)
    repeated = estimate_iv(ONE_INSTRUMENT, data.loc[data.index.repeat(data.k)])
    assert (result.se, *result.interval) == approx((repeated.se, *repeated.interval))


def test_full_compliance_is_a_comparison_of_means():
    data = simulate_data(500).assign(z=lambda t: t.z > 0, x=lambda t: t.z)
    result = estimate_iv(ONE_INSTRUMENT, data)
    assert (result.estimate, result.details.f) == (approx(result.unadjusted), math.inf)
    assert result.interval == approx(result.details.wald)


def test_contrast_rescales_the_slope_in_any_units():
    data = simulate_data(500)
    slope = estimate_iv(TWO_INSTRUMENTS, data, instruments="z")
    transformed = data.assign(z=data.z * 1e6 + 1e9, y=data.y + 1e8)
    result = estimate_iv(TWO_INSTRUMENTS, transformed, instruments="z", contrast=(1, -1))
    assert result.estimate == approx(-2 * slope.estimate)
    assert result.interval == approx([-2 * limit for limit in slope.interval[::-1]])


def test_subgroups_equal_separate_fits():
    data = simulate_data().assign(b=lambda t: t.g % 2, y=lambda t: t.y + t.x * t.b)
    result = estimate_iv(dw.parse_diagram(DIAGRAM_TEXT.replace("c ->", "b -> y c ->")), data, by="b")
    for group in result.groups:
        separate = estimate_iv(TWO_INSTRUMENTS, data[data.b == group.group])
        assert (group.estimate, group.se) == approx((separate.estimate, separate.se), rel=1e-4)
    (difference,) = result.variation[0].differences
    assert difference.se == approx(math.hypot(*(group.se for group in result.groups)))
    assert result.variation[0].p < 1e-6


def test_formula_covariates_and_categorical_instrument_match_the_matrix_formula():
    data = simulate_data().assign(z=lambda t: pd.qcut(t.z, 10, labels=list("abcdefghij")))
    result = estimate_iv(TWO_INSTRUMENTS, data, instruments="z", outcome_model="y ~ x + c", jackknife=False)
    dummies = pd.get_dummies(data.z, drop_first=True, dtype=float)
    wide = pd.concat([data.drop(columns=["g"]), dummies.add_prefix("z")], axis=1)
    names = [f"z{level}" for level in dummies]
    assert result.estimate == approx(compute_reference_2sls(wide, data.y, ["x"], names, None, None)[0][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "treated"}, "among the compliers"),
        ({"family": "poisson"}, "is linear"),
        ({"exposure_model": "x ~ z"}, "not used"),
        ({"outcome_model": "y ~ x * c"}, "once and untransformed"),
        ({"scale": "ratio", "contrast": (0, 1)}, "binary exposure"),
    ],
)
def test_unsupported_options_raise(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        estimate_iv(TWO_INSTRUMENTS, simulate_data(100), **options)


def test_irrelevant_instrument_is_named():
    data = simulate_data(100)
    with pytest.raises(dw.DataError, match="z is determined by c"):
        estimate_iv(TWO_INSTRUMENTS, data.assign(z=2 * data.c), instruments="z")
    with pytest.raises(dw.DataError, match="is not associated with x"):
        estimate_iv(ONE_INSTRUMENT, {"z": [0, 0, 1, 1], "x": [1, 4, 2, 3], "y": [1, 5, 2, 3]})


def test_command_estimates_with_an_instrument_and_analyses_its_sensitivity(tmp_path, capsys):
    (tmp_path / "d.dag").write_text(DIAGRAM_TEXT)
    simulate_data(500).to_csv(tmp_path / "d.csv", index=False)
    files = [str(tmp_path / name) for name in ("d.dag", "d.csv")]
    assert main(["estimate", *files, "--method", "iv", "--instruments", "z", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["details"]["weak"] is False
    assert main(["sensitivity", *files, "--method", "iv"]) == 0
    assert "of both the instruments and y" in " ".join(capsys.readouterr().out.split())
