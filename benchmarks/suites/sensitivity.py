"""From data to robustness value and benchmark bound, beside pysensemakr and DoubleML."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files

import doubleml
import numpy as np
import pandas as pd
import sensemakr
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression

import dagwright as dw
from benchmarks.harness import Benchmark, is_close


def simulate_data(n: int, covariate_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    values = rng.normal(size=(covariate_count, n))
    x = (rng.logistic(size=n) < 0.3 * values[0] + 0.1 * values.sum(axis=0)).astype(int)
    y = 0.5 * x + 0.3 * values.sum(axis=0) + rng.normal(size=n)
    return pd.DataFrame({f"c{k}": column for k, column in enumerate(values)} | {"x": x, "y": y})


def build_dagwright_runner(data, x, y, controls, **options):
    diagram = dw.parse_diagram(f"dag {{ {{{' '.join(controls)}}} -> {{{x} {y}}} {x} -> {y} }}")

    def run_dagwright():
        effect = dw.estimate(diagram, data, x, y, flexible=False, **options)
        result = dw.sensitivity(effect, controls[0])
        return result.robustness_value, result.bounds[0].estimate

    return run_dagwright


def run_sensemakr(data, x, y, controls):
    """Its `Sensemakr` class fails under pandas 3, so this calls the functions behind it."""
    fit = smf.ols(f"{y} ~ {x} + {' + '.join(controls)}", data).fit()
    exposure_fit = smf.ols(f"{x} ~ {' + '.join(controls)}", data).fit()
    t = [float(model.tvalues[controls[0]]) for model in (fit, exposure_fit)]
    r2yxj_dx, r2dxj_x = (
        sensemakr.partial_r2(t_statistic=value, dof=int(model.df_resid))
        for value, model in zip(t, (fit, exposure_fit), strict=True)
    )
    fit_statistics = {"estimate": float(fit.params[x]), "se": float(fit.bse[x]), "dof": int(fit.df_resid)}
    bounds = sensemakr.ovb_partial_r2_bound(
        r2dxj_x=r2dxj_x, r2yxj_dx=r2yxj_dx, benchmark_covariates=controls[:1], kd=[1, 2, 3]
    )
    adjusted = sensemakr.adjusted_estimate(bounds.r2dz_x, bounds.r2yz_dx, **fit_statistics)
    with np.errstate(divide="ignore"):
        return sensemakr.sensitivity_stats(**fit_statistics)["rv_q"], np.asarray(adjusted)[0]


def run_doubleml(data, x, y, controls):
    """Run DoubleML with two folds and linear learners, its fastest configuration."""
    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global state)
    learners = LinearRegression(), LogisticRegression()
    model = doubleml.DoubleMLIRM(doubleml.DoubleMLData(data, y, x), *learners, n_folds=2).fit()
    gain = model.sensitivity_benchmark(controls[:1]).iloc[0]
    result = model.sensitivity_analysis(cf_y=gain.cf_y, cf_d=gain.cf_d).sensitivity_params
    return result["rv"][0], result["theta"]["lower"][0]


def build_linear_benchmark(label, *arguments) -> Benchmark:
    peers = {"pysensemakr": partial(run_sensemakr, *arguments)}
    return Benchmark(
        f"Linear fit, {label}", build_dagwright_runner(*arguments, method="regression"), peers, target_speedup=10
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    darfur = pd.read_csv(files("sensemakr") / "data" / "darfur.csv")
    controls = ["female", "age", "farmer_dar", "herder_dar", "pastvoted", "hhsize_darfur", "village"]
    yield build_linear_benchmark("Darfur, 486 villages", darfur, "directlyharmed", "peacefactor", controls)
    for n in (10_000, 500_000):
        arguments = simulate_data(n, 10), "x", "y", [f"c{k}" for k in range(10)]
        yield build_linear_benchmark(f"{n:,} rows, 10 covariates", *arguments)
        yield Benchmark(
            f"AIPW, {n:,} rows, 10 covariates",
            build_dagwright_runner(*arguments),
            {"DoubleML": partial(run_doubleml, *arguments)},
            target_speedup=10,
            results_match=partial(is_close, tolerance=0.08),
        )
