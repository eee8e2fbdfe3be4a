"""Survey designs, against R's survey package (fixtures/survey.R) and against simulated truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import t as student

import dagwright as dw
from dagwright.cli.app import main
from tests.tables.samples import force_streaming

FIXTURES = Path(__file__).parent / "fixtures"
DATA = pd.read_csv(FIXTURES / "survey.csv")
REFERENCE = pd.read_csv(FIXTURES / "survey-reference.csv", index_col="name")
DESIGN = {"weights": "w", "strata": "stratum", "cluster": "psu"}
SVYSET = "svyset psu [pw=w], strata(stratum)"
DIAGRAM = dw.parse_diagram("age -> {x y}; x -> y; x [exposure]; y [outcome]")
LONELY = DATA[(DATA.stratum > 2) | (DATA.psu == 1)]


def assert_matches_r(fit, name):
    actual, expected = fit.coefficients["x"], REFERENCE.loc[name]
    assert (actual.estimate, actual.se) == approx((expected.estimate, expected.se), rel=1e-4), name


def get_critical_value(estimate):
    return (estimate.interval[1] - estimate.estimate) / estimate.se


def test_r_script_gives_the_estimates_errors_and_df_of_r():
    fits = dw.regress(DATA, FIXTURES / "survey-models.R")
    for fit, name in zip(fits, REFERENCE.index, strict=True):
        assert_matches_r(fit, name)
        assert get_critical_value(fit.coefficients["x"]) == approx(student.isf(0.025, REFERENCE.df[name]), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "table", "formula", "options"),
    [
        ("logit", DATA, "event ~ x + age", {}),
        ("missing", DATA, "y ~ x + income", {}),
        ("stratum_effects", DATA, "y ~ x + stratum", {}),
        ("subpopulation", DATA, "y ~ x + age", {"subpopulation": "region == 'north' & age > 30"}),
        ("subset_argument", DATA.assign(north=DATA.region == "north"), "y ~ x + age", {"subpopulation": "north"}),
        ("subset_argument", DATA.assign(w=DATA.w * (DATA.region == "north")), "y ~ x + age", {}),
        ("linear", DATA.assign(stratum="s" + DATA.stratum.astype(str)), "y ~ x + age", {}),
        ("fpc", DATA, "y ~ x", {"fpc": "psu_count"}),
        ("elements", DATA, "y ~ x + age", {"fpc": "fraction", "cluster": None}),
        ("centered", LONELY, "y ~ x + age", {}),
        ("scaled", LONELY, "y ~ x + age", {"single_psu": "scaled"}),
    ],
)
def test_options_match_r_in_memory_and_in_a_stream(name, table, formula, options, tmp_path, monkeypatch):
    assert_matches_r(dw.regress(table, formula, **DESIGN | options), name)
    table.to_csv(tmp_path / "data.csv", index=False)
    force_streaming(monkeypatch)
    assert_matches_r(dw.regress(tmp_path / "data.csv", formula, **DESIGN | options), name)


def test_dask_gives_the_same_effect():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)
    expected = dw.estimate(DIAGRAM, DATA, subpopulation="age > 30", flexible=False, **DESIGN)
    actual = dw.estimate(DIAGRAM, frame, subpopulation="age > 30", flexible=False, **DESIGN)
    assert actual.interval == approx(expected.interval)


@pytest.mark.parametrize(
    ("name", "table", "text"),
    [
        ("logit", DATA, f"{SVYSET} vce(linearized) singleunit(missing) || _n\nsvy linearized: logit event x age"),
        ("subpopulation", DATA, f'{SVYSET}\nsvy, subpop(if region == "north" & age > 30): reg y x age'),
        (
            "subset_argument",
            DATA.assign(s=np.where(DATA.region == "north", 2, 0)),
            f"{SVYSET}\nsvy, sub(s): reg y x age",
        ),
        ("fpc", DATA, f"{SVYSET} fpc(psu_count)\nsvy: reg y x"),
        ("elements", DATA, "svyset _n [pweight=w], str(stratum) fpc(fraction)\nsvy: reg y x age"),
        ("certainty", DATA, f"{SVYSET} singleunit(certainty)\nsvy: reg y x age if stratum > 2 | psu == 1"),
    ],
)
def test_svy_commands_match_r(name, table, text):
    assert_matches_r(dw.regress(table, text), name)


def test_svy_uses_psus_minus_strata_as_df():
    df = len(DATA.groupby(["stratum", "psu"])) - DATA.stratum.nunique()
    fit = dw.regress(DATA, f"{SVYSET}\nsvy: logit event x age")
    assert get_critical_value(fit.coefficients["x"]) == approx(student.isf(0.025, df))


@pytest.mark.parametrize("model", ["svy: reg y x age", "svyglm(y ~ x + age, design = d)"])
def test_undeclared_design_is_refused_until_options_give_it(model):
    with pytest.raises(dw.NotSupportedError, match="not declared"):
        dw.regress(DATA, model)
    assert_matches_r(dw.regress(DATA, model, **DESIGN), "linear")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("svyset [pw=w], brrweight(w) vce(brr)\nsvy: reg y x", "Replicate weights"),
        (f"{SVYSET}\nsvy jackknife: reg y x", "jackknife"),
        (f"{SVYSET} poststrata(region) postweight(age)\nsvy: reg y x", "poststrata"),
        ("svyglm(y ~ x, svrepdesign(data = d, repweights = 'r[0-9]+', weights = ~w))", "Replicate weights"),
        ("svyglm(y ~ x, as.svrepdesign(svydesign(~psu, data = d)))", "Replicate weights"),
        ("svyglm(y ~ x, postStratify(svydesign(~psu, data = d), ~region, totals))", "postStratify"),
        ("svyglm(y ~ x, svydesign(~psu, data = d, pps = 'brewer'))", "pps"),
    ],
)
def test_unsupported_designs_are_refused_by_name(model, message):
    with pytest.raises(dw.NotSupportedError, match=message):
        dw.regress(DATA, model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fpc": "age"}, "varies within a stratum"),
        ({"fpc": "psu_count", "cluster": None}, "less than the number sampled"),
        ({"cluster": "stratum"}, "Every stratum has a single PSU"),
        ({"cluster": ["psu", "region"]}, "one column"),
        ({"subpopulation": "age = 3"}, "Compare with =="),
        ({"single_psu": "drop"}, "centered"),
    ],
)
def test_invalid_designs_are_refused(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(DIAGRAM, DATA, **DESIGN | options)
    with pytest.raises(dw.DagwrightError, match=message):
        dw.regress(DATA, "y ~ x", **DESIGN | options)


def test_counts_equal_repeated_rows_in_a_stratified_sample_of_observations():
    table = DATA.assign(n=DATA.visits + 1)
    diagram = dw.parse_diagram("region -> {x event}; x -> event")
    actual = dw.estimate(diagram, table, "x", "event", strata="stratum", counts="n")
    expected = dw.estimate(diagram, table.loc[table.index.repeat(table.n)], "x", "event", strata="stratum")
    assert actual.interval == approx(expected.interval)


def test_subpopulation_that_the_outcome_selects_is_not_identified():
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(DIAGRAM, DATA, subpopulation="y > 3", **DESIGN)


def test_pairs_of_an_experiment_given_as_strata_are_refused():
    """With an effect for each pair, its two rows have equal influence, so their design-based variance is 0."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pair": np.arange(80) // 2, "x": np.arange(80) % 2, "y": rng.normal(size=80)})
    with pytest.raises(dw.DataError, match='cluster="pair"'):
        dw.estimate(dw.parse_diagram("pair [categorical]; pair -> {x y}; x -> y"), table, "x", "y", strata="pair")
    assert dw.regress(table, "y ~ x | pair", strata="pair").coefficients["x"].interval == (-np.inf, np.inf)


