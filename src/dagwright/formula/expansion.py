"""Sums and products of terms, within limits on how far a short text may expand."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dagwright.formula.tokens import TokenStream
from dagwright.formula.tree import Factor, Term

MAX_TERMS = 5_000
MAX_FACTORS = 12
MAX_EXPANDED_LENGTH = 1_000_000
_MAX_PRODUCTS = 10 * MAX_TERMS

Product = tuple[int, ...]
"""A term while it is being expanded: the indices of its factors, which are cheap to compare."""


class TermExpander:
    def __init__(self, tokens: TokenStream) -> None:
        self._tokens = tokens
        self._factor_indices: dict[Factor, int] = {}
        self._reference_levels: dict[str, Factor] = {}
        self._product_count = 0

    def register_factor(self, factor: Factor) -> Product:
        """A main effect. A base level, named once, applies wherever its column is categorical."""
        if factor.reference is not None or factor.reference_rule:
            first = self._reference_levels.setdefault(factor.label, factor)
            if (first.reference, first.reference_rule) != (factor.reference, factor.reference_rule):
                raise self._tokens.build_error(f"{factor.label} is given two different base levels.")
            factor = replace(factor, reference=None, reference_rule=None)
        return (self._factor_indices.setdefault(factor, len(self._factor_indices)),)

    def cross_products(
        self, left: Sequence[Product], right: Sequence[Product], keep_repeats: bool = False
    ) -> list[Product]:
        self.count_products(len(left) * len(right))
        pairs = (a + b for a in left for b in right)
        products = self.deduplicate_products(p if keep_repeats else tuple(dict.fromkeys(p)) for p in pairs)
        if any(len(product) > MAX_FACTORS for product in products):
            raise self._tokens.build_error(f"A term multiplies more than {MAX_FACTORS} variables.")
        return products

    def deduplicate_products(self, products: Iterable[Product]) -> list[Product]:
        distinct: dict[Product, Product] = {}
        for product in products:
            distinct.setdefault(tuple(sorted(product)), product)
        if len(distinct) > MAX_TERMS:
            raise self._tokens.build_error(f"The model expands to more than {MAX_TERMS:,} terms.")
        return list(distinct.values())

    def count_products(self, product_count: int) -> None:
        self._product_count += product_count
        if self._product_count > _MAX_PRODUCTS:
            raise self._tokens.build_error(f"The model expands to more than {_MAX_PRODUCTS:,} products of terms.")

    def to_terms(self, products: Iterable[Product]) -> list[Term]:
        factors = [
            replace(self._reference_levels.get(factor.label, factor), omits_reference=factor.omits_reference)
            if factor.categorical
            else factor
            for factor in self._factor_indices
        ]
        terms = [tuple(factors[index] for index in product) for product in products]
        lengths = (len(f.label) + len(str(f.reference or "")) for term in terms for f in term)
        if sum(lengths) > MAX_EXPANDED_LENGTH:
            raise self._tokens.build_error(f"The model expands to more than {MAX_EXPANDED_LENGTH:,} characters.")
        return terms
