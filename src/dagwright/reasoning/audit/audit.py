"""Audit regressions, coefficient by coefficient. No data are needed."""

from dataclasses import replace
from itertools import product
from typing import Any

from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError, FormulaError, format_list, require_choice
from dagwright.formula.arithmetic import FUNCTIONS
from dagwright.formula.history import find_uncertainty
from dagwright.formula.lineage import preserves_value
from dagwright.formula.read import Specification
from dagwright.formula.script import SkippedLine
from dagwright.formula.specifications import ColumnOverrides, is_single_model, read_specifications
from dagwright.formula.tree import has_operator
from dagwright.reasoning.adjustment.alternative_diagrams import Diagrams, is_single_diagram, load_named_diagrams
from dagwright.reasoning.audit.coefficient_query import CoefficientQuery, generate_coefficient_queries
from dagwright.reasoning.audit.diagnosis import (
    BiasDiagnosis,
    diagnose_bias,
    diagnose_strict_exogeneity,
    find_causal_path,
)
from dagwright.reasoning.audit.follow_up import describe_follow_up
from dagwright.reasoning.audit.node_map import FormulaNodeMap, describe_assumptions, map_formula_to_nodes
from dagwright.reasoning.audit.repair import RepairOptions
from dagwright.reasoning.audit.results import Audit, AuditGrid, CoefficientAudit, CoefficientAudits

FAMILIES = ("linear", "logit", "probit", "cloglog", "poisson", "nbreg", "ologit", "oprobit", "mlogit", "cox")


def audit(
    diagram: Diagrams, formula: Any, *, columns: ColumnOverrides | None = None, family: str | None = None
) -> Audit | AuditGrid:
    """Classify each variable's coefficient as a total effect, a direct effect, or biased.

    `formula` is a formula, a Stata command, an R call or a fitted statsmodels or pyfixest model. Several (a list, a
    mapping from names, or the `Path` of a script or a file of models) or several diagrams give a grid. `columns`
    declares the columns that a node represents in these models. `family` matters only for a case-control sample, where
    a logit alone is unbiased.
    """
    if family is not None:
        require_choice("family", family, FAMILIES)
    models, diagrams = read_specifications(formula, columns), load_named_diagrams(diagram)
    if is_single_diagram(diagram) and is_single_model(formula):
        (single_diagram,), (model,) = diagrams.values(), models
        return audit_node_map(map_formula_to_nodes(single_diagram, model.formula, model.columns), family)
    audits, skipped, errors = [], list(models.skipped), []
    for (name, dag), model in product(diagrams.items(), models):
        try:
            model_audit = audit_node_map(map_specification_to_nodes(dag, model, name), family)
        except (DiagramError, FormulaError) as error:
            # One model of a script that does not fit the diagram must not hide the verdicts on the others.
            if (source := model.formula.source) is None:
                raise
            errors.append(error)
            reason = str(error).removeprefix(f"Model {model.name}: ")
            skipped.append(SkippedLine(source.path, source.line, model.text, reason, is_model=True))
        else:
            audits.append(replace(model_audit, model=model.name, diagram=name))
    if not audits:
        raise errors[0]
    return AuditGrid(audits=tuple(audits), skipped=tuple(skipped))


def map_specification_to_nodes(diagram: Diagram, model: Specification, name: str = "") -> FormulaNodeMap:
    """Map one of several models to nodes. An error names the model, and the diagram if `name` is set."""
    try:
        return map_formula_to_nodes(diagram, model.formula, model.columns)
    except (DiagramError, FormulaError) as error:
        diagram_suffix = f" under {name}" if name else ""
        raise type(error)(f"Model {model.name}{diagram_suffix}: {error}") from None


def audit_node_map(node_map: FormulaNodeMap, family: str | None = None) -> Audit:
    formula = node_map.formula
    response = node_map.source_formula.response.expression
    # Restricting the variable that a binary outcome is cut from changes the odds ratio too.
    is_truncated = (node_map.outcome,) in node_map.restricted_nodes and not preserves_value(response)
    is_logit = (family or formula.family) in ("logit", "clogit") and not is_truncated
    suggests_logit = is_logit or _may_have_binary_outcome(node_map, family or formula.family)
    audit_by_node = {
        node: _audit_coefficient(node_map, node, coefficient, suggests_logit)
        for node, coefficient in generate_coefficient_queries(node_map, is_logit)
    }
    term_variables = {name for term in formula.terms for factor in term for name in factor.variables}
    absorbed = node_map.get_absorbed_variables(node_map.source_formula)
    terms = CoefficientAudits()
    for name, sources in node_map.sources_by_variable.items():
        if formula.treatment not in (None, name):
            continue  # teffects reports the effect of its treatment only.
        nodes = [node_map.node_by_variable[source] for source in sources]
        # A column that is derived from several nodes counts as their interaction.
        for key, source, node in zip(sources if len(set(nodes)) > 1 else [name], sources, nodes, strict=False):
            is_absorbed = name not in term_variables or source in absorbed
            if key not in terms or (terms[key].fixed_effect and not is_absorbed):
                terms[key] = replace(audit_by_node[node], variable=key, fixed_effect=is_absorbed)
    restricted = (*node_map.fixed_nodes, *(node for nodes in node_map.restricted_nodes for node in nodes))
    uncertainty = find_uncertainty(formula)
    return Audit(
        model="",
        diagram="",
        formula=formula.text,
        path=formula.source.path if formula.source else None,
        line=formula.source.line if formula.source else None,
        outcome=node_map.outcome,
        terms=terms,
        missing=node_map.missing_columns,
        restricted=tuple(dict.fromkeys(restricted)),
        instruments=node_map.instrument_nodes,
        refit_obstacles=formula.refit_obstacles,
        has_uncertain_sample=uncertainty.affects_sample,
        uncertain_variables=uncertainty.columns,
        notes=(
            *describe_assumptions(node_map),
            *_build_caveats(node_map),
            *describe_follow_up(node_map),
            *node_map.panel.generate_notes(),
        ),
    )


