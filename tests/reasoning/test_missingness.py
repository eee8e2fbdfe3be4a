"""Recoverability, against exact populations and the documented examples of R's midoc."""

from itertools import combinations

import numpy as np
import pytest

import dagwright as dw

CONFOUNDED = "x [exposure] y [outcome] c -> {x y} x -> y"


class Population:
    """Binary nodes with random probability tables. An array has one axis for each node."""

    def __init__(self, diagram, rng):
        self.diagram, self.nodes = diagram, list(diagram.nodes)
        self.probabilities = {
            node: rng.uniform(0.1, 0.9, [1 + (each in diagram.parents(node)) for each in self.nodes])
            for node in self.nodes
        }

    def get_values(self, node):
        return np.arange(2).reshape([1 + (each == node) for each in self.nodes])

    def compute_joint(self, x=None):
        joint = np.ones([2] * len(self.nodes))
        for node, probability in (self.probabilities | ({} if x is None else {"x": x})).items():
            joint = joint * np.where(self.get_values(node), probability, 1 - probability)
        return joint

    def sum_to(self, joint, nodes):
        return joint.sum(tuple(i for i, node in enumerate(self.nodes) if node not in nodes), keepdims=True)

    def restrict(self, joint, indicators):
        for node in indicators:
            joint = joint * self.get_values(node)
        return joint

    def compute_true_effect(self, indicators=()):
        joints = (self.restrict(self.compute_joint(x), indicators) for x in (0, 1))
        return np.diff([(joint * self.get_values("y")).sum() / joint.sum() for joint in joints])[0]

    def recover_joint(self, recovery, observed_by):
        """Apply a method to the population. A node is read only where its indicator is 1."""
        joint = self.restrict(self.compute_joint(), recovery.restriction)
        nodes = {*recovery.variables, *recovery.auxiliary}
        if recovery.method == "impute":
            incomplete = {node for node in nodes if observed_by.get(node) not in (None, *recovery.restriction)}
            complete = self.sum_to(self.restrict(joint, {observed_by[node] for node in incomplete}), nodes)
            return complete / self.sum_to(complete, nodes - incomplete) * self.sum_to(joint, nodes - incomplete)
        weighted = self.restrict(joint, [step.indicator for step in recovery.steps])
        for step in recovery.steps:
            assert {observed_by.get(node) for node in step.predictors} <= {None, *step.given, *recovery.restriction}
            eligible = self.restrict(joint, step.given)
            observed = self.restrict(eligible, [step.indicator])
            weighted = weighted * self.sum_to(eligible, step.predictors) / self.sum_to(observed, step.predictors)
        indicators = {*recovery.restriction, *(step.indicator for step in recovery.steps)}
        assert {observed_by.get(node) for node in recovery.variables} <= {None, *indicators}
        return weighted

    def evaluate_formula(self, recovery, joint):
        formula = dw.identify(recovery.diagram).formula
        joint = self.sum_to(joint, formula.variables) + 0 * self.sum_to(self.compute_joint(), formula.variables)
        table = {node: np.broadcast_to(self.get_values(node), joint.shape).ravel() for node in formula.variables}
        return np.diff([formula.evaluate(table, {"x": x, "y": 1}, joint.ravel()) for x in (0, 1)])[0]


def draw_diagram(rng):
    order = [*rng.permutation(["a", "b", "x"]).tolist(), "y", "d"]
    edges = [f"{a} -> {b}" for a, b in combinations(["u", *order], 2) if rng.random() < (0.15 if a == "u" else 0.5)]
    observed_by = {node: f"R{node}" for node in rng.choice(order, rng.integers(1, 4), replace=False).tolist()}
    causes = ["u", *order]
    for node, indicator in observed_by.items():
        edges += [f'{indicator} [observes="{node}"]', *(f"{a} -> {indicator}" for a in causes if rng.random() < 0.25)]
        causes.append(indicator)
    return dw.parse_diagram(f"x [exposure] y [outcome] u [latent] a b d x -> y {' '.join(edges)}"), observed_by


