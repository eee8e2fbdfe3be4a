"""The type I error rate of `falsify`, and its power against a missing edge.

    python -m benchmarks.falsification_rates [--rows 700] [--worlds 200] [--seed 0] [--shared] [KIND ...]

Each repetition draws a new data-generating process: a diagram of eight nodes, with random column
types, transforms and noise. The missing edge adds 0.4 residual standard deviations per standard
deviation of its term, which is linear or U-shaped.

With --shared, x and y are the same function of three given columns, plus independent noise. For power,
y also gains 3 / sqrt(rows) times the noise of x.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit

import dagwright as dw

NODE_COUNT = 8
TRANSFORMS: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda z: z,
    lambda z: z * z,
    np.abs,
    lambda z: np.sin(2 * z),
    lambda z: np.tanh(2 * z),
    lambda z: np.exp(np.clip(z, -3, 3) / 1.5),
]


@dataclass(frozen=True)
class ProcessConfig:
    types: tuple[str, ...] = ("number", "number", "binary", "category")
    transform_count: int = len(TRANSFORMS)
    interactions: bool = False
    heteroskedastic: bool = False
    skewed: bool = False
    rare: bool = False
    cluster_count: int = 0
    weights: bool = False
    missing_values: bool = False


CONFIGS = {
    "straight": ProcessConfig(types=("number",), transform_count=1),
    "curved": ProcessConfig(types=("number",)),
    "mixed": ProcessConfig(),
    "interacting": ProcessConfig(interactions=True),
    "heteroskedastic": ProcessConfig(interactions=True, heteroskedastic=True),
    "skewed": ProcessConfig(types=("number", "lognormal", "count", "binary"), skewed=True),
    "discrete": ProcessConfig(types=("binary", "category"), interactions=True),
    "rare": ProcessConfig(types=("number", "binary", "binary", "category"), rare=True),
    "clustered": ProcessConfig(cluster_count=35),
    "weighted": ProcessConfig(weights=True),
    "incomplete": ProcessConfig(missing_values=True),
}
SHARED_SIGNALS: dict[str, Callable[..., np.ndarray]] = {
    "linear": lambda rng, a, b, code: a + b,
    "threshold": lambda rng, a, b, code: 3.0 * (a > rng.uniform(-1, 1)),
    "weak threshold": lambda rng, a, b, code: 1.0 * (a > rng.uniform(-1, 1)),
    "joint threshold": lambda rng, a, b, code: 3.0 * (a > rng.uniform(-1, 0.5)) * (b > 0),
    "U-shape": lambda rng, a, b, code: a * a,
    "weak U-shape": lambda rng, a, b, code: 0.2 * (a * a + b * b),
    "sine": lambda rng, a, b, code: np.sin(2 * a) + np.cos(2 * b),
    "interaction": lambda rng, a, b, code: a * b,
    "nominal code": lambda rng, a, b, code: rng.normal(size=30)[code],
}


def standardise(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


class RandomProcess:
    """`missing_edge_shape` is the functional form of an edge that the process has and its diagram omits."""

    def __init__(self, config: ProcessConfig, row_count: int, seed: int, missing_edge_shape: str | None = None) -> None:
        self.config, self.rng = config, np.random.default_rng(seed)
        self.row_count = row_count * 3 if config.weights else row_count
        self.cluster_indices = self.rng.integers(config.cluster_count or 1, size=self.row_count)
        pairs = list(combinations(range(NODE_COUNT), 2))
        self.edges = [pair for pair in pairs if self.rng.random() < 0.33]
        self.types = list(self.rng.choice(config.types, NODE_COUNT))
        non_edges = [pair for pair in pairs if pair not in self.edges]
        self.tail, self.head = non_edges[self.rng.integers(len(non_edges))]
        if missing_edge_shape:
            self.types[self.head] = "number"
        if missing_edge_shape == "U-shaped":
            self.types[self.tail] = "number"
        self.missing_edge_shape, self.values = missing_edge_shape, list[np.ndarray]()
        for node in range(NODE_COUNT):
            self.values.append(self.draw_column(node))

    def draw_term(self, node: int) -> np.ndarray:
        values = self.values[node]
        if self.types[node] == "category":
            return standardise(self.rng.normal(size=6)[values])
        if self.types[node] == "binary":
            return standardise(values)
        values = np.log(values) if self.types[node] == "lognormal" else values
        return standardise(TRANSFORMS[self.rng.integers(self.config.transform_count)](standardise(values)))

    def draw_signal(self, node: int) -> np.ndarray:
        terms = [self.draw_term(tail) for tail, head in self.edges if head == node]
        if self.config.interactions and len(terms) > 1:
            terms.append(standardise(terms[0] * terms[1]))
        coefficients = self.rng.uniform(0.4, 1, len(terms)) * self.rng.choice([-1, 1], len(terms))
        total = sum((coefficient * term for coefficient, term in zip(coefficients, terms, strict=True)), 0.0)
        if self.config.cluster_count:
            total += self.rng.choice([0, 0.5, 2]) * self.rng.normal(size=self.row_count)[self.cluster_indices]
        return total + np.zeros(self.row_count)

    def draw_column(self, node: int) -> np.ndarray:
        rng, config, signal = self.rng, self.config, self.draw_signal(node)
        match self.types[node]:
            case "binary":
                return (rng.random(self.row_count) < expit(1.5 * signal - 4 * config.rare)).astype(int)
            case "category":
                level_count = rng.integers(3, 7)
                log_odds = np.outer(signal, rng.normal(size=level_count)) - config.rare * np.arange(level_count)
                return (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
            case "count":
                return rng.poisson(np.exp(np.clip(0.6 * signal, -4, 4)))
            case "lognormal":
                return np.exp(np.clip(signal, -8, 8) + rng.normal(size=self.row_count))
        noise = rng.normal(size=self.row_count)
        noise = standardise(np.exp(noise)) if config.skewed else noise
        if config.heteroskedastic:
            noise = standardise(noise * np.exp(np.tanh(signal)))
        if self.missing_edge_shape and node == self.head:
            cause = self.values[self.tail]
            cause = standardise(np.log(cause) if self.types[self.tail] == "lognormal" else cause)
            signal += 0.4 * (standardise(cause**2) if self.missing_edge_shape == "U-shaped" else cause)
        return signal + noise

    def run_falsify(self, test: str | None = None):
        rng, config = self.rng, self.config
        data = {f"v{node}": values * 1.0 for node, values in enumerate(self.values)}
        options = {}
        if config.missing_values:
            for values in list(data.values())[::2]:
                values[rng.random(self.row_count) < 0.1] = np.nan
        if config.cluster_count:
            data["group"], options["cluster"] = self.cluster_indices, "group"
        if config.weights:
            inclusion_probability = 0.08 + 0.5 * expit(2 * (standardise(data["v3"]) + standardise(data["v6"])))
            data["weight"], options["weights"] = 1 / inclusion_probability, "weight"
            sampled = rng.random(self.row_count) < inclusion_probability
            data = {name: values[sampled] for name, values in data.items()}
        nodes = [
            f'v{node} [columns="C(v{node})"]' if type_ == "category" else f"v{node}"
            for node, type_ in enumerate(self.types)
        ]
        edges = [f"v{tail} -> v{head}" for tail, head in self.edges]
        diagram = dw.parse_diagram(f"dag {{ {'; '.join(nodes + edges)} }}")
        return dw.falsify(diagram, data, test, **options)


def compute_rates(name: str, row_count: int, seeds: range, test: str | None) -> Iterator[float]:
    config = CONFIGS[name]
    results = [RandomProcess(config, row_count, seed).run_falsify(test) for seed in seeds]
    yield np.mean([result.rejected for result in results])
    yield np.mean([t.p < 0.05 for result in results for t in result.tests if t.testable])
    for shape in ("linear", "U-shaped"):
        power_seeds = seeds[: len(seeds) // 2]
        yield np.mean(
            [RandomProcess(config, row_count, seed, shape).run_falsify(test).rejected for seed in power_seeds]
        )


def compute_shared_rates(name: str, row_count: int, seeds: range, test: str | None) -> Iterator[float]:
    diagram = dw.parse_diagram('dag { z [columns="a, b, code"]; x <- z -> y }')

    def is_rejected(seed: int, slope: float) -> bool:
        rng = np.random.default_rng(seed)
        (a, b, x_noise, y_noise), code = rng.normal(size=(4, row_count)), rng.integers(30, size=row_count)
        signal = SHARED_SIGNALS[name](rng, a, b, code)
        data = {"a": a, "b": b, "code": code, "x": signal + x_noise, "y": signal + y_noise + slope * x_noise}
        return dw.falsify(diagram, data, test, cluster=False).rejected

    yield np.mean([is_rejected(seed, 0) for seed in seeds])
    yield np.mean([is_rejected(seed, 3 / row_count**0.5) for seed in seeds[: len(seeds) // 2]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*")
    parser.add_argument("--shared", action="store_true")
    parser.add_argument("--rows", type=int, default=700)
    parser.add_argument("--worlds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--test")
    arguments = parser.parse_args()
    if arguments.shared:
        print("| Shared function | Type I error | Power |\n|---|---|---|")
    else:
        print("| Process | Type I error | True independencies at p < 0.05 | Power, linear | Power, U-shaped |")
        print("|---|---|---|---|---|")
    seeds = range(arguments.seed, arguments.seed + arguments.worlds)
    for name in arguments.kinds or (SHARED_SIGNALS if arguments.shared else CONFIGS):
        compute = compute_shared_rates if arguments.shared else compute_rates
        proportions = compute(name, arguments.rows, seeds, arguments.test)
        print(f"| {name} | {' | '.join(f'{proportion:.1%}' for proportion in proportions)} |", flush=True)


if __name__ == "__main__":
    main()
