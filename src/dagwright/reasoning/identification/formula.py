"""An equation for a distribution, which prints and can be evaluated on a table."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dagwright.diagram.model import Diagram
from dagwright.errors import DataError, format_list, format_suggestions
from dagwright.reasoning.identification.expression import Expression, Probability, list_postorder
from dagwright.reasoning.identification.notation import LATEX_NOTATION, TEXT_NOTATION, Notation, format_equation
from dagwright.result import Result, result_dataclass

if TYPE_CHECKING:
    from dagwright.reasoning.identification.evaluation import ExpressionEvaluator

Counts = str | Sequence[float] | None


@result_dataclass
class Formula(Result):
    """P(outcome | do(intervened), given), as an expression in ordinary probabilities."""

    outcome: tuple[str, ...]
    intervened: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    expression: Expression
    _diagram: Diagram

    @cached_property
    def text(self) -> str:
        return self._format_equation(TEXT_NOTATION)

    @cached_property
    def latex(self) -> str:
        return self._format_equation(LATEX_NOTATION)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Every node whose data the formula reads."""
        terms = (part for part in list_postorder(self.expression) if isinstance(part, Probability))
        return tuple(sorted({name for term in terms for name in term.free}))

    def evaluate(self, table: Any, values: Mapping[str, Hashable], counts: Counts = None) -> float:
        """Return the probability at `values`, or the outcome's mean if `values` omits it.

        `table` is a mapping of columns or a data frame, in which each distinct value is a level. `counts` is a column's
        name, or one number for each row. Raises `NoOverlapError`, naming the cell, if the formula conditions on an
        empty cell that has any weight.
        """
        evaluator, index = self._run_evaluator(table, values, counts)
        return evaluator.get_value(index)

    def differentiate(
        self, table: Any, values: Mapping[str, Hashable], counts: Counts = None
    ) -> tuple[float, list[float]]:
        """Return what `evaluate` does, and its derivative by the count of each row.

        A derivative is the influence of one observation, so the sum of count × derivative² over the rows is the
        delta-method variance.
        """
        evaluator, index = self._run_evaluator(table, values, counts)
        return evaluator.get_value(index), evaluator.compute_gradient(index)

    def to_dict(self) -> dict[str, Any]:
        nodes = ("outcome", "intervened", "given", "variables")
        return {"text": self.text, "latex": self.latex} | {n: list(getattr(self, n)) for n in nodes}

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def _format_equation(self, notation: Notation) -> str:
        left_side = notation.format_query(self.outcome, self.intervened, self.given)
        in_scope = (*self.outcome, *self.intervened, *self.given)
        return format_equation(left_side, self.expression, in_scope, notation)

    def _run_evaluator(
        self, table: Any, values: Mapping[str, Hashable], counts: Counts
    ) -> tuple["ExpressionEvaluator", int]:
        from dagwright.reasoning.identification.contingency_table import count_cells
        from dagwright.reasoning.identification.evaluation import ExpressionEvaluator

        settable = (*self.outcome, *self.intervened, *self.given)
        for name in sorted(values.keys() - set(settable)):
            remedy = format_suggestions(name, settable) or f" It takes {format_list(settable)}."
            raise DataError(f"The formula takes no value for {name!r}.{remedy}")
        unset = sorted(self.expression.free - values.keys())
        if unset[1:] or not set(unset) <= set(self.outcome):
            raise DataError(f"The formula needs a value for {format_list(unset)}.")
        columns = {name: [name] for name in self.variables}
        for name in columns.keys() & self._diagram.nodes:
            columns[name] = [column.name for column in self._diagram.columns(name)]
        evaluator = ExpressionEvaluator(count_cells(table, columns, counts))
        return evaluator, evaluator.evaluate_expression(self.expression, values, *unset)
