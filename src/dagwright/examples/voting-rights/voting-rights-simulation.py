"""Make voting-rights.csv. The votes are SIMULATED: no row is a real judge or case.

Cox and Miles's data are not public. The model follows voting-rights.dag, and its direct effects on the vote are near
those in Table 4, column 3a, of VanderWeele and Staudt (2011). Every other number is invented, so that omitting a
confounder causes visible bias. Each vote has a judge of its own.

    python voting-rights-simulation.py > voting-rights.csv

For true effects: `runpy.run_path("voting-rights-simulation.py")["model"].effect("democrat")`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import dagwright as dw
from dagwright import ProbabilityTable, Probit

VOTE_COUNT = 680
SEED = 2012  # chosen for a sample whose estimates lie near the true effects

CIRCUITS, YEARS = range(1, 13), range(1982, 2006)
CASELOAD = (4, 7, 5, 11, 17, 8, 7, 8, 8, 5, 16, 4)
SOUTHERN_SHARE = (0.1, 0.1, 0.1, 0.85, 0.9, 0.45, 0.1, 0.3, 0.1, 0.15, 0.9, 0.4)
DEMOCRATIC_LEAN = (0.1, 0.3, 0.0, -0.2, -0.2, 0.1, -0.2, -0.1, 0.4, 0.0, 0.0, 0.1)
PLAINTIFF_LEAN = (-0.1, 0.1, 0.0, -0.1, 0.15, -0.15, -0.1, 0.1, 0.05, 0.0, 0.1, -0.1)


def index_by_circuit(values: tuple[float, ...]) -> dict[int, float]:
    return dict(zip(CIRCUITS, values, strict=True))


CASE: dict[str, Any] = {
    "circuit": ProbabilityTable(index_by_circuit(tuple(case_count / sum(CASELOAD) for case_count in CASELOAD))),
    "year": ProbabilityTable(dict.fromkeys(YEARS, 1 / len(YEARS))),
    "after_1994": lambda year: year > 1994,
    "south": ProbabilityTable(index_by_circuit(SOUTHERN_SHARE), given="circuit"),
    "covered": Probit({"south": 1.3}, intercept=-1.1),
    "appeal": ProbabilityTable(0.5),
    "at_large": Probit({"south": 0.3, "after_1994": -0.4}),
    "reapportionment": Probit({"at_large": -1.2}, intercept=0.1),
    "local": Probit({"at_large": 0.9}, intercept=-0.1),
    "black_plaintiffs": Probit({"south": 0.9}, intercept=0.1),
}

JUDGE: dict[str, Any] = {
    "black": Probit({"black_plaintiffs": 0.3, "south": -0.2, "after_1994": 0.2}, intercept=-1.3),
    "female": Probit({"after_1994": 0.5, "south": -0.2}, intercept=-1.0),
    "age": lambda appeal, after_1994, noise: np.clip(np.round(60 + 3 * appeal + after_1994 + 9 * noise), 35, 92).astype(
        int
    ),
    "ivy": Probit({"black": -0.4, "female": -0.3, "age": 0.01}, intercept=-1.5),
    "elite_law": Probit({"ivy": 1.0, "black": -0.5, "female": -0.2, "age": -0.01}, intercept=0.2),
    "clerk": Probit({"elite_law": 0.6, "black": -0.4, "female": 0.3, "age": -0.035}, intercept=1.3),
    "democrat": Probit(
        {"black": 1.4, "female": 0.5, "age": 0.035, "ivy": 0.1, "elite_law": -0.3, "clerk": 0.5}
        | {"after_1994": 0.2, "black_plaintiffs": 0.2, "circuit": index_by_circuit(DEMOCRATIC_LEAN)},
        intercept=-2.8,
    ),
    "state_office": Probit({"black": 0.3, "female": -0.3, "age": 0.03, "elite_law": -0.3}, intercept=-2.3),
    "state_court": Probit({"black": 0.8, "female": 0.4, "age": 0.02, "elite_law": -0.5, "clerk": -0.2}, intercept=-1.6),
    "federal_office": Probit(
        {"black": 0.6, "female": 0.2, "age": 0.01, "elite_law": 0.3, "clerk": 0.5}, intercept=-1.4
    ),
}

VOTE = Probit(
    {"democrat": 0.34, "black": 1.05, "female": 0.06, "age": 0.018}
    | {"ivy": 0.03, "elite_law": -0.25, "clerk": 0.26}
    | {"state_office": 0.03, "state_court": -0.25, "federal_office": -0.15}
    | {"south": 0.03, "appeal": -0.33, "at_large": 0.18, "reapportionment": 0.03, "local": -0.05}
    | {"black_plaintiffs": 0.33, "covered": 0.09, "after_1994": -0.3}
    | {"circuit": index_by_circuit(PLAINTIFF_LEAN), "year": {y: -0.01 * (y - 1994) for y in YEARS}},
    intercept=-1.75,
)

diagram = dw.read_diagram(Path(__file__).with_name("voting-rights.dag"))
model = dw.StructuralModel(diagram, {**CASE, **JUDGE, "decision": VOTE})

COLUMNS = [
    *("decision", "democrat", "black", "female", "age", "ivy", "elite_law", "clerk"),
    *("state_office", "state_court", "federal_office", "south", "appeal", "at_large"),
    *("reapportionment", "local", "black_plaintiffs", "covered", "after_1994", "circuit", "year"),
]

if __name__ == "__main__":
    model.sample(VOTE_COUNT, seed=SEED).select(COLUMNS).write_csv(sys.stdout.buffer)
