"""Reading a model from a diagram's attributes: `beta` on edges; `family` and others on nodes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from dagwright.diagram.attributes import Attributes
from dagwright.diagram.edges import Edge, NodePair
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError, format_list
from dagwright.simulation.equations.assembly import NodeColumns, get_node_columns
from dagwright.simulation.equations.base import Equation, to_number
from dagwright.simulation.equations.linear import Linear, Logistic, Probit
from dagwright.simulation.equations.probability_table import ProbabilityTable
from dagwright.spelling import format_option

FAMILIES = {"linear": Linear, "logit": Logistic, "logistic": Logistic, "probit": Probit}
NODE_ATTRIBUTES = ("family", "intercept", "sd", "probability")
ATTRIBUTE_ALIASES = {"mean": "intercept", "prob": "probability"} | dict.fromkeys(("eps", "sigma", "variance"), "sd")
MAX_STANDARDIZED_VARIABLES = 5_000


@dataclass(frozen=True)
class EquationSpec:
    equations: Mapping[str, Equation]
    correlations: Mapping[NodePair, float]
    notes: tuple[str, ...]


def read_equation_spec(diagram: Diagram, default_beta: float | None = None, standardized: bool = False) -> EquationSpec:
    columns = get_node_columns(diagram)
    unset_edges = [f"{e.tail} {e.mark} {e.head}" for e in diagram.links if "beta" not in diagram.links[e]]
    if unset_edges and default_beta is None:
        raise DiagramError(
            f"There is no beta on {format_list(unset_edges, max_items=6)}. Write each as in {unset_edges[0]} "
            f"[beta=0.5], give a default with {format_option('default_beta')}, or fit the model to data."
        )
    default = 0.0 if default_beta is None else to_number(default_beta, "The default beta")
    slopes: dict[str, dict[str, float]] = {node: {} for node in columns}
    covariances: dict[NodePair, float] = {}
    for edge, attributes in diagram.links.items():
        betas = _parse_betas(edge, attributes.get("beta", repr(default)), columns[edge.tail])
        if edge.mark == "->":
            slopes[edge.head] |= betas
        else:
            covariances |= {(a, b): beta for a, beta in betas.items() for b in columns[edge.head]}
    equations = {name: _build_equation(diagram, node, slopes[node]) for node in columns for name in columns[node]}
    if standardized:
        equations = _standardize_equations(diagram, columns, equations, covariances)
    notes = (f"The default beta, {default:g}, was used for {format_list(unset_edges)}.",) if unset_edges else ()
    return EquationSpec(equations, _compute_correlations(equations, covariances), notes)


def _parse_number(text: str, description: str) -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise DiagramError(f"{description} must be a number, such as 0.5, not {text!r}.")
    return value


def _parse_betas(edge: Edge, text: str, tail_columns: tuple[str, ...]) -> dict[str, float]:
    """Parse one number for all of the tail's columns, or one per column, as in "ivy: 0.2, clerk: 0.1"."""
    description = f"The beta of {edge.tail} {edge.mark} {edge.head}"
    if ":" not in text or edge.mark != "->":
        return dict.fromkeys(tail_columns, _parse_number(text, description))
    entries = [entry.rpartition(":") for entry in text.split(",")]
    if sorted(name.strip() for name, _, _ in entries) != sorted(tail_columns):
        raise DiagramError(f"{description} must give one number for each of {format_list(tail_columns)}.")
    return {name.strip(): _parse_number(value, description) for name, _, value in entries}


