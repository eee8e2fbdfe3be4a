"""The value of an expression on counted cells, and its derivative by each cell's count.

A sum of products is taken factor by factor, keeping only the combinations that have positive probability, and summing a
variable out after the last factor that contains it: variable elimination in causal order. Each operation goes on a
tape, which one backward pass differentiates.
"""

from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import cast

from dagwright.errors import DataError, NoOverlapError, NotSupportedError, format_list
from dagwright.reasoning.identification.contingency_table import Cell, ContingencyTable
from dagwright.reasoning.identification.expression import Expression, Probability, Ratio, Sum, get_factors

MAX_OPERATIONS = 3_000_000

VariableValues = Mapping[str, Hashable]


@dataclass(frozen=True)
class _Undefined:
    """A probability given an empty cell. It is harmless if it is multiplied by zero."""

    cell: VariableValues


_TapeValue = int | _Undefined | None
"""An index into the tape. None is an exact zero, with a zero gradient."""
_Computation = Generator[tuple[Expression, VariableValues], _TapeValue, _TapeValue]
"""A computation that yields each part whose value it needs, instead of recursing."""


@dataclass(frozen=True, eq=False)
class _VariableValue(Expression):
    """The value of a variable itself, which turns a distribution into a mean."""

    variable: str

    def _find_free(self) -> frozenset[str]:
        return frozenset((self.variable,))


