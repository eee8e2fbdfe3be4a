"""Whether complete cases, weighting or imputation recover an effect, and why."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from dagwright.diagram.graph import NodeSet, find_reachable, gather_union, iter_members
from dagwright.diagram.model import Diagram
from dagwright.errors import format_list
from dagwright.reasoning.graph.derived import project_latent_nodes
from dagwright.reasoning.graph.paths import find_open_path
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.graph.search import is_d_connected
from dagwright.reasoning.missingness.graph import Indicators, MissingnessGraph, WeightingStep, remove_indicators
from dagwright.result import Result, result_dataclass

METHOD_LABELS = {"complete-case": "complete-case analysis", "impute": "multiple imputation", "weight": "weighting"}

VariableFinder = Callable[[Diagram], Iterable[str] | None]
"""Returns the nodes that the analysis uses under a diagram, or None if that diagram does not identify the effect."""


@dataclass(frozen=True)
class Recovery:
    """One valid way to analyse the incomplete data."""

    method: str
    diagram: Diagram
    """The diagram to analyse: unusable nodes are latent, and the indicators in `restriction` are selected."""
    variables: tuple[str, ...]
    restriction: tuple[str, ...] = ()
    """The indicators whose incomplete rows are left out."""
    is_population_wide: bool = True
    auxiliary: tuple[str, ...] = ()
    """The nodes outside `variables` without which the method is biased."""
    steps: tuple[WeightingStep, ...] = ()


@result_dataclass
class Recoverability(Result):
    incomplete: tuple[str, ...]
    """The nodes of the analysis that have an indicator."""
    method: str | None
    """The preferred one of `methods`; None if there is none."""
    methods: tuple[str, ...]
    """Those of "complete-case", "impute" and "weight" that give an unbiased effect."""
    population_wide: bool
    """Whether `method` gives the effect in the whole population, and not only among complete cases."""
    supported: bool
    """False if no method was found, yet it is not proven that none exists."""
    auxiliary: tuple[str, ...]
    """The further nodes that the imputation or weighting model needs."""
    reasons: Mapping[str, str]
    """For each of the three methods, why it is valid or not."""
    explanation: str
    _recoveries: Mapping[str, Recovery]

    @property
    def recoverable(self) -> bool:
        return self.method is not None


def assess_recoverability(
    diagram: Diagram,
    query: GraphQuery,
    indicators: Indicators,
    find_variables: VariableFinder,
    unavailable: Iterable[str] = (),
) -> Recoverability | None:
    """Return None if the effect is not identified even with full data, or if the analysis uses no incomplete node."""
    base = remove_indicators(diagram, indicators)
    search = _RecoverySearch(base, query, indicators, find_variables, tuple(unavailable))
    missingness, variables = search.build_graph(base), search.find_nodes(base)
    if not variables & missingness.incomplete:
        return None
    recoveries = search.find_recoveries()
    reasons = {
        method: _describe_recovery(recoveries[method], base, indicators)
        if method in recoveries
        else _describe_failure(method, missingness, variables, query)
        for method in METHOD_LABELS
    }
    # Conditioning on the outcome's own indicator can leave a causal effect, but not one that anyone asked for.
    is_outcome_masked = bool(query.outcome & missingness.find_self_masking_nodes())
    incomplete = variables & missingness.incomplete
    order = ["weight", "impute"] if incomplete == query.outcome else ["impute", "weight"]
    valid = [recoveries[m] for m in ("complete-case", *order) if m in recoveries and not is_outcome_masked]
    valid.sort(key=lambda recovery: not recovery.is_population_wide)
    if is_outcome_masked:
        reasons["complete-case"] = _describe_failure("complete-case", missingness, variables, query)
    obstacle = None if valid else search.describe_proof(missingness)
    subject = f"With missing values in {query.format_nodes(incomplete)}"
    if valid:
        scope = "" if valid[0].is_population_wide else " among the complete cases only"
        explanation = f"{subject}, {METHOD_LABELS[valid[0].method]} recovers the effect{scope}."
    elif obstacle:
        explanation = f"{subject}, the effect is not recoverable: {obstacle}"
    else:
        explanation = f"{subject}, no supported method recovers the effect, though another method might."
    return Recoverability(
        incomplete=base.graph.to_names(incomplete),
        method=valid[0].method if valid else None,
        methods=tuple(recovery.method for recovery in valid),
        population_wide=bool(valid) and valid[0].is_population_wide,
        supported=bool(valid or obstacle),
        auxiliary=valid[0].auxiliary if valid else (),
        reasons=reasons,
        explanation=explanation,
        _recoveries=recoveries,
    )


@dataclass(frozen=True)
class _RecoverySearch:
    base: Diagram
    query: GraphQuery
    indicators: Indicators
    find_variables: VariableFinder
    unavailable: tuple[str, ...]

    def build_graph(self, diagram: Diagram) -> MissingnessGraph:
        return MissingnessGraph.from_diagram(diagram, self.indicators, self.unavailable)

    def find_nodes(self, diagram: Diagram) -> NodeSet:
        """Return the nodes of the analysis, or 0 if the effect is not identified."""
        nodes = diagram.to_bitset(self.find_variables(diagram))
        return nodes & ~(diagram.to_bitset(self.indicators) | diagram.selected_set)

    def derive_diagram(self, *, latent: NodeSet = 0, selected: NodeSet = 0) -> Diagram:
        base, to_names = self.base, self.base.graph.to_names
        diagram = base.with_role("latent", to_names((base.latent_set | latent) & ~selected))
        return diagram.with_role("selected", to_names(base.selected_set | selected))

    def find_recoveries(self) -> dict[str, Recovery]:
        """Try the usual variables, then sets without incomplete covariates, then fewer rows."""
        missingness, query = self.build_graph(self.base), self.query
        masked, covariates = missingness.find_self_masking_nodes(), ~(query.intervened | query.outcome)
        attempts = [(0, 0), (masked & covariates, 0), (missingness.incomplete & covariates, 0)]
        attempts.append((0, missingness.get_indicators(masked & ~query.outcome)))
        recoveries: dict[str, Recovery] = {}
        for latent, selected in dict.fromkeys(attempts):
            for recovery in self._generate_recoveries(latent, selected):
                known = recoveries.get(recovery.method)
                if known is None or recovery.is_population_wide > known.is_population_wide:
                    recoveries[recovery.method] = recovery
            if any(recovery.is_population_wide for recovery in recoveries.values()):
                break
        return recoveries

    def _generate_recoveries(self, latent: NodeSet, selected: NodeSet) -> Iterator[Recovery]:
        diagram, to_names = self.derive_diagram(latent=latent, selected=selected), self.base.graph.to_names
        if not (variables := self.find_nodes(diagram)):
            return
        missingness = self.build_graph(diagram)
        # A covariate that is excluded for its missing values can still predict the missingness of others.
        missingness = replace(missingness, measured=self.build_graph(self.base).measured)
        is_population_wide = self._is_representative(selected, variables)
        recovery = Recovery("complete-case", diagram, to_names(variables), to_names(selected), is_population_wide)
        if not (indicators := missingness.get_indicators(variables)):
            yield recovery
            return
        restricted = self._generate_recoveries(latent, selected | indicators)
        yield from (each for each in restricted if each.method == "complete-case")
        if (auxiliary := missingness.find_required_auxiliaries(variables)) is not None:
            yield replace(recovery, method="impute", auxiliary=to_names(auxiliary))
        if steps := missingness.find_weighting_steps(variables):
            predictors = diagram.to_bitset(name for step in steps for name in step.predictors)
            yield replace(recovery, method="weight", auxiliary=to_names(predictors & ~variables), steps=steps)

    def _is_representative(self, indicators: NodeSet, variables: NodeSet) -> bool:
        """Whether the rows where `indicators` are 1 have the average effect of all rows."""
        graph, query = self.base.graph, self.query
        if not indicators or not is_d_connected(graph, indicators, variables, query.selected):
            return True
        causes = find_reachable(graph.parents, query.outcome, ~query.intervened)
        return not (causes | gather_union(graph.spouses, causes)) & graph.get_ancestors(indicators | query.selected)

    def describe_proof(self, missingness: MissingnessGraph) -> str | None:
        """Name an indispensable node whose missingness depends on both its own value and the outcome."""
        query = self.query
        projection = project_latent_nodes(query.graph, query.latent & ~missingness.get_indicators(-1))
        for index in iter_members(missingness.find_self_masking_nodes()):
            node, name = 1 << index, query.graph.names[index]
            indicators = missingness.get_indicators(node)
            is_indispensable = node & (query.intervened | query.outcome) or not self.find_nodes(
                self.derive_diagram(latent=node)
            )
            causes = gather_union(projection.parents, indicators) | gather_union(projection.spouses, indicators)
            if is_indispensable and causes & node and causes & query.outcome:
                outcome = f", and likewise on {query.format_nodes(query.outcome)}" * (not node & query.outcome)
                return (
                    f"whether {name} is recorded ({query.format_nodes(indicators)}) depends on {name} itself, or on an "
                    f"unmeasured cause of it{outcome}. No weighting or imputation can correct for this."
                )
        return None


def _describe_recovery(recovery: Recovery, base: Diagram, indicators: Indicators) -> str:
    label = METHOD_LABELS[recovery.method].capitalize()
    restricted = format_list(dict.fromkeys(name for node in recovery.restriction for name in indicators[node]))
    sentences = [f"{label} is valid."]
    if not recovery.is_population_wide:
        sentences = [f"{label} gives the effect among those with {restricted} recorded, whose average may differ."]
    if excluded := sorted(set(recovery.diagram.latent) - set(base.latent)):
        sentences.append(f"The analysis must do without {format_list(excluded)}.")
    if recovery.method == "impute":
        sentences.append("The values are missing at random, given the complete variables.")
    if recovery.auxiliary:
        sentences.append(f"Its model must include {format_list(recovery.auxiliary)}.")
    elif recovery.method == "weight":
        predictors = format_list(dict.fromkeys(name for step in recovery.steps for name in step.predictors))
        sentences.append(f"The probability of a complete row depends on {predictors or 'no variable'}.")
    return " ".join(sentences)


def _describe_failure(method: str, missingness: MissingnessGraph, variables: NodeSet, query: GraphQuery) -> str:
    graph, indicators = query.graph, missingness.get_indicators(variables)
    if method == "complete-case":
        path = find_open_path(graph, query.outcome, indicators, variables & ~query.outcome | query.selected)
        reason = f"being a complete case depends on the outcome, by the path {path.text}" if path else ""
        return f"Complete-case analysis is biased: {reason or 'it selects rows so that the effect is not identified'}."
    incomplete = variables & missingness.incomplete
    ancestors = graph.get_ancestors(variables | indicators | query.selected) & missingness.measured
    path = find_open_path(graph, incomplete, indicators, ancestors & ~missingness.incomplete | query.selected)
    path_text = f", by the path {path.text}" if path else ""
    if method == "impute":
        return f"Multiple imputation can be biased: the values are missing not at random{path_text}."
    return f"Weighting is not possible: the probability of a complete row depends on missing values{path_text}."