@pytest.mark.parametrize(
    "options", [{}, {"fpc": "psu_count"}, {"cluster": None}, {"subpopulation": "region == 'north'"}]
)
def test_bootstrap_resamples_within_strata(options):
    diagram = dw.parse_diagram("x -> y")
    effect = dw.estimate(diagram, DATA, "x", "y", bootstrap=200, **DESIGN | options)
    assert effect.bootstrap.se == approx(effect.se, rel=0.15)


def test_few_clusters_never_give_a_narrow_interval():
    """The three clusters are copies of each other, so their variance is 0."""
    table = pd.concat([DATA.assign(group=group) for group in range(3)])

    def list_widths(cluster):
        fits = [dw.regress(table, model, cluster=cluster) for model in ("y ~ x", "logit event x", "ologit visits x")]
        effect = dw.estimate(DIAGRAM, table, cluster=cluster or False, flexible=False)
        return np.array([np.ptp(each.interval) for each in (effect, *(fit.coefficients["x"] for fit in fits))])

    assert (list_widths("group") > 1.5 * list_widths(None)).all()


@pytest.mark.parametrize("clustering", [DESIGN, {"weights": "w", "cluster": "unique_psu"}])
def test_subgroup_in_few_of_many_clusters_never_has_a_narrow_interval(clustering):
    """The two PSUs of the new stratum are copies of each other, so their variance is 0."""
    copies = [DATA[:60].assign(stratum=0, psu=psu) for psu in (1, 2)]
    table = pd.concat([DATA, *copies]).assign(
        site=lambda t: t.stratum == 0, unique_psu=lambda t: t.stratum * 100 + t.psu
    )
    diagram = dw.parse_diagram("age -> {x y}; {x site} -> y; x [exposure]; y [outcome]")
    actual, independent = (
        dw.estimate(diagram, table, by="site", flexible=False, **design).groups[1]
        for design in (clustering, {"weights": "w", "cluster": False})
    )
    assert actual.se > 0.9 * independent.se


def test_finite_population_correction_applies_to_rates():
    table = DATA.assign(years=1 + DATA.age / 50, fraction=0.75)
    diagram = dw.parse_diagram('age -> {x event}; x -> event; x [exposure]; event [outcome, person_time="years"]')
    corrected, plain = (dw.estimate(diagram, table, fpc=fpc, flexible=False, **DESIGN) for fpc in ("fraction", None))
    assert corrected.se == approx(plain.se / 2)


def test_other_analyses_take_the_design():
    original = dw.reanalyze(DIAGRAM, DATA, "y ~ x", fpc="psu_count", **DESIGN).variables["x"].original
    assert original.se == approx(REFERENCE.se["fpc"])
    diagram, nested = dw.parse_diagram("x -> y; age -> y"), DATA.assign(psu=10 * DATA.stratum + DATA.psu)
    expected = dw.falsify(diagram, nested, weights="w", cluster="psu").tests[0].p
    assert dw.falsify(diagram, DATA, **DESIGN).tests[0].p == approx(expected)
    text = " ".join(str(dw.report(DIAGRAM, DATA, subpopulation="age > 20", fpc="psu_count", **DESIGN)).split())
    assert "Taylor linearisation (Binder 1983)" in text
    assert "subpopulation with age > 20" in text


def test_command_line_takes_the_design(capsys):
    flags = ["--weights", "w", "--strata", "stratum", "--cluster", "psu", "--subpopulation", "region == 'north'"]
    assert main(["regress", str(FIXTURES / "survey.csv"), "--formula", "y ~ x + age", *flags, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["coefficients"]["x"]["se"] == approx(REFERENCE.se["subset_argument"])
    assert result["errors"] == "design-based"
