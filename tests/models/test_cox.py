"""Cox models against R's survival, Stata's conventions and their own invariances."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from tests.models.cohort import simulate_cohort
from tests.tables.samples import force_streaming

COHORT = simulate_cohort()
R_FITS = pd.read_csv(Path(__file__).with_name("fixtures") / "cox.csv")
DIAGRAM = dw.parse_diagram('died [time="stop"] {z site} -> {x died} x -> died')


def fit_exposure(model, table=COHORT, **options):
    coefficient = dw.regress(table, model, **options).coefficients["x"]
    return coefficient.estimate, coefficient.se


def read_script(directory, name, text):
    (directory / name).write_text(text)
    return dw.read_models(directory / name)


@pytest.mark.parametrize("expected", list(R_FITS.itertuples()), ids=list(R_FITS.model))
def test_matches_coxph_and_cox_zph(expected):
    fit = dw.regress(COHORT, expected.model)
    assert (fit.coefficients["x"].estimate, fit.coefficients["x"].se) == approx((expected.estimate, expected.se))
    if "weights" not in expected.model:
        tests = fit.proportional_hazards
        actual = tests.terms["x"].chi_square, tests.overall.chi_square
        assert actual == approx((expected.x, expected.overall), rel=1e-5)


def test_formula_has_the_robust_errors_of_r():
    formula = "Surv(start, stop, died) ~ x + z + strata(site)"
    assert fit_exposure(formula) == approx(fit_exposure(f"coxph({formula}, robust = TRUE)"))
    assert fit_exposure(f"{formula} + cluster(id)") == approx(fit_exposure(f"coxph({formula}, cluster = id)"))


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (1, 2)])
def test_status_codes(labels):
    table = COHORT.assign(died=COHORT.died.map(dict(enumerate(labels))))
    assert fit_exposure("Surv(stop, died) ~ x", table) == approx(fit_exposure("Surv(stop, died) ~ x"))


@pytest.mark.parametrize(("labels", "event"), [(("survived", "died", "died"), "died"), ((0, 1, 2), 2), ((2, 1, 1), 1)])
def test_ambiguous_status_needs_an_event(labels, event):
    table = COHORT.assign(end=COHORT.cause.map(dict(enumerate(labels))))
    expected = fit_exposure("Surv(stop, died) ~ x", table.assign(died=1 * (table.end == event)))
    assert fit_exposure("Surv(stop, end) ~ x", table, event=event) == approx(expected)
    if event != 1:
        with pytest.raises(dw.DataError, match="Name the event"):
            dw.regress(table, "Surv(stop, end) ~ x")


def test_counts_equal_repeated_rows_and_order_does_not_matter():
    repeated, formula = COHORT.loc[COHORT.index.repeat(COHORT.n)].sample(frac=1), "Surv(start, stop, died) ~ x + z"
    counted, expected = dw.regress(COHORT, formula, counts="n"), dw.regress(repeated, formula)
    assert counted.n == expected.n
    assert counted.coefficients["x"].se == approx(expected.coefficients["x"].se)
    assert counted.proportional_hazards.overall.p == approx(expected.proportional_hazards.overall.p)


def test_scale_of_sampling_weights_does_not_matter():
    fits = [dw.regress(COHORT.assign(w=COHORT.w * k), "Surv(stop, died) ~ x + z", weights="w") for k in (1, 500)]
    assert fits[0].coefficients["x"].se == approx(fits[1].coefficients["x"].se)
    assert fits[0].proportional_hazards.overall.p == approx(fits[1].proportional_hazards.overall.p)


def test_streams_and_pickles(tmp_path, monkeypatch):
    formula = "Surv(start, stop, died) ~ x + z + strata(site) + cluster(id)"
    COHORT.to_csv(tmp_path / "data.csv", index=False)
    expected = dw.regress(COHORT, formula)
    assert json.dumps(pickle.loads(pickle.dumps(expected)).to_dict()) == json.dumps(expected.to_dict())
    force_streaming(monkeypatch)
    with pytest.warns(UserWarning, match="A Cox model needs all"):
        actual = dw.regress(tmp_path / "data.csv", formula)
    assert actual.coefficients["x"].interval == approx(expected.coefficients["x"].interval)


def test_level_without_events_is_dropped_and_a_stratum_variable_is_named():
    table = COHORT.assign(died=COHORT.died * (COHORT.site != 3))
    formula = "Surv(stop, died) ~ x + C(site)"
    assert fit_exposure(formula, table) == approx(fit_exposure(formula, table[table.site != 3]))
    assert "does not vary within any risk set" in repr(dw.regress(COHORT, "Surv(stop, died) ~ x + n + strata(n)"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("Surv(stop, died) ~ x + I(stop < 9)", "perfectly"),
        ("Surv(stop, died) ~ x | site", "strata"),
        ("Surv(stop, died, type = 'left') ~ x", "right censoring"),
        ("Surv(stop, cause + 0) ~ x", "0 or 1"),
        ("Surv(stop, cause == 7) ~ x", "No row in use has the event"),
        ("coxph(Surv(stop, died) ~ x, ties = 'exact')", "exact"),
        ("coxph(Surv(stop, died) ~ x + tt(z))", "not refitted"),
        ("coxph(Surv(stop, died) ~ x + frailty(site))", "Random effects"),
        ("stset stop, failure(died) ever(x); stcox x", "ever"),
        ("stset stop, failure(died) exit(cause == 2); stcox x", "Only a time"),
        ("stset stop, failure(died); stcox x, tvc(z)", "tvc"),
        ("stset stop, failure(died) id(x); stcox z", "same time"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.regress(COHORT, model)


@pytest.mark.parametrize(
    ("settings", "call"),
    [
        ("stop, f(died)", "Surv(stop, died) ~ x"),
        ("stop", "Surv(stop) ~ x"),
        ("stop, failure(cause == 1 2) enter(time start)", "Surv(start, stop, died) ~ x"),
        ("stop, failure(cause=2) origin(start) scale(7)", "Surv(stop - start, cause == 2) ~ x"),
        ("stop, failure(cause) exit(time start + 5)", "Surv(capped, died & stop <= capped) ~ x"),
        ("stop if site > 2, failure(died) origin(time 3)", "Surv(stop, died) ~ x, subset = site > 2 & stop > 3"),
    ],
)
def test_stset_options(settings, call):
    table = COHORT.assign(capped=np.minimum(COHORT.stop, COHORT.start + 5))
    expected = fit_exposure(f"coxph({call}, ties = 'breslow')", table)
    assert fit_exposure(f"stset {settings}\nstcox x", table) == approx(expected)


@pytest.mark.parametrize("has_recurrences", [False, True])
def test_stset_links_the_records_of_a_subject(tmp_path, has_recurrences):
    table = COHORT.assign(end=COHORT.groupby("id").stop.cumsum()).assign(begin=lambda t: t.end - t.stop)
    at_risk = table if has_recurrences else table[table.groupby("id").died.cumsum() - table.died == 0]
    estimate, se = fit_exposure("coxph(Surv(begin, end, died) ~ x + strata(site), cluster = id)", at_risk)
    script = f"stset end, id(id) failure(died){' exit(time .)' * has_recurrences}\nsts graph\n"
    (model,) = read_script(tmp_path, "a.do", f"{script}stcox x, strata(site) efron vce(robust) nohr")
    assert fit_exposure(model, table.sample(frac=1)) == approx((estimate, se * np.sqrt(120 / 119)))


@pytest.mark.parametrize(
    "line", ["s <- Surv(d$stop, d$died)", "d$s <- with(d, Surv(stop, died))", "d <- mutate(d, s = Surv(stop, died))"]
)
def test_survival_object_of_an_r_script(tmp_path, line):
    (model,) = read_script(tmp_path, "a.R", f'd <- read.csv("d.csv")\n{line}\ncoxph(s ~ x, data = d)')
    assert fit_exposure(model) == approx(fit_exposure("coxph(Surv(stop, died) ~ x)"))
    assert dw.audit(DIAGRAM, model).terms["x"].repair.formula == "coxph(s ~ x + site + z, data = d)"


@pytest.mark.parametrize(
    ("model", "repaired"),
    [
        ("Surv(stop, died) ~ x + strata(site) + cluster(id)", "Surv(stop, died) ~ x + z + strata(site) + cluster(id)"),
        (
            'coxph(Surv(stop, died == 1) ~ x + strata(site), ties = "breslow")',
            'coxph(Surv(stop, died == 1) ~ x + z + strata(site), ties = "breslow")',
        ),
        ("stset stop, f(died); stcox x, st(site) efron", "stset stop, f(died); stcox x z, strata(site) efron"),
    ],
)
def test_repairs_keep_the_syntax_and_are_refitted(model, repaired):
    audit = dw.audit(DIAGRAM, model)
    assert audit.terms["x"].repair.formula == repaired
    assert "not collapsible" in repr(audit)
    corrected = dw.reanalyze(DIAGRAM, COHORT, model).variables["x"].corrected
    assert (corrected.estimate, corrected.se) == approx(fit_exposure(repaired))


def test_audit_judges_censoring():
    diagram = dw.parse_diagram('died [time="stop"] x -> {died C} z -> {died C} C [observes="died"]')
    verdicts = [dw.audit(diagram, f"Surv(stop, died) ~ {terms}").terms["x"].verdict for terms in ("x", "x + z")]
    assert verdicts == ["biased", "total"]
    assert "follow-up time stop, which this model ignores" in " ".join(dw.audit(DIAGRAM, "died ~ x").notes)


def test_audit_finds_an_outcome_that_is_drawn_as_its_time():
    assert dw.audit(dw.parse_diagram("z -> {x stop} x -> stop"), "Surv(stop, died) ~ x").outcome == "stop"


def test_large_fit_finds_hazards_that_are_not_proportional():
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=70_000), rng.normal(size=70_000)
    table = {"x": x, "z": z, "t": (rng.exponential(size=70_000) / np.exp(0.5 * z)) ** (1 - 0.1 * x)}
    fit = dw.regress(table, "Surv(t) ~ x + z")
    hazards = fit.proportional_hazards
    assert fit.coefficients["z"].estimate == approx(0.5, abs=0.015)
    assert hazards.terms["x"].p < 1e-9 < hazards.terms["z"].p
    assert hazards.by_period["x"][0].interval[1] < 1 < hazards.by_period["x"][-1].interval[0]


def test_plots_e_values_and_report():
    fit = dw.regress(COHORT, "Surv(stop, died) ~ x + z")
    assert "Hazard ratio" in dw.plot(fit, "proportional-hazards").to_matplotlib().axes[0].get_ylabel()
    assert "Hazard ratios" in dw.plot(fit).description
    expected = dw.e_value(fit.ratios["x"].estimate, scale="hazard-ratio").estimate
    assert dw.sensitivity(fit).e_values["x"].estimate == approx(expected)
    report = dw.report(DIAGRAM, COHORT, formula="Surv(stop, died) ~ x + z")
    assert "Grambsch and Therneau 1994" in report.methods
    assert "Test of proportional hazards" in repr(report)