def _may_have_binary_outcome(node_map: FormulaNodeMap, family: str | None) -> bool:
    """A binary outcome would be constant after a restriction on itself alone, and is not transformed."""
    return (
        family in (None, "linear", "logit", "probit", "cloglog", "poisson")
        and (node_map.outcome,) not in node_map.restricted_nodes
        and not has_operator(node_map.source_formula.response.expression, *FUNCTIONS)
        and not node_map.formula.follow_up
    )


def _audit_coefficient(
    node_map: FormulaNodeMap, node: str, coefficient: CoefficientQuery, suggests_logit: bool
) -> CoefficientAudit:
    has_effect = bool(coefficient.fitted_query.causal)
    diagnosis = None
    if not coefficient.is_causal and not (coefficient.is_logit and coefficient.has_causal_odds_ratio):
        diagnosis = diagnose_bias(coefficient)
    elif has_effect and node_map.has_omitted_columns(node):
        # The columns of one node may cause each other, so the model must include them all.
        diagnosis = BiasDiagnosis("omitted columns", find_causal_path(coefficient, coefficient.outcome), ())
    panel, repairs = node_map.panel, RepairOptions(node_map, node, coefficient)
    if panel.needs_strict_exogeneity and node in panel.other_waves:
        # Two-stage least squares needs that of the instruments, and not of the instrumented variables.
        exogenous = {*node_map.variables_by_node, *node_map.instrument_nodes} - set(node_map.endogenous_nodes)
        other_waves = node_map.diagram.to_bitset(name for each in exogenous for name in panel.other_waves.get(each, ()))
        violation = diagnose_strict_exogeneity(coefficient, other_waves)
        diagnosis, repairs = diagnosis or violation, replace(repairs, violates_exogeneity=bool(violation))
    elif diagnosis and panel.unused_columns and not (panel.other_waves or repairs.total):
        repairs = _add_fixed_effect_repairs(repairs)
    holding = coefficient.graph.to_names(coefficient.given & coefficient.mediators)
    return CoefficientAudit(
        variable=node,
        node=node,
        verdict="biased" if diagnosis else "direct" if holding else "total",
        holding=holding,
        zero=not has_effect,
        odds_ratio_only=suggests_logit and coefficient.has_causal_odds_ratio,
        fixed_effect=False,
        bias=diagnosis.kind if diagnosis else None,
        open_path=diagnosis.path if diagnosis else None,
        culprits=diagnosis.biasing_nodes if diagnosis else (),
        _repairs=repairs,
    )


def _add_fixed_effect_repairs(repairs: RepairOptions) -> RepairOptions:
    """Return the repairs that add the fixed effects of `constant_within` columns, if those give the total effect."""
    panel = repairs.node_map.panel
    node_map = replace(repairs.node_map, diagram=panel.absorb_columns(panel.unused_columns).diagram)
    coefficient = dict(generate_coefficient_queries(node_map, repairs.coefficient.is_logit))[repairs.node]
    extended = RepairOptions(node_map, repairs.node, coefficient)
    return extended if extended.total and extended.total.add else repairs


def _build_caveats(node_map: FormulaNodeMap) -> list[str]:
    diagram, formula, notes = node_map.diagram, node_map.source_formula, []
    variables_by_term = [{v for factor in term for v in factor.variables} for term in formula.terms]
    if interacted := sorted({name for names in variables_by_term if len(names) > 1 for name in names}):
        notes.append(
            f"{format_list(interacted)} are in interactions. A verdict is on all of a variable's terms "
            "together, as in its marginal effect, and not on one coefficient."
        )
    if diagram.selected:
        notes.append(f"The verdicts describe the population selected on {format_list(diagram.selected)}.")
    if node_map.fixed_nodes:
        notes.append(
            f"The sample restriction holds {format_list(node_map.fixed_nodes)} at one value, as a covariate would."
        )
    partly_restricted = {node for nodes in node_map.restricted_nodes for node in nodes}
    if uncontrolled := sorted(partly_restricted - {*node_map.fixed_nodes, *node_map.variables_by_node}):
        notes.append(
            f"The sample is restricted on {format_list(uncontrolled)}, but not to one value with ==. That can open "
            "a path, and blocks none."
        )
    if formula.instruments:
        notes.append(
            f"This is two-stage least squares, with {format_list(node_map.endogenous_nodes)} instrumented by "
            f"{format_list(node_map.instrument_nodes)}. The verdicts assume linear, constant effects. Otherwise it "
            "estimates an effect among compliers. Repairs are sought for instrumented variables only."
        )
    if formula.random_effects:
        notes.append(
            f"Random effects for {format_list(formula.random_effects)} hold nothing fixed, so they block no path. "
            "Fixed effects would."
        )
    return notes