def test_every_valid_method_recovers_the_effect_in_an_exact_population():
    checked = []
    for seed in range(500):
        rng = np.random.default_rng(seed)
        diagram, observed_by = draw_diagram(rng)
        if (verdict := dw.identify(diagram).missing_data) is None:
            continue
        population = Population(diagram, rng)
        for method in verdict.methods:
            recovery = verdict._recoveries[method]
            if not recovery.is_population_wide and set(recovery.restriction) & set(diagram.descendants("x")):
                continue  # Probability tables do not define the effect in a group that the exposure selects.
            expected = population.compute_true_effect(() if recovery.is_population_wide else recovery.restriction)
            actual = population.evaluate_formula(recovery, population.recover_joint(recovery, observed_by))
            assert actual == pytest.approx(expected, abs=1e-9), (seed, method)
            checked.append((method, recovery.is_population_wide, "impute" in verdict.methods))
    for kind in ("complete-case", True, True), ("complete-case", False, False), ("weight", True, False):
        assert checked.count(kind) >= 5
    assert checked.count(("impute", True, True)) >= 50


@pytest.mark.parametrize(
    ("node", "causes", "is_recoverable"),
    [("y", "x y c", False), ("c", "x y c", False), ("x", "x y c", False), ("c", "x y", True)],
)
def test_an_unrecoverable_effect_can_change_while_the_observed_distribution_does_not(node, causes, is_recoverable):
    diagram = dw.parse_diagram(f'{CONFOUNDED} R [observes="{node}"] {{{causes}}} -> R')
    population = Population(diagram, np.random.default_rng(0))

    def evaluate():
        joint, is_observed = population.compute_joint(), population.get_values("R")
        incomplete = population.sum_to(joint * (1 - is_observed), {*population.nodes} - {node})
        return np.r_[(joint * is_observed).ravel(), incomplete.ravel(), population.compute_true_effect()]

    origin, jacobian = evaluate(), []
    for table in population.probabilities.values():
        for index in np.ndindex(table.shape):
            table[index] += 1e-4  # Everything is linear in each single probability.
            jacobian.append((evaluate() - origin) / 1e-4)
            table[index] -= 1e-4
    ranks = [np.linalg.matrix_rank(np.array(jacobian)[:, :end], 1e-7) for end in (-1, None)]
    verdict = dw.identify(diagram).missing_data
    assert (ranks[0] == ranks[1]) == verdict.recoverable == is_recoverable
    assert verdict.supported


MIDOC = """matage [exposure] bmi7 [outcome] sep_unmeas [latent] r [observes="bmi7"]
    matage -> bmi7 mated -> {matage bmi7} sep_unmeas -> {mated r}"""
MIDOC_AUXILIARY = f"{MIDOC} pregsize -> {{bmi7 bwt}} sep_unmeas -> bwt"


@pytest.mark.parametrize("text", [MIDOC, MIDOC_AUXILIARY])
def test_midoc_examples_allow_complete_records_and_imputation_given_maternal_education(text):
    result = dw.identify(dw.parse_diagram(text))
    assert set(result.missing_data.methods) == {"complete-case", "impute", "weight"}
    assert "mated" in result.minimal
    assert "bwt" not in (*result.controls, *result.missing_data.auxiliary)


def test_midoc_example_in_which_the_outcome_causes_its_missingness():
    result = dw.identify(dw.parse_diagram(f"{MIDOC} bmi7 -> r"))
    assert not result.identified
    assert result.supported
    assert result.missing_data.methods == ()
    assert "not recoverable" in result.explanation
    assert "bmi7 -> r" in result.explanation


def test_midoc_example_in_which_a_mediator_causes_missingness():
    verdict = dw.identify(dw.parse_diagram(f"{MIDOC} {{matage mated}} -> bmi3 -> {{bmi7 r}}")).missing_data
    assert verdict.methods == ("weight", "impute")
    assert verdict.auxiliary == ("bmi3",)


def test_no_supported_method_is_not_a_proof():
    """S depends on both c and its indicator, so no factor of the weights can be fitted."""
    text = f'{CONFOUNDED} R [observes="c"] S [observes="y"] y -> R c -> S R -> S'
    result = dw.identify(dw.parse_diagram(text))
    assert not result.identified
    assert not result.supported
    assert "not recoverable" not in result.explanation


def test_another_adjustment_set_avoids_an_unrecoverable_confounder():
    text = 'x [exposure] y [outcome] a -> {x c} c -> y x -> y R [observes="c"] {c y} -> R'
    result = dw.identify(dw.parse_diagram(text))
    assert result.controls == ("a",)
    assert result.missing_data.population_wide


def test_an_observes_attribute_that_names_no_variable_is_a_note():
    result = dw.identify(dw.parse_diagram(f'{CONFOUNDED} c [observes="the nurse"]'))
    assert result.identified
    assert result.missing_data is None
