"""Test the independencies that a diagram implies."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from dagwright.checks.falsification.chi_square import run_chi_square_tests
from dagwright.checks.falsification.covariance import run_covariance_tests
from dagwright.checks.falsification.features import MAX_TESTED_LEVELS
from dagwright.checks.falsification.hypotheses import ColumnNames, Hypothesis, TestResult, count_complete_cases
from dagwright.checks.falsification.partial_correlation import run_partial_correlation_tests
from dagwright.checks.falsification.repairs import AdjustmentQuery, rank_repairs
from dagwright.checks.falsification.result import Falsification, ImplicationTest
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.effects.specification.follow_up import find_time_to_event_nodes
from dagwright.effects.specification.options import Options, normalize_names
from dagwright.effects.specification.subpopulation import restrict_to_subpopulation
from dagwright.errors import (
    DagwrightError,
    DataError,
    DiagramError,
    NotSupportedError,
    format_list,
    format_suggestions,
    require_choice,
)
from dagwright.models.inference.repeated_measurements import Relation, require_independent_rows
from dagwright.models.inference.sampling_design import SamplingDesign
from dagwright.models.inference.wald import apply_holm_correction
from dagwright.reasoning.identification.censoring import unselect_censoring_nodes
from dagwright.reasoning.implications.independence import Independence, get_measured_nodes, independencies
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Dataset
from dagwright.tables.io.read import read_data

MAX_TESTED_NODES = 300
TEST_FUNCTIONS = {
    "flexible": run_covariance_tests,
    "partial-correlation": run_partial_correlation_tests,
    "chi-square": run_chi_square_tests,
}
_MIN_OBSERVATIONS = 4
_MIN_CLUSTERS = 8


def falsify(
    diagram: Diagram,
    data: Any,
    test: str | None = None,
    *,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    holding: Names | None = None,
    alpha: float = 0.05,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
) -> Falsification:
    """Test each pair of nodes that the diagram says is independent, given one minimal separator.

    Args:
        test: "flexible" (the default) suits any mix of columns and nonlinear relations;
            "partial-correlation" assumes linear ones; "chi-square" treats values as categories.
        exposure, outcome, controls, holding: The query whose adjustment set is rechecked under each
            suggested edge. By default, the marked nodes and the adjustment set that `identify` gives.
        alpha: The family-wise error rate: the probability of rejecting a true diagram.
        counts, weights, cluster: Columns of frequencies, sampling weights and cluster labels. `cluster=False` declares
            the rows independent even though an identifier repeats.
        strata, subpopulation: A survey's strata, within which the clusters are numbered, and the condition that selects
            the rows to test.
    """
    if isinstance(cluster, list | tuple):
        raise NotSupportedError(f"falsify takes one column in {format_option('cluster')}, not two-way clusters.")
    test = test or "flexible"
    _validate_arguments(diagram, test, alpha)
    controls = normalize_names(controls)
    diagram = diagram.with_categorical(controls)
    table = read_data(data, expected=diagram.column_names)
    sampling = SamplingDesign(counts=counts, weights=weights, cluster=cluster or None)
    if survey := Options.from_arguments({"strata": strata}).survey:
        sampling = sampling.declare_survey(table, survey)
    if subpopulation is not None:
        diagram, table = restrict_to_subpopulation(diagram, table, subpopulation)
    query = AdjustmentQuery.from_diagram(diagram, exposure, outcome, holding, controls)
    # A status also depends on the causes of censoring, which are no causes of the event.
    censored, tested = find_time_to_event_nodes(diagram, table), diagram
    for node in censored:
        tested = unselect_censoring_nodes(tested.with_role("latent", {*tested.latent, node}), node)
    indicators = [node for node, attributes in diagram.attributes.items() if "observes" in attributes]
    if unmeasured := [node for node in indicators if not table.find_column(diagram.columns(node)[0].name)]:
        tested = tested.with_role("latent", {*tested.latent, *unmeasured} - {*tested.selected})
    implied = list(iter(independencies(tested)))
    notes = [f"{node} is a time to event, so its independencies are not tested." for node in censored]
    nodes = sorted({node for independence in implied for node in (independence.x, independence.y, *independence.given)})
    rows = _load_dataset(diagram, table, nodes, test, sampling)
    hypotheses = list(_generate_hypotheses(diagram, rows, implied))
    if cluster is None and counts is None:
        require_independent_rows(table, rows, [Relation(x[0], y[0], given) for x, y, given, _ in hypotheses])
    observation_counts = count_complete_cases(rows, hypotheses)
    results = _test_hypotheses(rows, hypotheses, observation_counts, test)
    adjusted = apply_holm_correction([results[hypothesis].p for hypothesis in hypotheses])
    tests = tuple(
        ImplicationTest(
            x=independence.x,
            y=independence.y,
            given=independence.given,
            n=observation_counts[hypothesis.missing_columns],
            p_adjusted=p,
            rejected=p is not None and p <= alpha,
            **vars(results[hypothesis]),
        )
        for independence, hypothesis, p in zip(implied, hypotheses, adjusted, strict=True)
    )
    return Falsification(
        test=test,
        alpha=alpha,
        n=rows.n,
        tests=tests,
        repairs=rank_repairs(diagram, tests, query),
        exposure=query.exposure if query else (),
        outcome=query.outcome if query else (),
        controls=query.controls if query else None,
        selected=diagram.selected,
        notes=(*notes, *rows.notes, *_generate_notes(rows, hypotheses, test)),
    )


def _validate_arguments(diagram: Diagram, test: str, alpha: float) -> None:
    require_diagram(diagram)
    require_choice("test", test, TEST_FUNCTIONS)
    if not (isinstance(alpha, int | float) and 0 < alpha < 1):
        raise DagwrightError(f"{format_option('alpha')} must lie between 0 and 1, as 0.05 does, not {alpha!r}.")
    if (node_count := get_measured_nodes(diagram).bit_count()) > MAX_TESTED_NODES:
        raise DiagramError(
            f"The diagram has {node_count:,} measured nodes, and falsify takes at most {MAX_TESTED_NODES}. "
            "Test a part of it, such as the ancestors of the outcome."
        )


def _load_dataset(diagram: Diagram, table: Table, nodes: Sequence[str], test: str, sampling: SamplingDesign) -> Dataset:
    columns = {column: node for node in nodes for column in diagram.columns(node)}
    for column, node in columns.items():
        if not table.find_column(column.name):
            raise DataError(
                f"The diagram implies independencies for {node}, but {table.origin or 'the table'} has no "
                f"column {column.name!r}.{format_suggestions(column.name, table.column_names)} Rename the "
                f'column, or give {node} [columns="..."] in the diagram; if it was not measured, mark it [latent].'
            )
    names = sorted({column.name for column in columns})
    categorical = [column.name for column in columns if column.categorical or test == "chi-square"]
    categorical += table.find_key_columns(names, sampling.cluster)
    return sampling.load_dataset(table, names, categorical=categorical, incomplete=names, identifiers=names)


def _generate_hypotheses(diagram: Diagram, rows: Dataset, implied: Sequence[Independence]) -> Iterator[Hypothesis]:
    incomplete = sorted(name for name, column in rows.columns.items() if column.missing)

    @cache
    def get_columns(*nodes: str) -> ColumnNames:
        return tuple(sorted({column.name for node in nodes for column in diagram.columns(node)}))

    for independence in implied:
        x, y, given = get_columns(independence.x), get_columns(independence.y), get_columns(*independence.given)
        yield Hypothesis(x, y, given, tuple(name for name in incomplete if name in x + y + given))


def _test_hypotheses(
    rows: Dataset, hypotheses: Sequence[Hypothesis], observation_counts: Mapping[ColumnNames, int], test: str
) -> dict[Hypothesis, TestResult]:
    constant = {name for name, column in rows.columns.items() if len(column.levels) == 1}
    results = {}
    for hypothesis in hypotheses:
        if observation_counts[hypothesis.missing_columns] < _MIN_OBSERVATIONS:
            results[hypothesis] = TestResult(reason="too few rows have a value in each of its columns")
        elif 0 < rows.clusters < _MIN_CLUSTERS:
            results[hypothesis] = TestResult(reason=f"there are fewer than {_MIN_CLUSTERS} clusters")
        elif constant_side := next((side for side in hypothesis[:2] if constant.issuperset(side)), None):
            results[hypothesis] = TestResult(reason=f"{format_list(constant_side)} never varies")
    testable = [hypothesis for hypothesis in dict.fromkeys(hypotheses) if hypothesis not in results]
    return results | TEST_FUNCTIONS[test](rows, testable, observation_counts) if testable else results


def _generate_notes(rows: Dataset, hypotheses: Sequence[Hypothesis], test: str) -> Iterator[str]:
    if missing := [f"{name} ({c.missing:,})" for name, c in rows.columns.items() if c.missing]:
        yield (
            f"Values are missing in {format_list(missing)}. Each test uses the rows that are complete in its own "
            "columns. If missingness depends on both variables of a test, that alone can cause a rejection."
        )
    tested = sorted({name for hypothesis in hypotheses for name in (*hypothesis.x, *hypothesis.y)})
    many_level_names = [name for name in tested if len(rows.columns[name].levels) > MAX_TESTED_LEVELS]
    if many_level_names and test != "chi-square":
        yield f"Only the {MAX_TESTED_LEVELS} most common levels of {format_list(many_level_names)} are distinguished."
    if rows.stratification:
        yield "The tests treat the PSUs as independent, and ignore the gain from strata, which is conservative."
    if test != "flexible" and (rows.weighted or rows.clusters):
        yield "The p-values come from sandwich variances, which allow for the weights or clusters."
