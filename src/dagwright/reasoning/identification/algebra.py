"""Sum variables out of a product of conditional probabilities, and simplify the result."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from dagwright.reasoning.identification.expression import Expression, Probability, Ratio, build_product, build_sum

Factorization = Mapping[str, Expression]
"""Variables in causal order, each with its distribution given earlier ones."""
IndependenceOracle = Callable[[str, Collection[str], Collection[str]], bool]
"""Whether a variable is independent of some others, given a third set."""


class Marginalizer:
    """Equal sums are built once, so that `build_product` can cancel them."""

    def __init__(self, order: Mapping[str, int], is_independent: IndependenceOracle) -> None:
        self._order = order
        self._is_independent = is_independent
        self._sum_cache: dict[tuple[tuple[str, ...], tuple[Expression, ...]], Expression] = {}

    def build_marginal(self, factorization: Factorization, summed: Collection[str]) -> Expression:
        """Return the sum of the factorization's product over `summed`."""
        components = _split_components(self._eliminate_variables(factorization, summed), summed)
        return build_product(self._build_sum(component, summed) for component in components)

    def build_conditional(self, factorization: Factorization, summed: Collection[str], node: str) -> Expression:
        """Return the node's distribution given the earlier ones, once `summed` are summed out."""
        if factorization[node].free.isdisjoint(summed):
            return factorization[node]
        prefix = {name: f for name, f in factorization.items() if self._order[name] <= self._order[node]}
        component = next(p for p in _split_components(self._eliminate_variables(prefix, summed), summed) if node in p)
        given = self._find_conditioning_set(component) if len(component) > 1 else None
        if given is not None:
            return self._build_probability([node], given.union(component).difference(summed, [node]))
        other_factors = {name: factor for name, factor in component.items() if name != node}
        if all(name in summed for name in other_factors):
            return self._build_sum(component, summed)
        return Ratio(self._build_sum(component, summed), self.build_marginal(other_factors, summed))

    def _eliminate_variables(self, factorization: Factorization, summed: Collection[str]) -> Factorization:
        """Drop each summed variable that nothing depends on; marginalize those that only one factor depends on."""
        remaining = dict(factorization)
        dependents: dict[str, set[str]] = {name: set() for name in factorization if name in summed}
        for name, factor in factorization.items():
            for variable in factor.free - {name}:
                dependents.get(variable, set()).add(name)
        for name in reversed(dependents):
            if len(dependents[name]) > 1:
                continue
            for dependent in dependents[name]:
                given = self._find_conditioning_set({name: remaining[name], dependent: remaining[dependent]})
                if given is None:
                    break
                remaining[dependent] = self._build_probability([dependent], given)
            else:
                for variable in dependents.keys() & (remaining.pop(name).free - {name}):
                    dependents[variable] = dependents[variable] - {name} | dependents[name]
        return remaining

    def _build_sum(self, component: Factorization, summed: Collection[str]) -> Expression:
        over = tuple(name for name in component if name in summed)
        free_names = [name for name in component if name not in summed]
        if over and len(free_names) == 1 and (given := self._find_conditioning_set(component)) is not None:
            return self._build_probability(free_names, given)
        key = (over, tuple(component.values()))
        if key not in self._sum_cache:
            self._sum_cache[key] = build_sum(over, *component.values())
        return self._sum_cache[key]

    def _find_conditioning_set(self, factorization: Factorization) -> frozenset[str] | None:
        """Return the set C for which the factorization's product is P(its variables | C), if it is one."""
        terms = [factor for factor in factorization.values() if isinstance(factor, Probability)]
        if len(terms) < len(factorization):
            return None
        condition = frozenset(name for term in terms for name in term.given).difference(factorization)
        conditioned = set(condition)
        for name, term in zip(factorization, terms, strict=True):
            if (extra := conditioned - term.free) and not self._is_independent(name, extra, term.given):
                return None
            conditioned.add(name)
        return condition

    def _build_probability(self, variables: Sequence[str], given: Iterable[str]) -> Probability:
        return Probability(tuple(variables), tuple(sorted(given, key=self._order.__getitem__)))


def _split_components(factorization: Factorization, summed: Collection[str]) -> list[Factorization]:
    """Split a factorization into components that share no summed variable, ordered by their last variables."""
    parent = {name: name for name in factorization}

    def find_root(name: str) -> str:
        while parent[name] != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for name, factor in factorization.items():
        for variable in factor.free:
            if variable in summed:
                parent[find_root(variable)] = name
    components: dict[str, dict[str, Expression]] = {name: {} for name in factorization if parent[name] == name}
    for name, factor in factorization.items():
        components[find_root(name)][name] = factor
    return list(components.values())
