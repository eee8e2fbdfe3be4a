"""The g-formula, the front door and `mediate`, against stacked equations and statsmodels."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import dagwright as dw
from benchmarks.coverage import formulas as processes
from benchmarks.harness import Benchmark, is_close

MODELS = {"outcome_model": "y ~ x * m + a", "mediator_model": "m ~ x + a"}


def simulate_data(generate_data, row_count: int) -> pd.DataFrame:
    return pd.DataFrame(generate_data(np.random.default_rng(1), row_count))


def get_estimate_and_se(result: dw.Estimate) -> tuple[float, float]:
    return result.estimate, result.se


def results_match(actual, expected) -> bool:
    """statsmodels simulates, so its result has Monte Carlo error."""
    return abs(actual[0] - expected[0]) < 0.3 * actual[1] and is_close(actual[1], expected[1], 0.25)


def build_design(*columns):
    return np.column_stack(np.broadcast_arrays(1.0, *columns))


def solve_equations(evaluate_equations, parameter_count: int) -> tuple[float, float]:
    """Solve the estimating equations with delicatessen; return the last parameter and its standard error."""
    from delicatessen import MEstimator

    estimator = MEstimator(evaluate_equations, init=[0.0] * parameter_count)
    estimator.estimate()
    return estimator.theta[-1], estimator.variance[-1, -1] ** 0.5


def compute_ols_scores(matrix, response, parameters):
    return matrix.T * (response - matrix @ parameters)


def solve_stacked_g_formula(data: pd.DataFrame):
    a, x, b, m, y = (data[name].to_numpy(float) for name in "axbmy")
    outcome, baseline_design = build_design(a, b, x, m, x * m), build_design(a, x)
    arms = [(build_design(a, b, level, 1, level), build_design(a, level)) for level in (0, 1)]

    def evaluate_equations(theta):
        outcome_coefficients, step_coefficients = theta[:6], np.reshape(theta[6:12], (2, 3))
        stages = [
            compute_ols_scores(baseline_design, arms[k][0] @ outcome_coefficients, step_coefficients[k]) for k in (0, 1)
        ]
        effect = arms[1][1] @ step_coefficients[1] - arms[0][1] @ step_coefficients[0]
        return np.vstack([compute_ols_scores(outcome, y, outcome_coefficients), *stages, effect - theta[-1]])

    return solve_equations(evaluate_equations, 13)


def solve_stacked_product(data: pd.DataFrame, outcome_exposure=None):
    """The exposure's effect on the mediator, times the mediator's at `outcome_exposure`."""
    a, x, m, y = (data[name].to_numpy(float) for name in "axmy")
    outcome, mediator = build_design(a, x, m, x * m), build_design(a, x)
    outcome_exposure = x if outcome_exposure is None else np.full(len(x), outcome_exposure)

    def evaluate_equations(theta):
        effect = theta[7] * (theta[3] + theta[4] * outcome_exposure)
        fits = compute_ols_scores(outcome, y, theta[:5]), compute_ols_scores(mediator, m, theta[5:8])
        return np.vstack([*fits, effect - theta[-1]])

    return solve_equations(evaluate_equations, 9)


def run_statsmodels_mediation(data: pd.DataFrame):
    """Run statsmodels with a tenth of its default number of draws."""
    import statsmodels.formula.api as smf
    from statsmodels.stats.mediation import Mediation

    models = (smf.ols(model, data) for model in MODELS.values())
    draws = Mediation(*models, "x", "m").fit(n_rep=100, rng=0).indirect_effects[1].mean(axis=0)
    return draws.mean(), draws.std()


def run_g_formula(data: pd.DataFrame, **options):
    return get_estimate_and_se(dw.estimate(processes.RECANTING, data, holding={"m": 1}, **options))


def run_front_door(data: pd.DataFrame, **options):
    return get_estimate_and_se(dw.estimate(processes.FRONT_DOOR, data, **options))


def run_mediation(data: pd.DataFrame, **options):
    return get_estimate_and_se(dw.mediate(processes.MEDIATED, data, mediator="m", **options).indirect)


def generate_benchmarks() -> Iterator[Benchmark]:
    tasks = (
        ("G-formula", processes.simulate_recanting_witness, run_g_formula, {}, solve_stacked_g_formula),
        ("Front door", processes.simulate_front_door, run_front_door, MODELS, solve_stacked_product),
        (
            "`mediate`",
            processes.simulate_mediation,
            run_mediation,
            MODELS,
            partial(solve_stacked_product, outcome_exposure=1),
        ),
    )
    for name, generate_data, run_dagwright, models, run_peer in tasks:
        for row_count in (1_000, 200_000):
            data = simulate_data(generate_data, row_count)
            peers = {"delicatessen": partial(run_peer, data)}
            if run_dagwright is run_mediation and row_count == 1_000:
                peers["statsmodels"] = partial(run_statsmodels_mediation, data)
            run_linear = partial(run_dagwright, data, flexible=False, **models)
            yield Benchmark(f"{name}, linear models, {row_count:,} rows", run_linear, peers, 10, results_match)
        yield Benchmark(f"{name}, default models, {row_count:,} rows", partial(run_dagwright, data))
    data = simulate_data(processes.simulate_napkin, 1_000_000)
    yield Benchmark("The napkin formula, 1,000,000 rows", partial(dw.estimate, processes.NAPKIN, data))