def _build_equation(diagram: Diagram, node: str, slopes: Mapping[str, float]) -> Equation:
    attributes = diagram.attributes[node]
    _reject_misspelled_attributes(node, attributes)
    if categorical := [column.name for column in diagram.columns(node) if column.categorical]:
        raise DiagramError(
            f"Betas cannot describe the categories of {format_list(categorical)}. Fit the model to "
            "data, or write its equations in Python."
        )
    values = {k: _parse_number(attributes[k], f"The {k} of {node}") for k in NODE_ATTRIBUTES[1:] if k in attributes}
    if "probability" in values:
        if slopes or len(values) > 1 or "family" in attributes or not 0 <= values["probability"] <= 1:
            raise DiagramError(
                f"The probability of {node} must be from 0 to 1, on a node with no parents and no "
                "family, intercept or sd. For a 0/1 node with parents, write [family=logit]."
            )
        return ProbabilityTable(values["probability"])
    family = attributes.get("family", "logit" if "selected" in attributes else "linear").casefold()
    if family not in FAMILIES:
        raise DiagramError(f"The family of {node} must be linear, logit or probit, not {family!r}.")
    if family == "linear" and "selected" in attributes:
        raise DiagramError(f"{node} is selected, so its family must be logit or probit.")
    if "sd" in values and (family != "linear" or values["sd"] < 0):
        raise DiagramError(f"The sd of {node} must be 0 or more, and on a linear node.")
    equation: Equation = FAMILIES[family]({(name,): b for name, b in slopes.items()}, **values)
    return equation


def _reject_misspelled_attributes(node: str, attributes: Attributes) -> None:
    """Diagrams keep unknown attributes, so a misspelt one would silently leave the default in effect."""
    for name in sorted(attributes.keys() - NODE_ATTRIBUTES):
        normalized_name = ATTRIBUTE_ALIASES.get(name.casefold(), name.casefold())
        if close_matches := get_close_matches(normalized_name, NODE_ATTRIBUTES, n=1, cutoff=0.8):
            raise DiagramError(f"The attribute {name} of {node} has no effect. Use {close_matches[0]}.")


def _standardize_equations(
    diagram: Diagram, columns: NodeColumns, equations: Mapping[str, Equation], covariances: Mapping[NodePair, float]
) -> dict[str, Equation]:
    """Choose each error's standard deviation so that every variable has variance 1."""
    if len(equations) > MAX_STANDARDIZED_VARIABLES:
        raise DiagramError(f"A standardized model can have {MAX_STANDARDIZED_VARIABLES:,} variables at most.")
    index_of = {name: index for index, name in enumerate(equations)}
    first_indices, second_indices = (np.array([index_of[pair[end]] for pair in covariances], int) for end in (0, 1))
    doubled_covariances = 2 * np.array(list(covariances.values()))
    # Row i gives variable i as a sum of errors.
    loadings, variances = np.eye(len(index_of)), np.zeros(len(index_of))
    standardized_equations: dict[str, Equation] = {}
    for node, names in columns.items():
        for name in names:
            equation, row = equations[name], loadings[index_of[name]]
            if not isinstance(equation, Linear) or "sd" in diagram.attributes[node]:
                raise DiagramError(f"To be standardized, {node} must be linear and have no sd.")
            slopes = {term.names: term.coefficients[0] for term in equation.terms}
            for (parent,), slope in slopes.items():
                row += slope * loadings[index_of[parent]]
            error_variance = 1 - row**2 @ variances - doubled_covariances @ (row[first_indices] * row[second_indices])
            if error_variance <= 0:
                raise DiagramError(
                    f"The betas into {name} alone give it a variance of {1 - error_variance:.3g}, so it "
                    "cannot be standardized. Make them smaller."
                )
            variances[index_of[name]] = error_variance
            standardized_equations[name] = Linear(slopes, intercept=equation.intercept, sd=math.sqrt(error_variance))
    return standardized_equations


def _compute_correlations(
    equations: Mapping[str, Equation], covariances: Mapping[NodePair, float]
) -> dict[NodePair, float]:
    correlations = {}
    for pair, covariance in covariances.items():
        max_covariance = math.prod(getattr(equations[name], "sd", 1) for name in pair)
        if covariance and abs(covariance) >= max_covariance:
            raise DiagramError(
                f"The beta of {pair[0]} <-> {pair[1]} is the covariance of their errors, so its "
                f"magnitude must be below the product of their sd, {max_covariance:.4g}."
            )
        correlations[pair] = covariance / max_covariance if covariance else 0.0
    return correlations
