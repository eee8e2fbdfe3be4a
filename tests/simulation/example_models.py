"""Models that several test files share."""

from itertools import product

import numpy as np

import dagwright as dw
from dagwright import Linear, ProbabilityTable, StructuralModel

SEASON = {"dry": 0.6, "rainy": 0.4}
SPRINKLER = {"dry": 0.7, "rainy": 0.1}
RAIN = {"dry": 0.1, "rainy": 0.8}
WET = {(0, 0): 0.02, (0, 1): 0.9, (1, 0): 0.8, (1, 1): 0.99}
ACCIDENT = {0: 0.01, 1: 0.3}


def build_model(text, equations=None, **options):
    return StructuralModel(dw.parse_diagram(text), equations, **options)


def build_sprinkler_model():
    """Figure 3 of VanderWeele and Staudt, with arbitrary probabilities."""
    return build_model(
        "season -> {sprinkler rain} -> wet -> accident; sprinkler [exposure] accident [outcome]",
        {
            "season": ProbabilityTable(SEASON),
            "sprinkler": ProbabilityTable(SPRINKLER, given="season"),
            "rain": ProbabilityTable(RAIN, given="season"),
            "wet": ProbabilityTable(WET, given=["sprinkler", "rain"]),
            "accident": ProbabilityTable(ACCIDENT, given="wet"),
        },
    )


def build_exercise_model():
    """Exercise 2.3 of the chapter: a unit is treated if and only if its covariate is positive."""
    return build_model(
        "x -> {z y}; z -> y; z [exposure] y [outcome]",
        {"x": Linear(sd=2), "z": lambda x: x > 0, "y": lambda x, z: x + z},
    )


def build_random_discrete_model(seed, node_count=6):
    """A discrete model, with its parents and tables as plain dictionaries."""
    rng, names = np.random.default_rng(seed), [f"v{i}" for i in range(node_count)]
    levels = {name: range(rng.integers(2, 4)) for name in names}
    parents = {name: [p for p in names[:i] if rng.random() < 0.5] for i, name in enumerate(names)}
    tables = {
        name: {
            key: dict(enumerate(rng.dirichlet(np.ones(len(levels[name])))))
            for key in product(*(levels[p] for p in parents[name]))
        }
        for name in names
    }
    text = " ".join([*names, *(f"{p} -> {name}" for name in names for p in parents[name])])
    equations = {
        name: ProbabilityTable(tables[name] if parents[name] else tables[name][()], parents[name]) for name in names
    }
    return build_model(f"dag {{ {text} }}", equations), parents, tables