class ExpressionEvaluator:
    def __init__(self, table: ContingencyTable) -> None:
        self._table = table
        self._levels = {variable: table.get_levels(variable) for variable in table.variables}
        self._tape_values: list[float] = [*table.counts.values(), 1.0]
        self._tape_inputs: list[Sequence[tuple[int, float]]] = [()] * len(self._tape_values)
        self._one_index = len(self._tape_values) - 1
        self._margin_cache: dict[tuple[tuple[str, ...], ...], dict[Cell, dict[Cell, int]]] = {}
        self._value_cache: dict[tuple[Expression, Cell], _TapeValue] = {}

    def evaluate_expression(self, root: Expression, values: VariableValues, mean_variable: str | None = None) -> int:
        """Put the value, or its mean over one variable, on the tape, and return its index."""
        for name in sorted(root.free & values.keys()):
            if values[name] not in self._levels[name]:
                levels = format_list(map(repr, self._levels[name]))
                raise DataError(f"No row has {name} = {values[name]!r}. Its values are {levels}.")
        over, body = (root.over, root.body) if isinstance(root, Sum) else ((), root)
        factors = get_factors(body)
        if mean_variable is not None:
            if not all(isinstance(level, Real) for level in self._levels[mean_variable]):
                raise DataError(f"{mean_variable} is not a number, so it has no mean. Give it a value.")
            over, factors = (*over, mean_variable), (*factors, _VariableValue(mean_variable))
        result = self._run_trampoline(self._evaluate_sum(over, factors, values))
        if isinstance(result, _Undefined):
            raise _build_empty_cell_error(result)
        return self._record_operation(0.0, ()) if result is None else result

    def get_value(self, index: int) -> float:
        return self._tape_values[index]

    def compute_gradient(self, index: int) -> list[float]:
        """Return the derivative by each row's count; 0 for a row of an empty cell."""
        adjoints = [0.0] * len(self._tape_values)
        adjoints[index] = 1.0
        for output_index in range(index, self._one_index, -1):
            for input_index, derivative in self._tape_inputs[output_index]:
                adjoints[input_index] += adjoints[output_index] * derivative
        gradient_by_cell = dict(zip(self._table.counts, adjoints, strict=False))
        return [gradient_by_cell.get(cell, 0.0) for cell in self._table.rows]

    def _run_trampoline(self, computation: _Computation) -> _TapeValue:
        stack: list[tuple[tuple[Expression, Cell] | None, _Computation]] = [(None, computation)]
        result: _TapeValue = None
        while True:
            try:
                expression, values = stack[-1][1].send(result)
            except StopIteration as stop:
                result, key = cast(_TapeValue, stop.value), stack.pop()[0]
                if key is None:
                    return result
                self._value_cache[key] = result
                continue
            key = (expression, tuple(values[name] for name in expression.free))
            result = self._value_cache.get(key)
            if key not in self._value_cache:
                free_values = {name: values[name] for name in expression.free}
                stack.append((key, self._evaluate_subexpression(expression, free_values)))

    def _evaluate_subexpression(self, expression: Expression, values: VariableValues) -> _Computation:
        if isinstance(expression, _VariableValue):
            return self._record_operation(float(values[expression.variable]), ())  # type: ignore[arg-type]
        if isinstance(expression, Ratio):
            denominator = yield expression.denominator, values
            if not isinstance(denominator, int):
                return denominator or _Undefined({n: values[n] for n in sorted(expression.denominator.free)})
            numerator = yield expression.numerator, values
            return self._record_quotient(numerator, denominator) if isinstance(numerator, int) else numerator
        over, body = (expression.over, expression.body) if isinstance(expression, Sum) else ((), expression)
        return (yield from self._evaluate_sum(over, get_factors(body), values))

    def _evaluate_sum(self, over: Sequence[str], factors: Sequence[Expression], outer: VariableValues) -> _Computation:
        fixed = {name: value for name, value in outer.items() if name not in over}
        last_use = {name: step for step, factor in enumerate(factors) for name in factor.free}
        live_variables: list[str] = []
        weights: dict[Cell, _TapeValue] = {(): self._one_index}
        for step, factor in enumerate(factors):
            new_variables = sorted(factor.free.difference(fixed, live_variables))
            next_variables = [name for name in (*live_variables, *new_variables) if last_use[name] > step]
            terms: dict[Cell, list[_TapeValue]] = {}
            for cell, weight in weights.items():
                values = fixed | dict(zip(live_variables, cell, strict=True))
                for _ in self._enumerate_assignments(values, new_variables, factor):
                    if isinstance(factor, Probability):
                        factor_value = self._evaluate_probability(factor, values)
                    else:
                        factor_value = yield factor, values
                    if factor_value is not None:
                        term = self._record_product(weight, factor_value)
                        terms.setdefault(tuple(values[name] for name in next_variables), []).append(term)
            live_variables = next_variables
            weights = {cell: self._add_terms(cell_terms) for cell, cell_terms in terms.items()}
        return weights.get(())

    def _enumerate_assignments(
        self, values: dict[str, Hashable], new_variables: Sequence[str], factor: Expression
    ) -> Iterator[None]:
        """Set the new variables, in turn, to each combination at which the factor may not be 0."""
        combinations: Iterator[Cell] = product(*(self._levels[name] for name in new_variables))
        if new_variables and isinstance(factor, Probability) and set(new_variables) <= set(factor.of):
            marginal_counts = self._get_marginal_counts(factor.given, tuple(new_variables))
            if (given := tuple(values[name] for name in factor.given)) in marginal_counts:
                combinations = iter(marginal_counts[given])
            elif len(new_variables) > 1:
                combinations = iter(self._get_marginal_counts((), tuple(new_variables))[()])
        for combination in combinations:
            values.update(zip(new_variables, combination, strict=True))
            yield

    def _evaluate_probability(self, factor: Probability, values: VariableValues) -> _TapeValue:
        given = tuple(values[name] for name in factor.given)
        counts = self._get_marginal_counts(factor.given, factor.of).get(given)
        if counts is None:
            return _Undefined(dict(zip(factor.given, given, strict=True)))
        count = counts.get(tuple(values[name] for name in factor.of))
        if count is None:
            return None
        return self._record_quotient(count, self._get_marginal_counts(factor.given, ())[given][()])

    def _get_marginal_counts(self, given: tuple[str, ...], variables: tuple[str, ...]) -> dict[Cell, dict[Cell, int]]:
        """Return the tape index of each total count, by the values of `given` and then of `of`."""
        if (given, variables) not in self._margin_cache:
            outer, inner = ([self._table.variables.index(n) for n in ns] for ns in (given, variables))
            groups: dict[Cell, dict[Cell, list[int]]] = {}
            for index, cell in enumerate(self._table.counts):
                group = groups.setdefault(tuple(cell[i] for i in outer), {})
                group.setdefault(tuple(cell[i] for i in inner), []).append(index)
            self._margin_cache[given, variables] = {
                key: {cell: self._record_sum(indices) for cell, indices in group.items()}
                for key, group in groups.items()
            }
        return self._margin_cache[given, variables]

    def _add_terms(self, terms: Sequence[_TapeValue]) -> _TapeValue:
        undefined = next((term for term in terms if isinstance(term, _Undefined)), None)
        return undefined or self._record_sum([term for term in terms if isinstance(term, int)])

    def _record_sum(self, indices: Sequence[int]) -> int:
        if len(indices) == 1:
            return indices[0]
        return self._record_operation(sum(self._tape_values[p] for p in indices), [(p, 1.0) for p in indices])

    def _record_product(self, left: _TapeValue, right: _TapeValue) -> _TapeValue:
        if isinstance(left, int) and isinstance(right, int):
            a, b = self._tape_values[left], self._tape_values[right]
            return self._record_operation(a * b, ((left, b), (right, a)))
        undefined = left if isinstance(left, _Undefined) else right
        assert isinstance(undefined, _Undefined)
        # Undefined terms are not sparse, so they too must count towards the limit.
        if len(self._tape_values) >= MAX_OPERATIONS:
            raise _build_empty_cell_error(undefined)
        self._record_operation(0.0, ())
        return undefined

    def _record_quotient(self, numerator: int, denominator: int) -> int:
        a, b = self._tape_values[numerator], self._tape_values[denominator]
        return self._record_operation(a / b, ((numerator, 1 / b), (denominator, -a / b / b)))

    def _record_operation(self, value: float, inputs: Sequence[tuple[int, float]]) -> int:
        if len(self._tape_values) > MAX_OPERATIONS:
            raise NotSupportedError(
                f"Evaluating this formula takes over {MAX_OPERATIONS:,} operations. Group its "
                "variables into fewer levels."
            )
        self._tape_values.append(value)
        self._tape_inputs.append(inputs)
        return len(self._tape_values) - 1


def _build_empty_cell_error(undefined: _Undefined) -> NoOverlapError:
    cell = format_list(f"{name} = {value!r}" for name, value in undefined.cell.items())
    return NoOverlapError(
        f"The formula needs rows with {cell}, and there are none (a positivity violation). "
        "Merge rare levels, or collect such observations."
    )
