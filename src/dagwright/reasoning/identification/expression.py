"""Expressions in probabilities.

A sum binds its variables within its body, where they shadow any others of the same name. Expressions share their parts
and compare by identity, so nothing here walks a whole tree.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    free: frozenset[str] = field(init=False)
    """The variables on which the value depends."""

    def __post_init__(self) -> None:
        vars(self)["free"] = self._find_free()

    @property
    def parts(self) -> tuple["Expression", ...]:
        return ()

    def _find_free(self) -> frozenset[str]:
        return frozenset().union(*(part.free for part in self.parts))


@dataclass(frozen=True, eq=False)
class Probability(Expression):
    of: tuple[str, ...]
    given: tuple[str, ...] = ()

    def _find_free(self) -> frozenset[str]:
        return frozenset((*self.of, *self.given))


@dataclass(frozen=True, eq=False, repr=False)
class Product(Expression):
    """With no factors, the number 1."""

    factors: tuple[Expression, ...]

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.factors


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Expression):
    over: tuple[str, ...]
    body: Expression

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.body,)

    def _find_free(self) -> frozenset[str]:
        return self.body.free.difference(self.over)


@dataclass(frozen=True, eq=False, repr=False)
class Ratio(Expression):
    numerator: Expression
    denominator: Expression

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.numerator, self.denominator)


def get_factors(expression: Expression) -> tuple[Expression, ...]:
    return expression.factors if isinstance(expression, Product) else (expression,)


def build_probability(variables: Iterable[str], given: Iterable[str] = ()) -> Expression:
    """Return P(variables | given), which is 1 if `variables` is empty."""
    names = tuple(variables)
    return Probability(names, tuple(given)) if names else Product(())


def build_product(expressions: Iterable[Expression]) -> Expression:
    """Return a flat product, in which a denominator cancels against an earlier numerator."""
    divisors_by_numerator: dict[Expression, list[Expression]] = {}
    for factor in (factor for expression in expressions for factor in get_factors(expression)):
        numerator, divisors = factor, list[Expression]()
        if isinstance(factor, Ratio):
            numerator = factor.numerator
            for divisor in get_factors(factor.denominator):
                divisors += divisors_by_numerator.pop(divisor, [divisor])
        # A repeated factor needs an identity of its own, to be kept beside the first.
        divisors_by_numerator[Product((numerator,)) if numerator in divisors_by_numerator else numerator] = divisors
    return _wrap_factors([Ratio(a, _wrap_factors(b)) if b else a for a, b in divisors_by_numerator.items()])


def build_sum(summed_variables: Iterable[str], *factors: Expression) -> Expression:
    """Return the sum of a product, merged with the inner sum if that is its whole body."""
    names, body = tuple(summed_variables), build_product(factors)
    if not names:
        return body
    if isinstance(body, Sum) and set(names).isdisjoint(body.over):
        return Sum((*names, *body.over), body.body)
    return Sum(names, body)


def list_postorder(root: Expression) -> list[Expression]:
    """List each distinct part once, after its own parts."""
    visited: dict[Expression, None] = {}
    stack = [(root, iter(root.parts))]
    while stack:
        part = next((part for part in stack[-1][1] if part not in visited), None)
        if part is None:
            visited[stack.pop()[0]] = None
        else:
            stack.append((part, iter(part.parts)))
    return list(visited)


def _wrap_factors(factors: list[Expression]) -> Expression:
    return factors[0] if len(factors) == 1 else Product(tuple(factors))
