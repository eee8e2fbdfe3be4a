"""Score the default estimate on semi-synthetic studies, and print a Markdown table. See docs/accuracy.md."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.methods import DAGWRIGHT, MethodResult, PeerRunner, run_dagwright, run_oracle
from benchmarks.accuracy.studies import (
    FIRST_OPPOSED_SEED,
    Study,
    StudyKey,
    generate_study,
    list_study_keys,
    parse_study_key,
)
from benchmarks.accuracy.summary import format_summary

# The slices limit the peers' CPU time.
SUITES = {
    "peers": [
        *list_study_keys({100: range(8)}),
        *list_study_keys({400: range(8)})[:46],
        *list_study_keys({1500: range(4)}),
        *list_study_keys({5000: range(1)})[:4],
        *list_study_keys({100: range(1000, 1006), 400: range(1000, 1004)}),
    ],
    "coverage": list_study_keys(
        {
            100: range(200, 240),
            400: range(200, 240),
            1500: range(200, 220),
            5000: range(200, 208),
            20000: range(200, 202),
        }
    ),
    "speed": [
        *list_study_keys({100: range(1)}),
        *list_study_keys({400: range(1)})[:4],
        StudyKey("smooth", "continuous", 1500, 0),
        StudyKey("thresholds", "binary", 1500, 0),
        StudyKey("interactions", "binary", 5000, 0),
        StudyKey("interactions", "continuous", 20000, 0),
    ],
}
OUTLIER_Z_SCORE = 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="peers", help="coverage runs no peers")
    parser.add_argument(
        "--studies",
        nargs="+",
        type=parse_study_key,
        metavar="NAME",
        help="run these instead of the suite's: SURFACE_OUTCOME_ROWS_SEED, such as smooth_binary_400_7",
    )
    parser.add_argument("--grf-trees", type=int, default=2000, metavar="COUNT", help="default: 2000, as in grf")
    parser.add_argument("--peer-results", type=Path, metavar="FILE", help="a CSV cache to read and append to")
    parser.add_argument("--oracle", action="store_true", help="add a regression on the true prognostic score")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write each study's results as CSV")
    return parser.parse_args()


def score_result(key: StudyKey, study: Study, method: str, result: MethodResult) -> dict[str, object]:
    return {
        "study": str(key),
        "method": method,
        **key._asdict(),
        "direction": "opposed" if key.seed >= FIRST_OPPOSED_SEED else "aligned",
        **result._asdict(),
        # The factor of root n gives every sample size a similar weight in a pooled RMSE.
        "scaled_error": (result.estimate - study.sample_effect) / study.outcome.std() * key.row_count**0.5,
        "z_score": (result.estimate - study.population_effect) / result.se,
        "is_covered": result.lower <= study.population_effect <= result.upper,
    }


def main() -> None:
    arguments = parse_arguments()
    peer_runner = None if arguments.suite == "coverage" else PeerRunner(arguments.grf_trees, arguments.peer_results)
    run_dagwright(generate_study("smooth", "binary", 400, 0))  # Keeps lazy imports out of the timings.
    rows = []
    for key in arguments.studies or SUITES[arguments.suite]:
        study = generate_study(*key)
        rows.append(row := score_result(key, study, DAGWRIGHT, run_dagwright(study)))
        if pd.isna(row["estimate"]):
            print(f"{key}: refused", file=sys.stderr)
        elif abs(row["z_score"]) > OUTLIER_Z_SCORE:
            print(f"{key}: the error is {row['z_score']:.1f} standard errors", file=sys.stderr)
        if peer_runner:
            try:
                peer_results = peer_runner.get_results(str(key), study)
            except FileNotFoundError:
                print("Rscript was not found, so the peers are omitted. See docs/accuracy.md.", file=sys.stderr)
                peer_runner, rows = None, [row for row in rows if row["method"] == DAGWRIGHT]
            else:
                rows += [score_result(key, study, method, result) for method, result in peer_results.items()]
        if arguments.oracle:
            rows.append(score_result(key, study, "oracle", run_oracle(study)))
    results = pd.DataFrame(rows)
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    print(format_summary(results))


if __name__ == "__main__":
    main()
